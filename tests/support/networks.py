import timm
import torch


def save_tiny(folder, seed=0, architecture="test_resnet", **options):
    """A timm weights folder with random weights, so that tests need no download."""
    torch.manual_seed(seed)
    network = timm.create_model(architecture, **options)
    folder.mkdir(parents=True, exist_ok=True)
    timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
    return folder
