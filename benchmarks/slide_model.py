"""slide-label's default beside torchmil's networks and a linear model, on real and focal bags."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from common import peak_gb, project, repro, run_parts, seconds, shown, verdict
from focal_bags import Family, pcam_bags, pcam_features
from lifelines.utils import concordance_index
from mil_peers import ARCHITECTURES, Bags, five_folds, is_binary, linear, peer_scores, torchmil
from tcga_tasks import DEVELOPMENT, PANEL, load_task

from coverslip.contract.parts import FitContext
from coverslip.methods.bag_model.bags import Bags as TrainingBags
from coverslip.methods.bag_model.fit import BagTrainer
from coverslip.methods.bag_model.scorer import BagScorer
from coverslip.methods.bag_model.settings import BagModelSettings
from coverslip.methods.bag_model.targets import Target

DEFAULT = "Coverslip"
FOCAL = (
    Family(1536, (2000, 6000), (0.001, 0.03)),
    Family(1024, (4000, 8000), (0.001, 0.003), decoys=3),
    Family(768, (200, 2000), (0.005, 0.05), stain=1, decoys=2),
    Family(512, (2000, 6000), (0.001, 0.03), apart=0.5, decoys=2),
    Family(192, (20, 100), (0.01, 0.05)),
    Family(64, (2000, 6000), (0.001, 0.03)),
)
DIFFUSE = (Family(192, (50, 500), (0, 0), diffuse=3), Family(1536, (200, 1000), (0, 0), diffuse=4))


def default(bags: Bags, labels: np.ndarray, new: Bags) -> np.ndarray:
    settings, target = BagModelSettings(), Target(labels, 2 if is_binary(labels) else 0)
    context = FitContext(0, lambda *_: None)
    part, _ = BagTrainer(TrainingBags.in_memory(bags), [target], settings, context).fit()
    scorer = BagScorer(part, settings)
    return np.array([scorer.outputs(bag)[0][-1] for bag in new])


def scores(model: str, bags: Bags, labels: np.ndarray, new: Bags) -> np.ndarray:
    return default(bags, labels, new) if model == DEFAULT else peer_scores(model, bags, labels, new)


def cross_validated(model: str, bags: Bags, labels: np.ndarray) -> float:
    """The mean over five folds of the concordance, which for two classes is the AUC."""
    found = []
    for train, test in five_folds(labels):
        score = scores(model, [bags[k] for k in train], labels[train], [bags[k] for k in test])
        found.append(concordance_index(labels[test], score))
    return float(np.mean(found))


def tasks(data: Path, names: list[str], models: tuple[str, ...]) -> pd.DataFrame:
    rows = {}
    for name in names:
        bags, labels = load_task(data, name)
        rows[name] = {model: cross_validated(model, bags, labels) for model in models}
        print(name, len(labels), pd.Series(rows[name]).round(3).to_dict(), flush=True)
    print((table := pd.DataFrame(rows).T).mean().round(4).to_dict())
    return table


def development(data: Path) -> None:
    tasks(data, list(DEVELOPMENT), (DEFAULT, "Linear"))


def panel(data: Path) -> None:
    means = tasks(data, list(PANEL), (DEFAULT, "Linear", *ARCHITECTURES)).mean()
    verdict("Over the best architecture", means[DEFAULT] - means[list(ARCHITECTURES)].max(), 0.02)
    verdict("Over the linear model", means[DEFAULT] - means["Linear"], 0)


def speed(data: Path) -> None:
    bags, labels = load_task(data, "brca ER")
    own = peer = 0.0
    for train, test in five_folds(labels):
        fold = [bags[k] for k in train], labels[train], [bags[k] for k in test]
        own += seconds(lambda fold=fold: default(*fold)) / 5
        peer += seconds(lambda fold=fold: torchmil("ABMIL", *fold)) / 5
    verdict(
        f"Time for a fold, {own:.1f} s over ABMIL's {peer:.1f} s", own / peer, 0.5, at_most=True
    )


def simulated(data: Path) -> None:
    for family in (*FOCAL, *DIFFUSE):
        bags, labels = family.draw(260, seed=100)
        own, plain = (
            concordance_index(labels[160:], learn(bags[:160], labels[:160], bags[160:]))
            for learn in (default, linear)
        )
        target = 0.95 if family in FOCAL else round(plain, 3)
        verdict(f"{family}, where the linear model gives {plain:.3f}", own, target)
        del bags


def pcam(data: Path) -> None:
    """Training bags are of `train` tiles, and test bags of `valid` ones, from other slides."""
    train, valid = (pcam_features(data, folder) for folder in ("train", "valid"))
    for share in ((0.005, 0.02), (0.02, 0.1)):
        (bags, labels), (new, truth) = (
            pcam_bags(train, 200, share, 100),
            pcam_bags(valid, 400, share, 101),
        )
        found = pd.Series(
            {
                model: concordance_index(truth, scores(model, bags, labels, new))
                for model in (DEFAULT, "Linear", *ARCHITECTURES)
            }
        )
        print(share, found.round(3).to_dict())
        verdict("Against the best network", found[DEFAULT], found[list(ARCHITECTURES)].max())


def tutorial(data: Path) -> None:
    cohort = {
        "table": str(data / "tcga/clinical/nationwidechildrens.org_clinical_patient_brca.txt"),
        "patient": "bcr_patient_barcode",
        "features": str(data / "tcga/features/brca"),
        "patient_from_slide": "^(TCGA-..-....)",
    }
    outcome = {"column": "er_status_by_ihc", "classes": ["Negative", "Positive"]}
    study = {"cohort": cohort, "outcome": outcome | {"exclude": ["Indeterminate"]}}
    with project() as root:
        found = repro(root, "er", study | {"method": "slide-label"})
    everyone, plain = found["all_held_out"], found["baselines"]["linear"]
    print(f"{found['seconds']:.0f} s; test set {shown(found['primary'])}, linear {shown(plain)}")
    verdict(f"AUC over {everyone['patients']}, {shown(everyone)}", everyone["value"], 0.85)


def memory(data: Path) -> None:
    """It writes 20 GB. A positive bag has ten tiles that stand apart."""
    rng, names = np.random.default_rng(0), [f"P{number:04d}" for number in range(1000)]
    tiles, rare = rng.normal(size=(100_000, 1024)).astype("f2"), rng.normal(size=1024)
    with project() as root:
        (bags := root.with_name(f"{root.name}-bags")).mkdir()
        for number, name in enumerate(names):
            bag = tiles[rng.choice(len(tiles), 10_000, replace=False)]
            bag[: number % 2 * 10] += rare
            with h5py.File(bags / f"{name}.h5", "w") as file:
                file["features"] = bag
        pd.DataFrame({"id": names, "y": ["no", "yes"] * 500}).to_csv(
            root / "data/y.csv", index=False
        )
        (root / "params.yaml").write_text("studies: [large]")
        (root / "pipelines/large.yaml").write_text(
            "{method: slide-label, split: {folds: 0}, outcome: {column: y, classes: [no, yes]},"
            f" cohort: {{table: data/y.csv, patient: id, features: {bags}}}}}"
        )
        peak = peak_gb("dvc", "repro", "evaluate@large", cwd=root)
        print((root / "results/large/metrics.json").read_text()[:160])
    verdict("GB for 1,000 bags of 10,000 × 1,024", peak, 8, at_most=True)


if __name__ == "__main__":
    run_parts(__doc__, development, panel, speed, simulated, pcam, tutorial, memory)
