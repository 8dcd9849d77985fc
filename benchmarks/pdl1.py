"""The PD-L1 demo study; its model on fresh simulated slides; and whole-slide speed and memory."""

import itertools
import json
from pathlib import Path

import numpy as np
import openslide
import tifffile
import torch
from common import demo_study, peak_gb, project, run, seconds, shown, simulate, verdict
from torchvision.ops import nms

import coverslip
from coverslip.demo.pyramid import jpeg_tiles

FRESH_SEED = 101


def fresh_slides(root: Path) -> None:
    simulate(root / "fresh", "pdl1", 120, FRESH_SEED)
    cohort = (
        "{table: fresh/clinical.csv, patient: patient, slides: fresh/slides, subgroups: [assay]}"
    )
    (root / "fresh.yaml").write_text(f"cohort: {cohort}")
    run("coverslip", "evaluate", "pdl1", "fresh.yaml", "--out", "checked", "--version", 1, cwd=root)
    found = json.loads((root / "checked/metrics.json").read_text())["metrics"]
    print("Fresh slides: kappa", shown(found["kappa"]), "correlation", shown(found["correlation"]))
    verdict("Correlation", found["correlation"]["value"], 0.95)
    verdict("Kappa", found["kappa"]["value"], 0.85)
    print((root / "checked/explanations/immune-filter-ablation.csv").read_text())
    print("Unfamiliar:", (root / "checked/predictions.csv").read_text().count("True"))


def paved(root: Path, side: int) -> Path:
    """A slide paved with the 512-pixel piece of a fresh one that holds the most nuclei."""
    slide = openslide.OpenSlide(root / f"fresh/slides/SIM-{FRESH_SEED}-0001.tiff")
    corners = itertools.product(range(200, 900, 50), range(200, 600, 50))
    pieces = (np.array(slide.read_region(at, 0, (512, 512)).convert("RGB")) for at in corners)
    made, count = list(jpeg_tiles(min(pieces, key=np.mean))), side // 256
    tifffile.imwrite(
        path := root / f"paved-{side}.tiff",
        (made[2 * (row % 2) + column % 2] for row, column in np.ndindex(count, count)),
        shape=(side, side, 3),
        dtype="u1",
        tile=(256, 256),
        compression="jpeg",
        photometric="ycbcr",
        subsampling=(2, 2),
        resolution=(20_000, 20_000),
        resolutionunit="centimeter",
    )
    return path


@torch.inference_mode()
def tile_by_tile(model: coverslip.Model, path: Path) -> int:
    """M2 as the paper runs it: each tile classified, then 128-pixel windows that overlap
    by a quarter."""
    predictor, slide, found = model.predictor(), openslide.OpenSlide(path), []
    tumour, immune = (
        predictor.classifier(part).network for part in ("tumour_tiles", "immune_filter")
    )

    def read(x: int, y: int, side: int) -> torch.Tensor:
        return torch.from_numpy(
            np.array(slide.read_region((x, y), 0, (side, side)).convert("RGB"))
        )[None]

    side = slide.dimensions[0]
    wanted = np.zeros((side // 256,) * 2, bool)
    for row, column in np.ndindex(wanted.shape):
        tile = read(256 * column, 256 * row, 256)
        wanted[row, column] = tumour(tile)[0].argmax() == 1
        if wanted[row, column]:
            immune(tile)
    for y, x in itertools.product(range(0, side - 32, 96), repeat=2):
        if wanted[y // 256, x // 256]:
            cells = predictor.finder.decode(predictor.finder.network(read(x, y, 128))[0][0].numpy())
            found.append(cells + np.array([x, y, 0, 0, 0, 0]))
    cells = torch.tensor(np.vstack(found))
    return len(nms(torch.cat([cells[:, :2] - 12, cells[:, :2] + 12], 1), cells[:, 5], 0.45))


def speed(root: Path) -> None:
    model, slide = coverslip.load_model("pdl1", 1, root), paved(root, 5120)
    coverslip.predict(model, root / "fresh/slides" / f"SIM-{FRESH_SEED}-0001.tiff", root / "warm")
    counts = []
    ours = seconds(
        lambda: counts.append(
            coverslip.predict(model, slide, root / "fast").filter(like="cells_").to_numpy().sum()
        )
    )
    eager = seconds(lambda: counts.append(tile_by_tile(model, slide)))
    print(f"Coverslip {ours:.1f} s, with overlays; eager {eager:.1f} s; cells {counts}")
    verdict("Times as fast as eager PyTorch", eager / ours, 3)
    memory(root, counts[0])


def memory(root: Path, cells: int) -> None:
    """A slide of a million cells, given how many `paved` puts in 5,120 pixels a side."""
    side = 512 * int(np.ceil(10 * (1.02e6 / cells) ** 0.5))
    command = ("coverslip", "predict", "pdl1", paved(root, side), "--out", "large", "--version", 1)
    took = seconds(lambda: verdict("Peak GB", peak_gb(*command, cwd=root), 2, at_most=True))
    print(f"{side} pixels a side, {took:.0f} s:", (root / "large/predictions.csv").read_text())


if __name__ == "__main__":
    with project() as folder:
        demo_study(folder, "pdl1", 240)
        fresh_slides(folder)
        speed(folder)
