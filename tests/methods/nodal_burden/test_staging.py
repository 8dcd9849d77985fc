import gzip
import json

import numpy as np
import pandas as pd
import pytest
import shapely

from coverslip.methods.nodal_burden import staging
from coverslip.methods.nodal_burden.outcome import NodalOutcome
from coverslip.methods.nodal_burden.settings import Staging
from coverslip.slides.shapes import shape_table

OUTCOME = NodalOutcome(column="n")


def measured(*rows, **settings):
    """From a label, a box in mm, and maybe a name."""
    boxes = [shapely.box(*1000 * np.array(row[1])) for row in rows]
    return staging.measure(
        shape_table(boxes, [r[0] for r in rows], [(*r, "")[2] for r in rows]),
        1.0,
        Staging(**settings),
    )


NODES = [
    ("node", (0, 0, 4, 4)), ("tumour", (0, 0, 4, 2)), ("exclusion", (0, 0, 2, 2)),
    ("node", (5, 0, 6, 1)), ("tumour", (5.5, 0, 7, 1)),
    ("node", (8, 0, 9, 1)), ("tumour", (8, 0, 8.12, 0.16)),
    ("node", (10, 0, 11, 1)),
]  # fmt: skip


def test_nodes_are_measured_and_t_mln_averages_ratios():
    nodes = measured(*NODES)
    assert nodes["deposit"].tolist() == ["macro", "micro", "isolated cells", "negative"]
    assert nodes["ratio"].tolist() == pytest.approx([0.25, 0.5, 0.0192, 0])
    row = staging.stage(nodes, 0.3, Staging(), OUTCOME)
    assert (row["score"], row["examined"], row["t_mln"]) == (2, 4, 0.375)
    assert (row["predicted"], row["risk_group"], row["flag"]) == ("N1", "high", "under 16 nodes")
    assert staging.burden(measured(*NODES, isolated_positive=True))["score"] == 3


def test_neighbouring_foci_are_one_deposit_within_their_own_node():
    node, chain = (
        ("node", (0, 0, 1, 1)),
        [("tumour", (x, 0, x + 0.05, 0.05)) for x in (0.7, 0.82, 0.94)],
    )
    far = ("tumour", (0.1, 0.5, 0.15, 0.55))
    next_node = [("node", (1, 0, 2, 1)), ("tumour", (1, 0, 1.1, 0.1))]
    nodes = measured(node, *chain, far, *next_node)
    assert nodes["deposit"].tolist() == ["micro", "isolated cells"]
    assert nodes["largest_mm"][0] == pytest.approx(np.hypot(0.29, 0.05))
    assert measured(node, *chain, gap_mm=0.06)["deposit"][0] == "isolated cells"


def test_real_deposits_get_their_pathologists_class(real_data):
    reference = pd.read_csv(real_data / "camelyon/reference.csv")
    for slide, wanted in reference[["slide", "metastasis"]].to_numpy():
        drawn = json.loads(
            gzip.decompress((real_data / f"camelyon/outlines/{slide}.json.gz").read_bytes())
        )
        shapes = [(shapely.box(-1e6, -1e6, 1e6, 1e6), "node")] + [
            (shapely.make_valid(shapely.Polygon(outline["vertices"]), method="structure"), label)
            for key, label in (("positive", "tumour"), ("negative", "exclusion"))
            for outline in drawn[key]
        ]
        table = shape_table(*map(list, zip(*shapes, strict=True)))
        assert staging.measure(table, 0.243, Staging())["deposit"][0] == wanted, slide


def test_two_sections_of_one_node_count_once():
    nodes = measured(
        ("node", (0, 0, 1, 1), "#3"),
        ("node", (2, 0, 3, 1), "#3"),
        ("tumour", (0, 0, 1, 1)),
        ("node", (4, 0, 5, 1), "a"),
        ("node", (6, 0, 7, 1), "a"),
    )
    assert [staging.burden(nodes)[key] for key in ("score", "examined", "t_mln")] == [1, 3, 0.5]


def test_in_a_mask_tumour_is_part_of_its_node():
    painted = shape_table(
        [shapely.box(0, 0, 1000, 1000), shapely.box(1000, 0, 4000, 1000)],
        ["node", "tumour"],
        painted=1.0,
    )
    assert staging.measure(painted, 1.0, Staging())["ratio"].tolist() == [0.75]


def test_slivers_and_excluded_nodes_are_not_counted_and_a_tumour_mask_joins_none():
    crossed = shapely.MultiPolygon([shapely.box(0, 0, 1000, 1000), shapely.box(-9, -9, -1, -1)])
    beside, hidden = shapely.box(1000, 0, 2000, 1000), shapely.box(5000, 0, 6000, 1000)
    drawn = shape_table([crossed, beside, hidden, hidden], ["node"] * 3 + ["exclusion"])
    mask = shape_table([shapely.box(500, 0, 1500, 1000)], "tumour", painted=1.0)
    assert staging.measure(pd.concat([drawn, mask]), 1.0, Staging())["ratio"].tolist() == [0.5, 0.5]
