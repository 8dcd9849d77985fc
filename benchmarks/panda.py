"""The PANDA patches as a cohort: two tiles of each slide, cancer against benign."""

from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score


def panda_study(data: Path, root: Path) -> dict:
    """Every benign slide has two tiles, so more of a cancer would give its label away."""
    tiles = pd.DataFrame({"path": sorted((data / "panda-patches").glob("?/*.jpeg"))})
    tiles["slide"] = [p.name for p in tiles["path"]]
    tiles["image_id"] = [p.name[:32] for p in tiles["path"]]
    tiles["finding"] = ["benign" if path.parent.name == "0" else "cancer" for path in tiles["path"]]
    tiles = (
        tiles.drop_duplicates("slide").sample(frac=1, random_state=0).groupby("image_id").head(2)
    )
    tiles = tiles[tiles.duplicated("image_id", keep=False)].merge(
        pd.read_csv(data / "panda-patches/train.csv")
    )
    (root / "panda").mkdir(exist_ok=True)
    for path in tiles["path"]:
        (root / "panda" / path.name).write_bytes(path.read_bytes())
    tiles.to_csv(root / "panda.csv", index=False)
    return {
        "cohort": {
            "table": "panda.csv",
            "patient": "image_id",
            "slide": "slide",
            "site": "data_provider",
            "slides": "panda",
            "mpp": 1,
        },
        "outcome": {"column": "finding", "classes": ["benign", "cancer"]},
        # A tile is too small a sample to estimate a slide's stains from.
        "tiling": {"mpp": 1, "tile_px": 64, "stain": "none"},
    }


def karolinska_auc(root: Path, name: str) -> str:
    """Every benign slide is from Karolinska, so only there does the hospital tell nothing."""
    table = pd.read_csv(root / "results" / name / "predictions.csv").query("site == 'karolinska'")
    return (
        f"Karolinska alone, {len(table)} slides:"
        f" {roc_auc_score(table['label'] == 'cancer', table['score']):.3f}"
    )
