"""Outlines and cells, as viewers save them."""

import gzip
import json
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from coverslip.slides import annotation_files, qupath
from coverslip.slides.annotation_files import Frame, holds_labels, read_annotation
from coverslip.slides.labelling import frame_of, read_labels
from coverslip.slides.settings import AnnotationSchema, AnnotationSettings
from coverslip.slides.shapes import centres
from coverslip.slides.source import Box, Level, SlideError
from support.annotations import geojson, halo, halo_region, ndpa, ndpa_outline, square

FRAME = Frame(Box(0, 0, 1000, 800), (1000, 800), mpp=(0.5, 0.5))
CLASSES = AnnotationSchema(("a", "b"))


def read(tmp_path, name, text, frame=FRAME, columns=()):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_annotation(tmp_path / name, frame, columns)


def boxes(table):
    bounds = shapely.bounds(table["shape"].to_numpy()).round(6)
    return sorted(zip(table["label"], map(tuple, bounds), strict=True))


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name.replace("_", "."), text)
    return path


def test_qupaths_compressed_exports_are_read_within_the_limit(tmp_path, monkeypatch):
    text = geojson(a=square(10, 20, 30)) + " " * 5000
    (tmp_path / "s.svs.geojson.gz").write_bytes(gzip.compress(text.encode()))
    zipped(tmp_path / "t.zip", t_geojson=text)
    found = qupath.exports_in(tmp_path, ["s", "t"])
    assert [boxes(read_annotation(found[own], FRAME)) for own in "st"] == 2 * [
        [("a", (10, 20, 40, 50))]
    ]
    monkeypatch.setattr(annotation_files, "MAX_BYTES", 4000)
    for path in found.values():
        with pytest.raises(SlideError, match="over 4,000 bytes"):
            read_annotation(path, FRAME)


def test_a_packed_slide_is_not_labels_and_a_bad_archive_is_named(tmp_path):
    assert not holds_labels(zipped(tmp_path / "a.zip", a_mrxs="", notes_txt=""))
    assert not holds_labels(tmp_path / "a.svs.gz")
    (tmp_path / "cut.zip").write_bytes(b"PK")
    (tmp_path / "cut.json.gz").write_bytes(gzip.compress(b"[]")[:-9])
    zipped(tmp_path / "two.zip", a_geojson="[]", b_geojson="[]")
    for name, cause in {"cut.zip": "not a zip", "cut.json.gz": "ended", "two.zip": "2 f"}.items():
        assert holds_labels(tmp_path / name)
        with pytest.raises(SlideError, match=f"{name} cannot be read.*{cause}"):
            read_annotation(tmp_path / name, FRAME)


@pytest.mark.parametrize("given", ['{"name": "a: b"}', "a: b", ["a", "b"], '{"names": ["a", "b"]}'])
def test_a_class_may_be_text(tmp_path, given):
    properties = {"classification": given, "measurements": '{"area": 3}'}
    feature = {"geometry": {"type": "Point", "coordinates": [1, 2]}, "properties": properties}
    assert read(tmp_path, "s.geojson", json.dumps(feature))["label"].tolist() == ["a: b"]


def test_halos_shapes_holes_and_islands(tmp_path):
    text = halo(
        a=halo_region(square(10, 10, 40), negative=1)
        + halo_region([(0, 0), (100, 100)], "Rectangle")
        + halo_region(square(20, 20, 10))
        + halo_region([(0, 0), (900, 700)], "Ruler"),
        b=halo_region([(0, 0), (100, 50)], "Ellipse") + halo_region([(7, 8)], "Pin"),
    )
    found = read(tmp_path, "s.annotations", text)
    assert found["label"].tolist() == ["a", "a", "b", "b"]
    areas = shapely.area(found["shape"].to_numpy())
    assert areas == pytest.approx([8400, 100, np.pi * 50 * 25, 0], rel=0.002)
    assert centres(found["shape"][2:]).round(6).tolist() == [[50, 25], [7, 8]]


def hamamatsu(mpp):
    properties = {
        "openslide.mpp-x": "0.5",
        "openslide.mpp-y": "0.502",
        "hamamatsu.XOffsetFromSlideCentre": "3000000",
        "hamamatsu.YOffsetFromSlideCentre": "-1000000",
    }
    source = SimpleNamespace(levels=[Level(1000, 800)], properties=properties)
    return frame_of(SimpleNamespace(source=source, bounds=FRAME.bounds, mpp=mpp))


def test_ndpas_nanometres_count_from_the_centre_of_the_glass(tmp_path):
    x, y = 3_000_000, -1_000_000
    text = ndpa(
        ("a", "freehand", ndpa_outline([(x, y), (x + 50_000, y), (x + 50_000, y + 50_200)])),
        ("b", "circle", f"<x>{x - 100_000}</x><y>{y}</y><radius>25100</radius>"),
        ("", "pin", f"<x>{x - 250_000}</x><y>{y - 200_800}</y>"),
        ("far", "linearmeasure", "<x1>0</x1><y1>0</y1><x2>9</x2><y2>9</y2>"),
    )
    assert boxes(read(tmp_path, "s.ndpi.ndpa", text, hamamatsu(0.5))) == [
        ("#00ff00", (0, 0, 0, 0)),
        ("a", (500, 400, 600, 500)),
        ("b", (249.8, 350, 350.2, 450)),
    ]
    with pytest.raises(SlideError, match="the study overrides its header"):
        read(tmp_path, "s.ndpi.ndpa", text, hamamatsu(0.25))


@pytest.mark.parametrize(("end", "area"), [((0, 1000), 400), ((0, 10_000), 0)])
def test_an_open_line_is_an_outline_only_if_it_nearly_closes(tmp_path, end, area):
    points = square(0, 0, 10_000)
    texts = {
        "s.ndpa": ndpa(("a", "freehand", ndpa_outline([*points, end], closed=0))),
        "s.annotations": halo(a=halo_region(np.array([*points, end]) // 500, open_ends=1)),
    }
    for name, text in texts.items():
        assert read(tmp_path, name, text)["shape"][0].area == area


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ndpa(("a", "spiral", "")), "unknown type 'spiral'"),
        (ndpa(("a", "pin", "<x>1</x><y>1</y>")).replace("nanometers", "pixels"), "in pixels, not"),
        ("<annotations><image/></annotations>", "is not from ASAP"),
    ],
)
def test_xml_that_could_be_misplaced_is_refused(tmp_path, text, cause):
    with pytest.raises(SlideError, match=cause):
        read(tmp_path, "s.xml", text)


CENTROIDS = "Image\tObject type\tClassification\tCentroid X µm\tCentroid Y µm\n"
CELL = "s.svs\tCell\ta\t100.5\t200.5\n"


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (CENTROIDS + CELL + "s.svs\tAnnotation\tb\t1\t1\n", ()),
        (CENTROIDS + CELL, ("image", "kind", "class", "x", "y")),
        ((CENTROIDS + CELL).encode("utf-16"), ()),
        ("Name;Class;Centroid X Âµm;Centroid Y Âµm\nPathCellObject;a;100,5;200,5\n", ()),
        ("Class,Centroid X px,Centroid Y px\na,201,401\n", ()),
    ],
)
def test_qupaths_centroids_count_from_the_scanned_area(tmp_path, text, columns):
    found = read(tmp_path, "s.tsv", text, replace(FRAME, bounds=Box(30, 40, 900, 700)), columns)
    assert boxes(found) == [("a", (231, 441, 231, 441))]


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        (CENTROIDS + CELL + CELL.replace("s.svs", "t.svs"), (), r"images \(s.svs, t.svs\)"),
        (CENTROIDS + CELL.replace("Cell", "Annotation"), (), "no cells or detections"),
        ("class,x_um,y_um\na,1,2\n", ("class", "x", "y"), "'x_um' is not in pixels"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, columns, cause):
    with pytest.raises(SlideError, match=cause):
        read(tmp_path, "s.tsv", text, columns=columns)


def two_squares(first, second, background):
    mask = np.full((80, 100, len(background)), background, "u1")
    mask[10:20, 10:20], mask[30:50, 30:50] = first, second
    return mask


def paletted(indices, palette):
    image = Image.fromarray(two_squares(*([index] for index in indices))[..., 0])
    image.putpalette([*np.ravel(palette).tolist()])
    return image


RED, GREEN, BLACK, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 0), (255, 255, 255)
COLOURS = {"#ff0000": "a", "#00FF00": "b"}


@pytest.mark.parametrize(
    ("mask", "settings"),
    [
        (two_squares(RED, GREEN, BLACK), {"names": COLOURS}),
        (two_squares(RED, GREEN, BLACK), {"names": {"255": "a", "#00ff00": "b"}}),
        (two_squares(RED, GREEN, WHITE), {"names": COLOURS, "ignore": ["#ffffff"]}),
        (two_squares((*RED, 255), (*GREEN, 99), (*WHITE, 0)), {"names": COLOURS}),
        (two_squares(RED, (2, 0, 0), BLACK), {"names": {"#ff0000": "a", "2": "b"}}),
        (two_squares((1, 1, 1), WHITE, BLACK), {"names": {"1": "a", "255": "b"}}),
        (paletted((1, 2, 0), [WHITE, RED, GREEN]), {"names": {"1": "a", "#00ff00": "b"}}),
        (paletted((0, 2, 1), [RED, BLACK, GREEN]), {"names": COLOURS}),
    ],
)
def test_a_masks_classes_are_named_by_value_or_by_colour(tmp_path, mask, settings):
    paths = [tmp_path / "s.png"]
    (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(paths[0])
    if np.shape(mask)[2:] == (3,):
        paths.append(tmp_path / "s.tif")
        tifffile.imwrite(paths[1], np.moveaxis(mask, 2, 0), photometric="rgb", planarconfig=2)
    for path in paths:
        found = read_labels([path], FRAME, AnnotationSettings(folder="", **settings), CLASSES)
        assert boxes(found) == [("a", (100, 100, 200, 200)), ("b", (300, 300, 500, 500))]


def test_a_colour_with_no_meaning_is_named(tmp_path):
    Image.fromarray(two_squares(RED, GREEN, WHITE)).save(tmp_path / "s.png")
    settings = AnnotationSettings(folder="", names={"255": "a"})
    with pytest.raises(SlideError, match="'#00ff00', '#ffffff' is unknown"):
        read_labels([tmp_path / "s.png"], FRAME, settings, CLASSES)


def test_a_mask_that_is_cut_short_is_not_filled_with_background(tmp_path):
    tifffile.imwrite(path := tmp_path / "s.tif", np.ones((80, 100), "u1"), compression="lzw")
    with pytest.raises(SlideError, match="cut short"):
        read(tmp_path, path.name, path.read_bytes()[:-40])
