"""Slide to features, beside LazySlide and a hand-tuned eager loop. Start-up is left out."""

import tempfile
import time
from pathlib import Path

import numpy as np
import openslide
import torch
from common import arguments, run, seconds, verdict, write_mosaic
from PIL import Image

from coverslip import EncoderSettings, Tiling, open_slide
from coverslip.features.encoder import Encoder
from coverslip.features.store import SlideStore, start_job
from coverslip.slides.discovery import find_slides
from coverslip.slides.reading import TileStream
from coverslip.slides.tiling import plan_tiles

REAL = ("cmu-1-small-region.svs", "006f6aa35a78965c92fffd1fbd53a058.tiff", "1065626.svs")


def ours(path: Path, encoder: Encoder) -> float:
    """Hashing, the mask, reading, the network and writing the bag."""
    with tempfile.TemporaryDirectory() as folder:
        start, store = time.perf_counter(), SlideStore(Path(folder), Tiling())
        job = store.embed(store.tile(start_job(find_slides(path)[0])), encoder)
        return job.tiles / (time.perf_counter() - start)


@torch.inference_mode()
def tuned_eager(path: Path, network: torch.nn.Module) -> float:
    """OpenSlide and channels-last PyTorch, at the best of several batch sizes."""
    plan, slide = plan_tiles(open_slide(path), Tiling()), openslide.OpenSlide(path)

    def loop(batch: int) -> None:
        for corners in np.split(plan.coords[:240], 240 // batch):
            tiles = [
                slide.read_region(c, 0, (plan.size0,) * 2).convert("RGB") for c in corners.tolist()
            ]
            network(
                torch.tensor(
                    np.stack([t.resize((224, 224), Image.Resampling.BILINEAR) for t in tiles])
                )
            )

    return max(240 / seconds(lambda batch=batch: loop(batch)) for batch in (1, 2, 4, 8))


def main() -> None:
    given = arguments(__doc__, peers=True)
    fp32, int8, eager = (Encoder(EncoderSettings(precision=p)) for p in ("fp32", "int8", "fp32"))
    network = eager.network.to(memory_format=torch.channels_last)
    tiles = []
    for name in REAL:
        slide = open_slide(given.data / "slides" / name)
        tiles += TileStream(slide, plan_tiles(slide, Tiling()), Tiling(), 224)
    with torch.inference_mode():
        wanted = torch.cat([network(torch.tensor(tile[None])) for tile in tiles])
    exact, rough = (
        torch.cosine_similarity(
            torch.tensor(np.array(list(e.encode(tiles)))).double(), wanted.double()
        )
        for e in (fp32, int8)
    )
    verdict(f"fp32, lowest cosine of {len(tiles)} real tiles", exact.min(), 0.9999)
    verdict(f"int8, median cosine (lowest {rough.min():.4f})", rough.median(), 0.995)

    with tempfile.TemporaryDirectory() as folder:
        path = write_mosaic(
            given.data,
            Path(folder, "s.svs"),
            9600,
            0.499,
            (1, 4),
            lambda x, y: 0.1 <= min(x, y) <= max(x, y) < 0.8,
        )
        peer = (given.peers, Path(__file__).with_name("peers.py"), "lazyslide", path)
        rounds = [
            (
                ours(path, fp32),
                ours(path, int8),
                tuned_eager(path, network),
                float(run(*peer).split()[-1]),
            )
            for _ in range(2)
        ]
    own, quantised, tuned, lazy = np.mean(rounds, axis=0)
    print(f"Tiles/s: fp32 {own:.1f}, int8 {quantised:.1f}, eager {tuned:.1f}, LazySlide {lazy:.1f}")
    verdict("fp32 over LazySlide", own / lazy, 3)
    print(f"fp32 over the tuned loop: {own / tuned:.2f}")
    verdict("int8 over the tuned loop", quantised / tuned, 2.5)


if __name__ == "__main__":
    main()
