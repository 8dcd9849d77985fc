import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from coverslip.slides import qupath, shapes
from coverslip.slides.annotation_files import Frame, read_annotation
from coverslip.slides.labelling import frame_of, read_labels
from coverslip.slides.settings import AnnotationSchema, AnnotationSettings
from coverslip.slides.slide import open_slide
from coverslip.slides.source import Box, SlideError
from support.annotations import square

FRAME = Frame(Box(0, 0, 4000, 4000), (4000, 4000), 20)
CELLS, OUTLINES = (
    AnnotationSchema(("a", "b"), cells=True, needs_regions=True),
    AnnotationSchema(("tumour",)),
)


def labels(tmp_path, name, text, schema=CELLS, frame=FRAME, **settings):
    (tmp_path / name).write_text(text, encoding="utf-8")
    given = AnnotationSettings(folder="", **{"whole_slides": schema.cells} | settings)
    return read_labels([tmp_path / name], frame, given, schema)


def asap(*annotations):
    body = "".join(
        f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{k}" X="{x}" Y="{y}"/>' for k, (x, y) in enumerate(points))
        + "</Coordinates></Annotation>"
        for kind, group, points in annotations
    )
    return f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>"


def feature(label, kind, coordinates):
    return {
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": {"classification": {"name": label}},
    }


NUCLEI = {"1": {"centroid": [21, 40], "type": 1}, "2": {"centroid": [60, 80], "type": 2}}
ELLIPSE = '<Region Type="2" Text="{}"><Vertex X="{}" Y="{}"/><Vertex X="{}" Y="{}"/></Region>'


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("s.csv", "x,y,class\n10.5,20,a\n30,40,b\n", {}),
        ("s.csv", "\ufeffMy cells\n\nLabel; X; Y\nA;10,5;20\n;;\nB ;30;40\n", {}),
        ("s.tsv", "xmin\tymin\txmax\tymax\ttype\n8\t18\t13\t22\ta\n29\t39\t31\t41\tb", {}),
        (
            "s.txt",
            "20  10.5 1\n40 30 2.0\n",
            {"columns": ["y", "x", "class"], "names": {"1": "a", "2": "b"}},
        ),
        (
            "s.json",
            '[{"x": 10.5, "y": 20, "label_id": "a"}, {"x": 30, "y": 40, "label_id": "b"}]',
            {},
        ),
        ("s.json", json.dumps({"mag": 40, "nuc": NUCLEI}), {"names": {"1": "a", "2": "b"}}),
        (
            "s.geojson",
            json.dumps(
                [
                    feature("a", "MultiPoint", [[10.5, 20]]),
                    feature("b", "Polygon", [square(29, 39, 2)]),
                ]
            ),
            {},
        ),
        ("s.xml", asap(("Dot", "a", [("10,5", 20)]), ("Polygon", "b", square(29, 39, 2))), {}),
        (
            "s.xml",
            "<Annotations><Annotation>"
            + ELLIPSE.format("a", 8, 18, 13, 22)
            + ELLIPSE.format("b", 28, 39, 32, 41)
            + "</Annotation></Annotations>",
            {},
        ),
    ],
)
def test_every_form_gives_the_same_cells(tmp_path, name, text, settings):
    found = labels(tmp_path, name, text, **settings).set_index("label")["shape"]
    assert shapes.centres(found[["a", "b"]]).round(3).tolist() == [[10.5, 20], [30, 40]]


@pytest.mark.parametrize(
    ("name", "text", "settings", "cause"),
    [
        ("s.csv", "", {}, "it is empty"),
        ("s.geojson", '{"features": []}', {}, "no shapes"),
        ("s.geojson", '{"features": [', {}, "cannot be read"),
        ("s.csv", "x,y,class\n1,1,aa", {}, "'aa' is unknown. Did you mean 'a'"),
        ("s.csv", "x,y,class\n1,1,a\n1,5000,a", {}, "1 of 2 shapes lie off the slide"),
        ("s.csv", "x,y,class\n1,1,a\n1,,a", {}, "y is '' in its record 2"),
        ("s.csv", "row,col,class\n1,1,a", {}, "annotations.columns"),
        ("s.csv", "x,y,class\n1,1,a", {"whole_slides": False}, "where cells were marked"),
        ("s.csv", "x,y,class\n1,1,roi", {}, "points or lines"),
        ("s.xml", '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', {}, "DOCTYPE"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, text, settings, cause):
    with pytest.raises(SlideError, match=f"{name}.*{cause}"):
        labels(tmp_path, name, text, **settings)


@pytest.mark.parametrize("order", [1, -1])
def test_an_exclusion_is_subtracted_in_either_order(tmp_path, order):
    drawn = [("Polygon", "_0", square(0, 0, 1000)), ("Rectangle", "_2", square(100, 100, 500))]
    found = labels(
        tmp_path,
        "s.xml",
        asap(*drawn[::order]),
        OUTLINES,
        names={"_0": "tumour"},
        exclusions=["_2"],
    )
    assert shapes.area_of(found, ["tumour"]).area == 750_000


def test_an_outline_that_crosses_itself_keeps_both_lobes(tmp_path):
    bow = asap(("Spline", "tumour", [(0, 0), (20, 20), (20, 0), (0, 20)]))
    assert shapes.area_of(labels(tmp_path, "s.xml", bow, OUTLINES), ["tumour"]).area == 200


def test_a_negative_region_is_a_hole_in_its_own_layer(tmp_path):
    def region(negative, *box):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in square(*box))
        return f'<Region NegativeROA="{negative}">{vertices}</Region>'

    layer, whole = '<Annotation Name="{}">{}</Annotation>', region(0, 0, 0, 10)
    layers = layer.format("a", region(1, 2, 2, 5) + whole) + layer.format("b", whole)
    found = labels(
        tmp_path, "s.xml", f"<Annotations>{layers}</Annotations>", AnnotationSchema(("a", "b"))
    )
    assert shapely.area(found["shape"].to_numpy()).tolist() == [75, 100]


def test_a_smaller_mask_spans_the_slide(tmp_path):
    mask = np.zeros((400, 400), "u1")
    mask[10:30, 50:60] = 2
    Image.fromarray(mask).save(tmp_path / "s.png")
    (row,) = read_annotation(tmp_path / "s.png", FRAME).itertuples()
    assert (row.label, row.shape.bounds) == ("2", (500, 100, 600, 300))


@given(st.integers(0, 10**6), st.tuples(st.integers(0, 9000), st.integers(0, 9000)))
def test_exported_shapes_come_back_in_place(tmp_path_factory, seed, corner):
    rng, bounds = np.random.default_rng(seed), Box(*corner, 500, 500)
    drawn = shapes.shape_table(
        shapes.squares(rng.integers(400, size=(3, 2)) + corner, 20),
        ['a"', "<b>", "a"],
        ["", "=1", "é"],
    )
    path = tmp_path_factory.mktemp("trip") / "s.geojson"
    qupath.write_objects(path, {"annotation": drawn}, bounds)
    back = read_annotation(path, Frame(bounds, (9500, 9500)))
    assert shapely.equals(back["shape"], drawn["shape"]).all()
    assert back[["label", "name"]].equals(drawn[["label", "name"]])


@given(st.integers(0, 10**6))
def test_painting_and_tracing_keep_areas(seed):
    rng = np.random.default_rng(seed)
    ring = shapely.Point(rng.uniform(90, 110, 2)).buffer(rng.uniform(40, 80)) - shapely.Point(
        100, 100
    ).buffer(15)
    mask = shapes.paint(ring, (0, 0), 2, 100)
    exact = shapely.contains_xy(ring, *(np.indices((100, 100))[::-1] * 2 + 1))
    assert (mask != exact).sum() < 0.06 * exact.sum()
    assert mask.sum() == pytest.approx(exact.sum(), rel=0.03)
    assert shapely.area(shapes.trace(mask, (0, 0), 2)).sum() == 4 * mask.sum()


@given(st.integers(0, 10**6))
def test_blocks_cover_their_rectangles_and_nothing_else(seed):
    rng = np.random.default_rng(seed)
    corners, size = rng.uniform(0, 500, (4, 2)), rng.uniform(5, 150)
    blocks = shapes.squares(shapes.blocks_over(corners, size, (3, 7), 64), 64)
    wanted = shapely.union_all(shapes.squares(corners, size))
    assert shapely.union_all(blocks).buffer(1.01, join_style="mitre").contains(wanted)
    assert shapely.intersects(blocks, wanted).all()


def test_real_files_read_and_lie_on_their_images(real_data):
    folder, anywhere = real_data / "annotations", Frame(Box(0, 0, 10**6, 10**6), (10**6, 10**6))
    for path in [*folder.glob("asap/*"), *folder.glob("qupath/*")]:
        assert shapely.area(read_annotation(path, anywhere)["shape"].to_numpy()).min() > 0
    slides = {
        next(folder.glob("imagescope/*.xml")): next(folder.glob("imagescope/*.jpg")),
        next(folder.glob("masks/*")): next(real_data.glob("slides/006f*")),
    }
    for path, image in slides.items():
        with open_slide(image, fallback_mpp=0.25) as slide:
            shrink = max(1, slide.bounds.width // 1000)
            grey = slide.overview(shrink).mean(axis=2)
            area = shapely.union_all(read_annotation(path, frame_of(slide))["shape"].to_numpy())
        inside = shapes.paint(area, (0, 0), shrink, max(grey.shape))[: len(grey), : grey.shape[1]]
        assert grey[inside].mean() < grey[~inside].mean() - 25
