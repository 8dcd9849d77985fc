import pytest
import timm
import torch
from torch import nn
from torch.nn.functional import conv2d

from coverslip.core.errors import CoverslipError
from coverslip.nets.relevance import Relevance


def resnet(biases):
    torch.manual_seed(0)
    network = timm.create_model("resnet18", zero_init_last=False).double().eval()
    for norm in (m for m in network.modules() if isinstance(m, nn.BatchNorm2d)):
        norm.weight.data.uniform_(-0.5, 1.5)
        if biases:
            norm.bias.data.normal_(0, 0.2)
            norm.running_mean.normal_(0, 0.2)
    return network.requires_grad_(False)


def shared_out(x, layer, relevance):
    """R_i = x_i · Σ_j (∂z_j / ∂x_i) · R_j / z_j."""
    x = x.detach().requires_grad_()
    z = layer(x)
    return x.detach() * torch.autograd.grad(z, x, torch.where(z != 0, relevance / z.detach(), 0))[0]


def through_convolution(x, conv, relevance):
    def positive_products(v):
        parts = (
            (v.clamp(min=0), conv.weight.clamp(min=0)),
            (v.clamp(max=0), conv.weight.clamp(max=0)),
        )
        return sum(conv2d(*pair, None, conv.stride, conv.padding) for pair in parts)

    return shared_out(x, positive_products, relevance)


def through_pair(x, conv, norm, relevance):
    offset = norm(torch.zeros_like(conv(x)))
    scaled = (norm(conv(x)) - offset).abs()
    return through_convolution(
        x, conv, torch.nan_to_num(relevance * scaled / (scaled + offset.abs()))
    )


def by_hand(network, image, weight, bias):
    """The three rules, written from their formulas with no Captum."""
    stem = network.bn1(network.conv1(image)).relu()
    blocks, inputs = [*network.layer1, *network.layer2, *network.layer3], [network.maxpool(stem)]
    for block in blocks:
        inputs.append(block(inputs[-1].clone()))
    last = inputs.pop()
    logit = last.mean((2, 3)) @ weight + bias
    relevance = last * weight[:, None, None] / last[0, 0].numel()
    for block, x in zip(blocks[::-1], inputs[::-1], strict=True):
        middle = block.bn1(block.conv1(x)).relu()
        main, skip = block.bn2(block.conv2(middle)), block.downsample(x) if block.downsample else x
        each = torch.nan_to_num(relevance / (main + skip))
        relevance = through_pair(
            x, block.conv1, block.bn1, through_pair(middle, block.conv2, block.bn2, main * each)
        )
        relevance += (
            through_pair(x, *block.downsample, skip * each) if block.downsample else skip * each
        )
    relevance = shared_out(stem, network.maxpool, relevance)
    return logit, through_pair(image, network.conv1, network.bn1, relevance).sum(1)


@pytest.mark.parametrize("biases", [False, True])
def test_relevance_equals_a_hand_calculation_and_without_biases_is_conserved(biases):
    network = resnet(biases)
    image = torch.randn(2, 3, 32, 32).double()
    weight = torch.randn(256).double()
    bias = torch.tensor(0.3 * biases).double()
    rebuilt = Relevance(network, weight, bias)
    (logit, expected) = by_hand(network, image, weight, bias)
    assert torch.allclose(rebuilt(torch.cat([image.relu(), (-image).relu()], 1))[:, 0], logit)
    for _ in range(2):  # Captum takes the rules away after each call
        found = rebuilt.attribute(image)
        assert (found - expected).abs().max() < 1e-3 * expected.abs().max()
    assert torch.allclose(found.sum((1, 2)), logit, rtol=1e-3) != biases


def test_a_network_that_it_cannot_follow_is_refused():
    with pytest.raises(CoverslipError, match="like resnet18"):
        Relevance(timm.create_model("test_resnet"), torch.zeros(4), torch.tensor(0.0))
