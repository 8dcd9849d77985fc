import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from coverslip.contract.parts import FitContext
from coverslip.methods.key_features.autoencoder import TileCoder, fit_autoencoder
from coverslip.methods.key_features.settings import AutoencoderTraining


def test_the_autoencoder_tells_ones_from_eights_without_labels():
    images, labels = load_digits(return_X_y=True)
    wanted = np.isin(labels, (1, 8))
    tiles = np.repeat(255 - 15 * images[wanted].reshape(-1, 8, 8, 1), 3, axis=3).astype("u1")
    losses = []
    settings = AutoencoderTraining(
        width=9, epochs=4, epoch_tiles=1500, learning_rate=0.02, stain_jitter=0
    )
    context = FitContext(0, lambda _, found: losses.append(found["val_loss"]))
    part = fit_autoencoder(tiles.__getitem__, np.arange(len(tiles)), 2, False, settings, context)
    codes = TileCoder(part).codes(tiles)
    assert codes.shape[1] == 36
    assert losses[-1] < 0.3 * losses[0]
    assert cross_val_score(SVC(), codes, labels[wanted]).mean() > 0.9
    assert cross_val_score(SVC(), PCA(2).fit_transform(codes), labels[wanted]).mean() > 0.7
