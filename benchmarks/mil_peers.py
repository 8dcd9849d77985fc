"""torchmil's networks and linear models, trained as the field trains them and apart from Coverslip.

Each takes training bags, their labels (0 or 1, or numbers) and new bags, and returns scores.
"""

import copy
import os
from collections.abc import Sequence

import numpy as np
import torch
from joblib import Memory
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torchmil import models

Bags = Sequence[np.ndarray]
ARCHITECTURES = ("ABMIL", "CLAM", "DSMIL", "TransMIL")
HIDDEN, RATE, EPOCHS, PATIENCE = 128, 2e-4, 30, 5


def is_binary(labels: np.ndarray) -> bool:
    return len(np.unique(labels)) == 2


def linear(bags: Bags, labels: np.ndarray, new: Bags) -> np.ndarray:
    """Logistic or ridge regression on each bag's mean, with the penalty chosen on inner folds."""
    seen, unseen = (np.array([bag.mean(0, float) for bag in side]) for side in (bags, new))
    if not is_binary(labels):
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 5, 11)))
        return ridge.fit(seen, labels).predict(unseen)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    grid = {"logisticregression__alpha": np.logspace(0, 4, 9)}
    search = GridSearchCV(model, grid, scoring="neg_log_loss").fit(seen, labels)
    return search.predict_proba(unseen)[:, 1]


def _network(name: str, width: int, criterion: nn.Module) -> nn.Module:
    projection = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Dropout(0.25))
    common = {"in_shape": (width,), "feat_ext": projection, "criterion": criterion}
    if name == "TransMIL":  # its default width and landmarks take 30 times as long
        return models.TransMIL(att_dim=HIDDEN, n_landmarks=16, **common)
    if name == "DSMIL":
        return models.DSMIL(**common)
    network = (models.ABMIL if name == "ABMIL" else models.CLAM_SB)(gated=True, **common)
    if name == "CLAM":  # its SVM loss raises an error once a margin grows large
        del network.inst_loss_fn
        network.inst_loss_fn = lambda x, y: nn.functional.cross_entropy(x, y[:, 0].long())
    return network


def torchmil(name: str, bags: Bags, labels: np.ndarray, new: Bags) -> np.ndarray:
    """One whole bag at a step, on standardised features, stopped early on a fifth of the bags."""
    torch.manual_seed(0)
    sample = np.concatenate([bag[:64] for bag in bags], dtype="f4")
    mean, spread = torch.tensor(sample.mean(0)), torch.tensor(sample.std(0) + 1e-6)
    binary = is_binary(labels)
    criterion = nn.BCEWithLogitsLoss() if binary else nn.MSELoss()
    y = torch.tensor(labels if binary else (labels - labels.mean()) / labels.std()).float()
    train, check = train_test_split(
        np.arange(len(y)), test_size=0.2, random_state=0, stratify=labels if binary else None
    )
    network = _network(name, len(mean), criterion)
    optimiser = torch.optim.Adam(network.parameters(), RATE, weight_decay=1e-5, fused=True)

    def tiles(bag: np.ndarray) -> torch.Tensor:
        return ((torch.from_numpy(bag).float() - mean) / spread)[None]

    @torch.no_grad()
    def scores(some: Bags) -> torch.Tensor:
        network.eval()
        return torch.cat([network.predict(tiles(bag), return_inst_pred=False) for bag in some])

    best = (np.inf, 0, {})
    for epoch in range(EPOCHS):
        network.train()
        for k in np.random.default_rng(epoch).permutation(train):
            losses = network.compute_loss(y[k : k + 1], tiles(bags[k]))[1]
            if "InstLoss" in losses:  # CLAM weighs it 0.3 to 0.7, and has none for a number
                losses["InstLoss"] *= 0.3 / 0.7 * binary
            optimiser.zero_grad()
            sum(losses.values()).backward()
            optimiser.step()
        if (loss := criterion(scores([bags[k] for k in check]), y[check]).item()) < best[0]:
            best = (loss, epoch, copy.deepcopy(network.state_dict()))
        elif epoch - best[1] >= PATIENCE:
            break
    network.load_state_dict(best[2])
    return scores(new).numpy()


@Memory(os.environ.get("COVERSLIP_KEEP"), verbose=0).cache
def peer_scores(name: str, bags: Bags, labels: np.ndarray, new: Bags) -> np.ndarray:
    """Run a peer. They take hours in all, so results are kept if COVERSLIP_KEEP names a folder."""
    return linear(bags, labels, new) if name == "Linear" else torchmil(name, bags, labels, new)


def five_folds(labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    splitter = StratifiedKFold if is_binary(labels) else KFold
    return list(splitter(5, shuffle=True, random_state=0).split(labels, labels))
