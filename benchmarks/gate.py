"""How often the gate's statistical checks err, on simulated scores of known quality."""

from collections import Counter
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
from common import verdict
from scipy.special import expit, logit
from scipy.stats import norm

from coverslip.mlops.gate import statistical_checks as checks
from coverslip.mlops.gate.policy import Policy
from coverslip.tasks.classification.columns import class_columns
from coverslip.tasks.classification.task import Classification
from coverslip.tasks.estimates import gain

CLASSES, PREVALENCE, CHAMPION, TRIALS = ("no", "yes"), 0.3, 0.85, 1000
MODEL = SimpleNamespace(task=Classification(CLASSES))
POLICY, RNG = Policy(), np.random.default_rng(0)


def predictions(
    truth: np.ndarray, auc: float | np.ndarray, noise: np.ndarray, boldness: float = 1
) -> pd.DataFrame:
    """Binormal scores of a given true AUC, calibrated unless made bold."""
    shift = np.sqrt(2) * norm.ppf(auc)
    p = expit(boldness * (logit(PREVALENCE) + shift * (truth * shift + noise) - shift**2 / 2))
    table = pd.DataFrame(class_columns(np.column_stack([1 - p, p]), CLASSES))
    return table.assign(patient=range(len(p)), label=np.array(CLASSES)[truth.astype(int)])


def draw(patients: int) -> np.ndarray:
    """Outcomes of a cohort that passes the sample-size check."""
    while (truth := RNG.random(patients) < PREVALENCE).sum() < POLICY.min_events:
        pass
    return truth


def comparisons(patients: int, change: float, correlation: float) -> Counter[str]:
    found: Counter[str] = Counter()
    for _ in range(TRIALS):
        truth = draw(patients)
        noise = RNG.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], patients)
        pair = (
            predictions(truth, CHAMPION + change, noise[:, 0]),
            predictions(truth, CHAMPION, noise[:, 1]),
        )
        found[checks.compare(gain(MODEL.task, *pair), POLICY.margin)] += 1
    return found


def refusals(patients: int, faulty: bool, trials: int = 300) -> tuple[float, float]:
    """How often the hospital check and the calibration check refuse."""
    found = []
    for _ in range(trials):
        truth, site, noise = draw(patients), np.arange(patients) % 4, RNG.normal(size=patients)
        table = predictions(truth, CHAMPION, noise)
        blind = predictions(np.where(site == 0, RNG.permutation(truth), truth), CHAMPION, noise)
        by_site = (blind.assign(label=table["label"]) if faulty else table).assign(
            site=site.astype(str)
        )
        bold = predictions(truth, CHAMPION, noise, 5 if faulty else 1)
        found.append(
            (
                checks.subgroups(MODEL, by_site, POLICY)[0].refuses,
                checks.calibration(MODEL, bold, POLICY)[0].refuses,
            )
        )
    return tuple(np.mean(found, axis=0))


def within_hospitals(
    patients: int, hospitals: int, auc: float, trials: int = 200
) -> tuple[float, float]:
    """How often the AUC floor refuses, and how often it or the check within hospitals does.

    Prevalence runs from 10% to 60% over the hospitals. At an `auc` of 0.5 that is all it knows.
    """
    found, site = [], np.arange(patients) % hospitals
    prevalence = np.linspace(0.1, 0.6, hospitals)[site]
    for _ in range(trials):
        truth = RNG.random(patients) < prevalence
        if auc == 0.5:
            p = expit(logit(prevalence) + RNG.normal(0, 0.1, patients))
            table = pd.DataFrame(class_columns(np.column_stack([1 - p, p]), CLASSES))
            table = table.assign(patient=range(patients), label=np.array(CLASSES)[1 * truth])
        else:
            table = predictions(truth, auc, RNG.normal(size=patients))
        table["site"] = site.astype(str)
        floor = checks.floors(MODEL, table, POLICY)[0].refuses
        found.append((floor, floor or checks.within_hospitals(MODEL, table, POLICY)[0].refuses))
    return tuple(np.mean(found, axis=0))


def main() -> None:
    admitted = []
    print("patients, correlation, true change: pass / inconclusive / fail")
    for patients in (60, 100, 200, 300):
        for correlation in (0.7, 0.95):
            for change in (-POLICY.margin, 0, 0.03):
                found = comparisons(patients, change, correlation)
                shares = " / ".join(
                    f"{found[s] / TRIALS:.1%}" for s in ("pass", "inconclusive", "fail")
                )
                print(f"{patients}, {correlation}, {change:+.2f}: {shares}", flush=True)
                admitted += [found["pass"] / TRIALS] * (change < 0)
    verdict("Highest share admitted when worse by the margin", max(admitted), 0.05, at_most=True)
    for patients in (100, 300, 1000):
        for faulty in (False, True):
            print(
                "{}, {}: by hospital {:.1%}, calibration {:.1%} refused".format(
                    patients, "faulty" if faulty else "sound", *refusals(patients, faulty)
                )
            )
    for patients, hospitals, auc in product((100, 300, 1000), (4, 25), (0.5, 0.65, 0.75, 0.85)):
        print(
            "{} patients, {} hospitals, AUC {}: the floor refuses {:.1%}, both {:.1%}".format(
                patients, hospitals, auc, *within_hospitals(patients, hospitals, auc)
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
