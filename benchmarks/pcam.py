"""`tile-label` with its defaults on PatchCamelyon, through `dvc repro`; then on a real slide."""

import json
import tempfile
from pathlib import Path

import yaml
from common import arguments, run, seconds


def main() -> None:
    data = arguments(__doc__).data
    folders = {"tiles": str(data / "pcam/train"), "test_tiles": str(data / "pcam/valid")}
    study = {
        "method": "tile-label",
        "cohort": folders | {"mpp": 0.97, "group_by": "file"},
        "outcome": {"classes": [0, 1]},
        "split": {"folds": 0},
    }
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "project")
        run("coverslip", "init", root)
        (root / "pipelines/pcam.yaml").write_text(yaml.safe_dump(study))
        (root / "params.yaml").write_text("studies: [pcam]")
        print(f"dvc repro: {seconds(lambda: run('dvc', 'repro', cwd=root)):.0f} s")
        print(json.loads((root / "results/pcam/metrics.json").read_text())["primary"])
        run("coverslip", "promote", "pcam", cwd=root)
        slide = data / "slides/cmu-1-small-region.svs"
        print(run("coverslip", "predict", "pcam", slide, "--out", "scored", cwd=root))


if __name__ == "__main__":
    main()
