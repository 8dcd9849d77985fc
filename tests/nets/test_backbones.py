import pytest
import torch

from coverslip.nets.backbones import DenseTiles, TileNetwork


@pytest.mark.parametrize("stride", [None, 8])
def test_a_windows_logit_is_the_mean_of_its_dense_logits(tiny_weights, stride):
    network = TileNetwork(
        str(tiny_weights), True, {"tile_px": 64, "classes": 2, "stride": stride}
    ).eval()
    tile, dense = torch.randint(256, (2, 64, 64, 3)), DenseTiles(network)
    assert dense.stride == (stride or 32)
    assert torch.allclose(dense(tile).mean((1, 2, 3)), network(tile)[0].diff()[:, 0], atol=1e-4)
