import timm
import torch


def save_tiny(folder, seed=0, architecture="test_resnet", saved=None, **options):
    """A timm weights folder with random weights, so that tests need no download."""
    torch.manual_seed(seed)
    network = timm.create_model(architecture, **options)
    network._model_args = {}
    folder.mkdir(parents=True, exist_ok=True)
    timm.models._hub.save_for_hf(
        network, folder, model_args=saved or {"in_chans": 3}, safe_serialization=True
    )
    return folder
