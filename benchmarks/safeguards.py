"""How often the checks on input, and the gate's check within hospitals, err on real data."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import project, repro, run_parts, shown
from survival import EIGHT, study

from coverslip.features.bags import read_features
from coverslip.stats.near_duplicates import near_duplicates
from coverslip.stats.omics_scale import OmicsScale
from coverslip.stats.quantiles import knots_of, normal_scores

RESCALINGS = {
    "as they are": lambda z: z,
    "unlogged": lambda z: 2 ** z.clip(-9, 9),
    "as counts": lambda z: np.exp(z.clip(-3, 3) + 4),
    "plus 5": lambda z: z + 5,
    "times 10": lambda z: z * 10,
    "over 10": lambda z: z / 10,
    "times 3": lambda z: z * 3,
}


def omics(data: Path) -> None:
    """Half of each cohort sets the quantiles, and the other half's RNA is rescaled."""
    found = {name: [] for name in RESCALINGS}
    for path in sorted(data.glob("tcga/omics/*.zip")):
        table = pd.read_csv(path, low_memory=False).drop_duplicates("case_id")
        table = table.filter(regex="_(rnaseq|cnv|mut)$")
        train, new, genes = table[::2].to_numpy("f4"), table[1::2].to_numpy("f4"), list(table)
        knots = knots_of(train)
        extremes = OmicsScale(genes, knots).fit_extremes(normal_scores(train, knots))
        for name, rescaled in RESCALINGS.items():
            values = np.where(table.columns.str.endswith("_rnaseq"), rescaled(new), new)
            found[name] += map(bool, OmicsScale(genes, knots, extremes).off_scale(values))
    for name, flags in found.items():
        print(f"RNA {name}: {sum(flags)} of {len(flags)} patients are declined")


def bags(data: Path) -> None:
    """Each cohort as it is, and then with a random 80% of 20 bags' tiles under new patients."""
    rng, slides, alarms, planted, caught = np.random.default_rng(0), 0, 0, 0, 0
    for folder in sorted(data.glob("tcga/features/*")):
        paths = sorted(folder.glob("*.h5"))
        read = [read_features(path).astype("f4") for path in paths]
        means, patients = [bag.mean(axis=0) for bag in read], [path.name[:12] for path in paths]
        slides += len(paths)
        alarms += len(near_duplicates(np.array(means), np.array(patients)))
        chosen = rng.choice([k for k, bag in enumerate(read) if len(bag) >= 10], 20, replace=False)
        means += [rng.permutation(read[k])[: len(read[k]) * 4 // 5].mean(axis=0) for k in chosen]
        pairs = near_duplicates(np.array(means), np.array([*patients, *map(str, chosen)]))
        planted, caught = planted + 20, caught + len({b for _, b in pairs if b >= len(paths)})
    print(f"{alarms} false alarms among {slides} bags; {caught} of {planted} partial copies found")


def hospitals(data: Path) -> None:
    with project() as root:
        for cohort in (*EIGHT, "gbmlgg", "stad"):
            own = repro(root, cohort, study(data, cohort), "evaluate")
            print(
                f"{cohort}: {shown(own['primary'])}; within {shown(own['within_hospitals'])}",
                flush=True,
            )


if __name__ == "__main__":
    run_parts(__doc__, omics, bags, hospitals)
