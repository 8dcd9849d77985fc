"""`multimodal-survival` on TCGA through `dvc repro`, its permutation test, its speed and
its demo."""

import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import torch
from common import demo_study, peak_gb, project, repro, run, run_parts, seconds, shown, verdict
from lifelines.utils import concordance_index

import coverslip
from coverslip.cohort.cohort import Cohort
from coverslip.contract.dataset import Dataset
from coverslip.methods.multimodal_survival.inputs import Scaler
from coverslip.nets.fusion import SurvivalNetwork, survival_loss
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.study import Study
from coverslip.training.trainer import Trainer

EIGHT = ("blca", "brca", "coadread", "hnsc", "kirc", "luad", "lusc", "paad")
PAPER = {"cox": False, "network": "fusion"}


def study(data: Path, cohort: str, folds: str = "official", model: dict | None = None) -> dict:
    return {
        "method": "multimodal-survival",
        "cohort": {
            "table": str(data / f"tcga/omics/{cohort}.csv.zip"),
            "patient": "case_id",
            "slide": "slide_id",
            "site": "site",
            "features": str(data / "tcga/features" / cohort),
            "folds": str(data / "tcga/splits" / folds / cohort),
        },
        "outcome": {
            "time": "survival_months",
            "unit": "months",
            "event": {"column": "censorship", "happened": [0], "censored": [1]},
        },
        "omics": {"columns": ["*_rnaseq", "*_cnv", "*_mut"]},
        "model": model or {},
    }


def over(data: Path, cohorts: tuple[str, ...], **options: object) -> tuple[float, float]:
    """The mean C-index of some cohorts, and that of the ridge baseline."""
    found = []
    with project() as root:
        for cohort in cohorts:
            own = repro(root, cohort, study(data, cohort, **options), "evaluate")
            found.append((own["primary"]["value"], own["baselines"]["ridge"]["value"]))
            print(
                f"{cohort}: {own['patients']} patients, {shown(own['primary'])},"
                f" ridge {found[-1][1]:.3f}, {own['seconds']:.0f} s",
                flush=True,
            )
        print(run("coverslip", "compare", *cohorts, "--out", "compared", cwd=root).splitlines()[-1])
    return tuple(np.mean(found, axis=0))


def development(data: Path) -> None:
    for model in ({}, PAPER):
        print(model, over(data, ("stad", "gbmlgg"), model=model))


def default(data: Path) -> None:
    ours, ridge = over(data, EIGHT)
    verdict("Mean C-index, against the ridge baseline", ours, ridge)
    verdict("Mean C-index, against the aim", ours, 0.65)


def by_site(data: Path) -> None:
    print("By hospital: {:.4f}, ridge {:.4f}".format(*over(data, EIGHT, folds="by-site")))


def paper(data: Path) -> None:
    verdict("Mean C-index of the paper's fusion", over(data, EIGHT, model=PAPER)[0], 0.606)


def glioma(data: Path) -> None:
    with project() as root:
        took = repro(root, "glioma", study(data, "gbmlgg"))["seconds"]
        verdict("Seconds for every stage of one cohort", took, 180, at_most=True)
        ranking = pd.read_csv(root / "results/glioma/explanations/omics-by-attribution.csv")
        print(
            len(ranking), "features", ranking[ranking["feature"].str.startswith("IDH1")], sep="\n"
        )


def loaded(root: Path, given: dict) -> tuple[Study, Cohort, Dataset]:
    repro(root, "s", given, "evaluate")
    settings = coverslip.Project(root).study("s")
    return settings, *load_data(coverslip.Project(root), settings)


def permutations(data: Path) -> None:
    with project() as root:
        settings, cohort, whole = loaded(root, study(data, "stad"))
        method, truth, means = settings.method, ["time_days", "event"], []
        for seed in range(20):
            moved = whole.units[truth].sample(frac=1, random_state=seed).reset_index(drop=True)
            shuffled, each = replace(whole, units=whole.units.assign(**moved)), []
            for fold in (f for f in cohort.split.folds.values() if f.held_out):
                parts = Trainer(method).fit(shuffled.of(fold.train), settings.model_settings).parts
                held = shuffled.of(fold.held_out)
                predictor = method.load_predictor(parts, settings.model_settings, settings.outcome)
                risk = np.array([predictor.predict(case).row["score"] for case in held.cases()])
                time, event = (held.units[name] for name in truth)
                each.append(concordance_index(time, -risk, event))
            means.append(np.mean(each))
    error = np.std(means, ddof=1) / 20**0.5
    print(f"Permuted outcomes: {np.mean(means):.4f}, standard error {error:.4f}")
    verdict("Standard errors from 0.5", abs(np.mean(means) - 0.5) / error, 3, at_most=True)


def packing(data: Path) -> None:
    with project() as root:
        settings, _, whole = loaded(root, study(data, "stad"))
        chosen = settings.model_settings.parse(PAPER | {"epochs": 6}, "")
        trainer = Trainer(settings.method)
        inputs = trainer.fit(whole, chosen, before="cox").parts
        packed = seconds(lambda: trainer.fit_part("network", whole, chosen, inputs), 3)
        patients = whole.units["patient"][: round(0.8 * len(whole.units))]
        omics = torch.from_numpy(Scaler(inputs["inputs"]).omics(whole.omics.loc[patients]))
        bags = [torch.from_numpy(whole.bag(patient)).float() for patient in patients]
    network = SurvivalNetwork("fusion", bags[0].shape[1], omics.shape[1], 0.25, False)
    optimiser, zero = torch.optim.Adam(network.parameters(), 2e-4), torch.zeros(1, dtype=torch.long)

    def epoch() -> None:
        for index, bag in enumerate(bags):
            logits = network(network.attention(bag, zero.expand(len(bag)), 1), omics[[index]])
            (survival_loss(logits, zero, zero == 0, 0, True) / 32).backward()
            if index % 32 == 31:  # the L1 term once a step, which favours this loop
                (1e-5 * network.sparsity()).backward()
                optimiser.step()
                optimiser.zero_grad()

    single = 6 * seconds(epoch, 3)
    print(
        f"Patients a second: {6 * len(bags) / packed:.0f} packed,"
        f" {6 * len(bags) / single:.0f} singly"
    )
    verdict("Times as fast as one bag a step", single / packed, 4)


def streaming(data: Path) -> None:
    """Forty bags of 100,000 tiles by 512 features: 8 GB, twice what is kept in memory."""
    rng = np.random.default_rng(0)
    with project() as root:
        (root / "bags").mkdir()
        features = rng.random((100_000, 512), "f4")
        for number in range(40):
            with h5py.File(root / f"bags/{number}.h5", "w") as file:
                file["features"] = features + np.float32(rng.normal(size=512) / 10)
        table = {"id": range(40), "days": rng.integers(1, 3000, 40), "dead": np.arange(40) % 4 > 0}
        pd.DataFrame(table).to_csv(root / "table.csv")
        (root / "pipelines/large.yaml").write_text(
            "method: multimodal-survival\ncohort: {table: table.csv, patient: id, features: bags}\n"
            "outcome: {time: days, unit: days, event: {column: dead, happened: [True],"
            " censored: [False]}}\n"
            "split: {folds: 0, test_fraction: 0.2}\nmodel: {network: amil, epochs: 3}\n"
        )
        (root / "params.yaml").write_text("studies: [large]")
        took = seconds(
            lambda: print(peak_gb("dvc", "repro", "evaluate@large", cwd=root), "GB at peak")
        )
        print(f"{took:.0f} s")
        shutil.rmtree(root / "bags")


def demo(data: Path) -> None:
    with project() as root:
        demo_study(root, "survival", 180)


if __name__ == "__main__":
    run_parts(
        __doc__,
        development,
        default,
        by_site,
        paper,
        glioma,
        permutations,
        packing,
        streaming,
        demo,
    )
