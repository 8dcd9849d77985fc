import gzip
import json

import numpy as np
import pandas as pd
import pytest
import shapely
import torch
import yaml
from lifelines import CoxPHFitter

import coverslip
from coverslip.demo.pyramid import write_pyramid
from coverslip.evaluation.held_out import held_out
from coverslip.methods.nodal_burden import staging
from coverslip.methods.nodal_burden.finder import NodeFinder
from coverslip.methods.nodal_burden.outcome import NodalOutcome
from coverslip.methods.nodal_burden.settings import Staging
from coverslip.mlops.pyfunc import SlideModel
from coverslip.nets.backbones import DenseTiles, TileNetwork
from coverslip.pipeline.data.loading import load_data
from coverslip.slides.shapes import shape_table
from coverslip.slides.source import SlideError
from support import projects, studies
from support.slides import PINK, glass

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


def test_one_slide_has_no_stage_by_any_route(model, tmp_path):
    write(tmp_path, "a1", [240]), write(tmp_path, "a2", [160, 200, 240])
    slides = [str(tmp_path / name) for name in ("a1.tiff", "a2.tiff")]
    request = pd.DataFrame({"slide": slides, "mpp": 8.0})
    assert "predicted" not in coverslip.predict(model, slides, tmp_path / "out", 8)
    assert "predicted" not in SlideModel(model).predict(request)
    (row,) = SlideModel(model).predict(request.assign(patient="a")).itertuples()
    assert (row.slides, row.score, row.predicted) == (2, 4, "N2")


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


def test_stages_follow_ajcc_8():
    assert [OUTCOME.stage(n) for n in (0, 1, 2, 3, 6, 7, 15, 16)] == [
        "N0",
        "N1",
        "N1",
        "N2",
        "N2",
        "N3a",
        "N3a",
        "N3b",
    ]


@pytest.mark.parametrize("stride", [None, 8])
def test_a_windows_logit_is_the_mean_of_its_places(tiny_weights, stride):
    network = TileNetwork(
        str(tiny_weights), True, {"tile_px": 64, "classes": 2, "stride": stride}
    ).eval()
    tile, dense = torch.randint(256, (2, 64, 64, 3)), DenseTiles(network)
    assert dense.stride == (stride or 32)
    assert torch.allclose(dense(tile).mean((1, 2, 3)), network(tile)[0].diff()[:, 0], atol=1e-4)


@pytest.fixture(scope="module")
def model(trained):
    return coverslip.Model(trained("nodal-burden").work("s") / "model")


def write(folder, name, deposits=None):
    fat = glass(256, 384)
    fat[20:236, 20:364] = PINK
    write_pyramid(
        folder / f"{name}.tiff",
        fat if deposits is None else studies.lymph_nodes(500, deposits)[0],
        8.0,
        (1,),
    )


def staged(model, folder, **options):
    coverslip.predict(model, folder / "in", folder / "out", 8, "^(.)", True, **options)
    return pd.read_csv(folder / "out/patients.csv").set_index("patient"), pd.read_csv(
        folder / "out/nodes.csv"
    )


def test_patients_are_staged_over_their_slides_and_never_n0_by_default(model, tmp_path):
    for name, deposits in {
        "a1": [240, 64],
        "a2": [160, 200],
        "b1": [],
        "c1": None,
        "d1": [],
        "e1": [],
    }.items():
        write(tmp_path / "in", name, deposits)
    (tmp_path / "in/d2.tiff").write_bytes(b"cut short")
    (tmp_path / "list.csv").write_text(
        "patient,slide\n"
        + "\n".join(f"{s[0]},{s}" for s in ("a1", "a2", "b1", "c1", "d1", "d2", "e1", "e2"))
    )
    patients, nodes = staged(model, tmp_path, table=tmp_path / "list.csv")
    assert patients["status"].tolist() == ["scored", "scored", "not evaluable", "failed", "failed"]
    assert patients["predicted"].fillna("").tolist() == ["N2", "N0", "", "", ""]
    assert patients.loc["a", ["examined", "score", "isolated"]].tolist() == [6, 3, 1]
    assert patients["t_mln"]["a"] == pytest.approx(
        np.mean(np.square([240, 160, 200])) / 360**2, abs=0.03
    )
    assert nodes["doubt"].is_monotonic_decreasing
    assert nodes["deposit"][0] == "isolated cells"


def test_a_correction_restages_the_patient_and_an_untouched_export_changes_nothing(model, tmp_path):
    write(tmp_path / "in", "a1", [240])
    before, _ = staged(model, tmp_path)
    drawn = json.loads((tmp_path / "out/a1.geojson").read_text())
    (tmp_path / "fixed").mkdir()
    (tmp_path / "fixed/a1.tiff.geojson").write_text(json.dumps(drawn))
    same, _ = staged(model, tmp_path, corrections=tmp_path / "fixed")
    assert same["t_mln"]["a"] == pytest.approx(before["t_mln"]["a"], abs=1e-4)
    kept = [
        f
        for f in drawn["features"]
        if f["properties"].get("classification", {}).get("name") != "tumour"
    ]
    (tmp_path / "fixed/a1.tiff.geojson").write_text(json.dumps(kept))
    after, nodes = staged(model, tmp_path, corrections=tmp_path / "fixed")
    assert (before["predicted"]["a"], after["predicted"]["a"]) == ("N1", "N0")
    assert nodes["corrected"].all()
    with pytest.raises(coverslip.CoverslipError, match="overwrite the corrections"):
        staged(model, tmp_path, corrections=tmp_path / "out")


def test_the_screen_loses_no_deposit(trained, model):
    project = trained("nodal-burden")
    finder = model.predictor().finder
    data = load_data(project, project.study("s"))[1]
    for slide in map(data.slide_input, data.slides[:4]):
        screened = finder.find(slide).tumour.values[0]
        everywhere = finder.tumour.run(slide, slide.plan.coords, slide.plan.size0)
        middles = everywhere.corners(everywhere.values[0] > 0.5) + everywhere.step / 2
        inside = shapely.contains_xy(shapely.union_all(finder.nodes(slide)), *middles.T)
        assert (screened[everywhere.values[0] > 0.5][inside] > 0.5).all()


def test_a_patient_whose_slide_has_no_file_is_left_out_of_a_study(tmp_path, tiny_weights):
    project = studies.nodal_burden(tmp_path, tiny_weights)
    table = pd.read_csv(tmp_path / "data/table.csv").assign(slide=lambda t: t["patient"])
    pd.concat([table, table[:1].assign(slide="lost")]).to_csv(
        tmp_path / "data/table.csv", index=False
    )
    projects.write_study(tmp_path, project.study("s").resolved(), cohort={"slide": "slide"})
    assert "Left out, a listed slide has no file: 1" in projects.cli(tmp_path, "check", "s")


def test_prognosis_from_two_tables_equals_lifelines(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"p{k}" for k in range(200)],
            "hit": rng.integers(0, 10, 200),
            "all": rng.integers(10, 30, 200),
            "age": rng.integers(40, 80, 200),
            "n": rng.choice(["N1", "N2"], 200),
        }
    )
    table["high"] = table["hit"] / table["all"] > 0.25
    table = table.assign(
        days=rng.exponential(900 / (1 + table["high"])).round() + 1, dead=rng.integers(0, 2, 200)
    )
    table[["id", "hit", "all", "age", "n"]].to_csv(tmp_path / "nodes.csv", index=False)
    table[["id", "days", "dead"]][:0:-1].rename(columns={"id": "case"}).to_csv(
        tmp_path / "follow.csv", index=False
    )
    file = {
        "cohort": {
            "table": "nodes.csv",
            "patient": "id",
            "clinical": ["age"],
            "join": [{"table": "follow.csv", "patient": "case"}],
        },
        "outcome": studies.SURVIVAL,
        "marker": {"column": "hit", "over": "all", "cutoff": 0.25},
        "stage": {"column": "n", "classes": ["N1", "N2"]},
    }
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(file))
    assert "no outcome recorded" in projects.cli(tmp_path, "prognosis", "p.yaml", "--out", "out")
    ratios = pd.read_csv(tmp_path / "out/tables/hazard-ratios.csv").set_index("model")
    for name, rows, formula in (
        ("Alone", table, "high"),
        ("Adjusted", table, "high + age + n"),
        ("Within N2", table[table["n"] == "N2"], "high"),
    ):
        theirs = (
            CoxPHFitter()
            .fit(rows[rows["id"] != "p0"], "days", "dead", formula=formula)
            .summary.iloc[0]
        )
        assert ratios.loc[name, ["ratio", "low", "p"]].tolist() == pytest.approx(
            theirs[["exp(coef)", "exp(coef) lower 95%", "p"]].tolist(), rel=1e-3
        )
    (tmp_path / "follow.csv").write_text("case,days,dead\np5,3,1\n\np1,10,yes\n")
    assert "follow.csv, row 4: dead is 'yes'" in projects.cli(
        tmp_path, "prognosis", "p.yaml", "--out", "out", status=1
    )


def test_slivers_and_excluded_nodes_are_not_counted_and_a_tumour_mask_joins_none():
    crossed = shapely.MultiPolygon([shapely.box(0, 0, 1000, 1000), shapely.box(-9, -9, -1, -1)])
    beside, hidden = shapely.box(1000, 0, 2000, 1000), shapely.box(5000, 0, 6000, 1000)
    drawn = shape_table([crossed, beside, hidden, hidden], ["node"] * 3 + ["exclusion"])
    mask = shape_table([shapely.box(500, 0, 1500, 1000)], "tumour", painted=1.0)
    assert staging.measure(pd.concat([drawn, mask]), 1.0, Staging())["ratio"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("second", "words"), [(("tumour", 200), "is in no node"), (("node", 5), "is outlined twice")]
)
def test_a_correction_that_would_miscount_is_refused(model, tmp_path, second, words):
    write(tmp_path / "in", "a1", [240])
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(x, 0, x + 100, 100).__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for name, x in (("node", 0), second)
    ]
    (tmp_path / "fixed").mkdir()
    (tmp_path / "fixed/a1.json").write_text(json.dumps(features))
    with pytest.raises(coverslip.CoverslipError, match=words):
        staged(model, tmp_path, corrections=tmp_path / "fixed")


def test_no_slide_of_a_patient_is_lost_or_counted_twice(model, tmp_path):
    for name in ("a1", "A2"):
        write(tmp_path / "in", name, [240])
    patients, _ = staged(model, tmp_path)
    assert patients["score"].tolist() == [1]
    assert "is a copy" in patients["reason"].iloc[0]
    with pytest.raises(coverslip.CoverslipError, match="finds no patient in A2"):
        coverslip.predict(model, tmp_path / "in", tmp_path / "out", 8, "^(.)1")
    (tmp_path / "list.csv").write_text("patient,slide\na,a1\na,A2\nb,b1")
    assert staged(model, tmp_path, table=tmp_path / "list.csv")[0]["status"]["b"] == "failed"


def test_the_least_familiar_slide_speaks_for_the_patient(model, tmp_path):
    for name, deposits in {"a1": [], "a2": [160]}.items():
        write(tmp_path / "in", name, deposits)
    blue = studies.lymph_nodes(500, [240])[0] * np.array([0.8, 0.8, 1])
    write_pyramid(tmp_path / "in/a3.tiff", blue.astype(np.uint8), 8.0, (1,))
    patients, _ = staged(model, tmp_path)
    each = pd.read_csv(tmp_path / "out/predictions.csv")["novelty"]
    assert patients["novelty"]["a"] == each.max() > each.median()


def test_an_unreadable_held_out_slide_leaves_its_patient_unstaged(trained, model, monkeypatch):
    project = trained("nodal-burden")
    data = load_data(project, project.study("s"))[1]
    bad = model.split_of(data).folds["test"].held_out[0]
    find = NodeFinder.find

    def failing(self, slide):
        if slide.id == bad:
            raise SlideError("damaged")
        return find(self, slide)

    monkeypatch.setattr(NodeFinder, "find", failing)
    table = held_out(model, data)
    assert table["patient"][table["score"].isna()].tolist() == [bad]
    assert model.task.metrics(table)["evaluable"](np.ones((1, len(table))))[0] < 1
