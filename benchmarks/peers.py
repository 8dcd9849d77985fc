"""Times one peer, in the peers' own environment. Prints tiles per second."""

import sys
import time

import numpy as np


def fastslide_rate(path: str, coords_file: str, size0: str) -> float:
    import cv2
    import fastslide

    cv2.setNumThreads(1)
    coords, size = np.load(coords_file).tolist(), int(size0)
    rates = []
    for cache in (None, 256 << 20):  # with its tile cache and without; the better counts
        start = time.process_time()
        slide = fastslide.FastSlide.from_file_path(path, cache=cache)
        for x, y in coords:
            tile = slide.read_region((x, y), 0, (size, size)).numpy()
            cv2.resize(tile, (256, 256), interpolation=cv2.INTER_LINEAR)
        rates.append(len(coords) / (time.process_time() - start))
    return max(rates)


def lazyslide_rate(path: str) -> float:
    import lazyslide
    import timm
    import torch
    from torchvision.transforms import v2
    from wsidata import open_wsi

    network = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=0).eval()
    network.layer4 = torch.nn.Identity()
    steps = [v2.ToImage(), v2.Resize(224), v2.ToDtype(torch.float32, scale=True)]
    transform = v2.Compose([*steps, v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))])
    slide = open_wsi(path)
    start = time.perf_counter()
    lazyslide.pp.find_tissues(slide)
    lazyslide.pp.tile_tissues(slide, 256, mpp=0.5)
    lazyslide.tl.feature_extraction(slide, network, transform=transform, key_added="f", pbar=False)
    return len(slide.shapes["tiles"]) / (time.perf_counter() - start)


if __name__ == "__main__":
    print({"fastslide": fastslide_rate, "lazyslide": lazyslide_rate}[sys.argv[1]](*sys.argv[2:]))
