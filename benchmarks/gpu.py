"""A CUDA GPU beside the CPU and beside a tuned DataLoader loop. It needs no MLflow, DVC or Ray.

The networks have random weights, which take as long as trained ones.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import openslide
import timm
import torch
from common import run_parts, seconds, verdict, write_mosaic
from PIL import Image

from coverslip import EncoderSettings, Tiling, open_slide
from coverslip.contract.parts import FitContext
from coverslip.core.threads import usable_cores
from coverslip.features.encoder import Encoder
from coverslip.features.store import SlideStore, start_job
from coverslip.methods.shared.augment import augment_tile
from coverslip.methods.tile_label.settings import TileTraining
from coverslip.methods.tile_label.train import Examples, fit_classifier
from coverslip.nets.backbones import TileNetwork
from coverslip.slides.discovery import find_slides
from coverslip.slides.reading import TileStream
from coverslip.slides.tiling import plan_tiles

ARCHITECTURES = ("resnet50", "vit_small_patch16_224", "vit_large_patch16_224")


def random_encoder(architecture: str, folder: str) -> Encoder:
    network, saved = timm.create_model(architecture), Path(folder, architecture)
    saved.mkdir()
    timm.models._hub.save_for_hf(network, saved, {}, {"in_chans": 3}, safe_serialization=True)
    if architecture == "resnet50":
        return Encoder(EncoderSettings(weights=str(saved)))  # cut as the default encoder is
    return Encoder(EncoderSettings(name=str(saved)))


def real_tiles(data: Path, side: int) -> np.ndarray:
    slide = open_slide(data / "slides" / "cmu-1-small-region.svs")
    return np.array(list(TileStream(slide, plan_tiles(slide, Tiling()), Tiling(), side)))


class SlideTiles(torch.utils.data.Dataset):
    """A slide's tiles through OpenSlide, as the field's tools read them."""

    def __init__(self, path: Path) -> None:
        self.path, self.plan, self.slide = path, plan_tiles(open_slide(path), Tiling()), None

    def __len__(self) -> int:
        return len(self.plan.coords)

    def __getitem__(self, index: int) -> np.ndarray:
        self.slide = self.slide or openslide.OpenSlide(self.path)
        tile = self.slide.read_region(self.plan.coords[index].tolist(), 0, (self.plan.size0,) * 2)
        return np.array(tile.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))


def loader(dataset: torch.utils.data.Dataset, batch: int, **options: bool) -> object:
    workers = usable_cores() - 1
    return torch.utils.data.DataLoader(
        dataset, batch, num_workers=workers, pin_memory=True, **options
    )


@torch.inference_mode()
def loop_rate(tiles: SlideTiles, network: torch.nn.Module, half: bool) -> float:
    """Tiles a second with a worker on each core, in full fp32 or with fp16 autocast."""
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    with torch.autocast("cuda", torch.float16, half):
        network(torch.zeros(128, 224, 224, 3, device="cuda"))
        start = time.perf_counter()
        found = [network(batch.cuda(non_blocking=True)) for batch in loader(tiles, 128)]
    return len(torch.cat(found).cpu()) / (time.perf_counter() - start)


def embed_rate(path: Path, encoder: Encoder) -> float:
    """Tiles a second for the hash, the mask, reading, the network and writing the bag."""
    with tempfile.TemporaryDirectory() as folder:
        start, store = time.perf_counter(), SlideStore(Path(folder), Tiling())
        job = store.embed(store.tile(start_job(find_slides(path)[0])), encoder)
        return job.tiles / (time.perf_counter() - start)


def embedding(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = write_mosaic(data, Path(folder, "s.svs"), 30_000, 0.499)
        tiles, dataset = real_tiles(data, 224), SlideTiles(path)
        for architecture in ARCHITECTURES:
            encoder = random_encoder(architecture, folder)
            with torch.inference_mode():
                on_cpu = encoder.network(torch.from_numpy(tiles)).numpy()
            error = np.abs(np.array(list(encoder.encode(tiles))) - on_cpu).max()
            name = f"{architecture}: largest error, over the largest feature"
            verdict(name, error / np.abs(on_cpu).max(), 1e-4, at_most=True)
            own = embed_rate(path, encoder)
            network = encoder.network.cuda().to(memory_format=torch.channels_last)
            full, half = (loop_rate(dataset, network, half) for half in (False, True))
            print(f"Tiles/s: embed {own:.0f}, loop in fp32 {full:.0f}, in fp16 {half:.0f}")
            verdict(f"{architecture}: embed over the fp32 loop", own / full, 2)


class AugmentedTiles(torch.utils.data.Dataset):
    """Training tiles with Coverslip's own augmentation."""

    def __init__(self, tiles: np.ndarray, count: int) -> None:
        self.tiles, self.count = tiles, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        tile = self.tiles[index % len(self.tiles)]
        return augment_tile(tile, np.random.default_rng(index), 0.2), index % 2


def training(data: Path) -> None:
    tiles, count = real_tiles(data, 224), 12_800
    numbers = np.arange(1000)
    examples = Examples("ab", numbers % 2, numbers // 2, lambda k: tiles[k % len(tiles)], 224)
    settings = TileTraining(
        backbone="resnet18", pretrained=False, epochs=2, epoch_tiles=count, batch_size=64
    )
    ends: list[float] = []
    fit_classifier(examples, settings, FitContext(0, lambda *_: ends.append(time.perf_counter())))
    network = TileNetwork("resnet18", False, {"tile_px": 224, "classes": 2}).cuda().train()
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    batches = loader(AugmentedTiles(tiles, count), 64, persistent_workers=True)

    def epoch() -> None:
        for pixels, labels in batches:
            with torch.autocast("cuda", torch.bfloat16):
                logits = network(pixels.cuda(non_blocking=True))[0]
                loss = torch.nn.functional.cross_entropy(logits, labels.cuda(non_blocking=True))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        torch.cuda.synchronize()

    epoch()
    own, loop = count / (ends[-1] - ends[-2]), count / seconds(epoch)
    print(f"Training ResNet-18, tiles/s in the second epoch: Coverslip {own:.0f}, loop {loop:.0f}")
    verdict("Training over the loop", own / loop, 2)


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), f"with {usable_cores()} cores, PyTorch {torch.__version__}")
    run_parts(__doc__, embedding, training)
