"""Quality control on real `pictures`, its false flags on real `bags`, and its `cost` in `embed`."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import run_parts, seconds, verdict, write_mosaic

from coverslip import EncoderSettings, Tiling, open_slide
from coverslip.features.bags import read_features
from coverslip.features.encoder import Encoder
from coverslip.features.store import SlideStore, default_readers, start_job
from coverslip.inference.flags import odd_share
from coverslip.slides.discovery import find_slides
from coverslip.slides.quality.classes import Kind
from coverslip.slides.quality.morphology import dilated
from coverslip.slides.quality.overview import MASK_MPP, Overview
from coverslip.slides.quality.tissue import find_tissue
from coverslip.slides.tiling import plan_tiles
from coverslip.stats.novelty import fit_novelty, novelty

REAL = ("cmu-1-small-region.svs", "006f6aa35a78965c92fffd1fbd53a058.tiff", "1065626.svs")


def rgb(path: Path) -> np.ndarray:
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def mask_of(image: np.ndarray, shrink: int = 1) -> np.ndarray:
    small = cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return find_tissue(Overview(small, MASK_MPP))


def otsu(channel: np.ndarray) -> np.ndarray:
    return cv2.threshold(channel, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1] > 0


def pictures(data: Path) -> None:
    """The pictures state no pixel size, so each is taken as an overview."""
    folder = data / "artefacts"
    for path in sorted((folder / "histoqc").glob("*.jpg")):
        image, marked = rgb(path), rgb(path.with_suffix(".mask.png"))[..., 0] > 0
        kept = mask_of(image) == Kind.TISSUE
        verdict(f"{path.stem}: artefact kept", kept[marked].mean(), 0.05, at_most=True)
        red, green, blue = np.moveaxis(image.astype(int), 2, 0)
        clean = (red > green + 20) & (blue > green + 10) & ~dilated(marked, 10)  # pink or purple
        if clean.sum() > 1000:
            verdict(f"{path.stem}: clean tissue kept", kept[clean].mean(), 0.97)
    sections = [rgb(path) for path in sorted((folder / "ihc-thumbnails").glob("*.jpg"))]
    areas = np.array([(mask_of(each) == Kind.TISSUE).sum() for each in sections])
    dark = [(~otsu(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY))).sum() for each in sections]
    verdict("Serial IHC: largest area over smallest", areas.max() / areas.min(), 1.1, at_most=True)
    print(f"  by Otsu's threshold, {max(dark) / min(dark):.3f}; areas over their mean:")
    print("  ", (areas / areas.mean()).round(3))
    tiles = {
        "folded tiles": (folder / "folds").glob("fold?.jpg"),
        "clean tiles": (folder / "folds").glob("clean?.jpg"),
        "breast regions": (data / "brca-m2c").rglob("*.jpg"),
    }
    for name, paths in tiles.items():
        found = [Kind.FOLD in mask_of(rgb(path), 16) for path in paths]
        print(f"A fold is found in {sum(found)} of {len(found)} {name}")
    for name in REAL:
        print(name, plan_tiles(open_slide(data / "slides" / name), Tiling()).quality)


def bags(data: Path) -> None:
    """Fit on the tiles of 200 slides of a cohort, as a model does, and judge its other patients."""
    rng, flagged = np.random.default_rng(0), []
    for cohort in sorted((data / "tcga" / "features").iterdir()):
        by_patient = {path.name[:12]: path for path in sorted(cohort.glob("*.h5"))}
        found = [read_features(path) for path in rng.permutation(list(by_patient.values()))]
        count = min(200, len(found) // 2)
        tiles = [rng.permutation(bag)[:10] for bag in found[:count]]
        owners = np.repeat(np.arange(count), [len(own) for own in tiles])
        reference = fit_novelty(np.concatenate(tiles), owners)
        flagged += [odd_share(novelty(reference, bag)) > 0 for bag in found[count:]]
    verdict(f"Share of {len(flagged)} TCGA slides with odd tiles", np.mean(flagged), 0.02, True)


def cost(data: Path) -> None:
    """Time all of a slide's plan, the plain tissue mask included, against encoding its tiles."""
    encoder = Encoder(EncoderSettings())
    with tempfile.TemporaryDirectory() as folder:
        shapes = {
            "resection": (10_000, 0.499, lambda x, y: 0.1 <= min(x, y) <= max(x, y) < 0.9),
            "biopsy on a large scan": (60_000, 0.2527, lambda x, y: abs(x - y) < 0.03 < x),
        }
        paths = [data / "slides" / name for name in REAL[:2]] + [
            write_mosaic(data, Path(folder, f"{name}.svs"), side, mpp, has_tissue=inside)
            for name, (side, mpp, inside) in shapes.items()
        ]
        store = SlideStore(Path(folder, "store"), Tiling())
        list(encoder.encode([np.zeros((224, 224, 3), "u1")]))
        for path in paths:
            job = store.tile(start_job(find_slides(path)[0]))
            plan = seconds(lambda p=path: plan_tiles(open_slide(p), Tiling(), default_readers()), 3)
            share = plan / seconds(lambda job=job: store.embed(job, encoder))
            verdict(f"{path.stem}, {job.tiles} tiles: plan over encoding", share, 0.1, at_most=True)


if __name__ == "__main__":
    run_parts(__doc__, pictures, bags, cost)
