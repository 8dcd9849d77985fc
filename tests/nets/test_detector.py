import torch


def test_the_default_detector_learns_from_random_weights():
    from coverslip.nets.detector import Detector

    torch.manual_seed(0)
    network = Detector("cspdarknet53.ra_in1k", False, {"width": 16, "classes": 2})
    pixels, centres = torch.full((2, 64, 64, 3), 230, dtype=torch.uint8), torch.zeros(2, 16, 16)
    pixels[:, 16:24, 32:40], centres[:, 4:6, 8:10] = 40, 1
    optimiser, losses = torch.optim.Adam(network.parameters(), 2e-3), []
    for _ in range(15):
        logits = network(pixels)[0][:, 0]
        losses.append(torch.nn.functional.binary_cross_entropy_with_logits(logits, centres))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 2
