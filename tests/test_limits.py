"""Input past each stated limit, given to a process that may not take the memory to read it."""

import gzip
import json
import sys
import zipfile
import zlib

import h5py
import numpy as np
import openpyxl
import tifffile
from PIL import Image

from support.projects import shell

SCRIPT = """
import json, resource
from pathlib import Path
import psutil
import coverslip
from coverslip.cohort.table import read_table
from coverslip.features.bags import bag_info
from coverslip.slides.annotation_files import Frame, read_annotation
from coverslip.slides.source import Box
from coverslip.slides.tiling import plan_tiles

readers = {
    "tables": lambda path: read_table(path, "patient"),
    "slides": lambda path: plan_tiles(coverslip.open_slide(path, 0.5), coverslip.Tiling()),
    "labels": lambda path: read_annotation(path, Frame(Box(0, 0, 6000, 6000), (6000, 6000))),
    "bags": bag_info,
}
Path("warm.csv").write_text("patient\\na")
read_table(Path("warm.csv"), "patient")  # Arrow reserves its pool on first use
cap = psutil.Process().memory_info().data + (500 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
found = {}
for kind, read in readers.items():
    for path in Path(kind).iterdir():
        try:
            read(path)
        except coverslip.CoverslipError as error:
            found[path.name] = str(error)
Path("found.json").write_text(json.dumps(found))
"""


def write_tables(folder):
    with (folder / "bytes.csv").open("wb") as file:
        file.truncate((1 << 30) + 1)
    (folder / "bomb.csv.gz").write_bytes(gzip.compress(b"a" * (1 << 24)) * 65)
    with zipfile.ZipFile(folder / "rows.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", "patient\n" + "a\n" * 2_000_001)
    (folder / "columns.csv").write_text("patient" + ",a" * 1_000_000)
    (folder / "line.csv.gz").write_bytes(gzip.compress(b"a," * (1 << 22)) * 5)
    (folder / "ragged.csv").write_text("patient" + ",a" * 20_000 + "\nb" * 20_000)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "patient", "stray"
    book.save(folder / "corner.xlsx")
    return {
        "bytes.csv": "1,073,741,824 bytes",
        "bomb.csv.gz": "1,073,741,824 bytes",
        "rows.zip": "2,000,000 rows",
        "columns.csv": "1,000,000 columns",
        "line.csv.gz": "characters in a row",
        "ragged.csv": "250,000,000 cells",
        "corner.xlsx": "row 1048576",
    }


def write_slides(folder):
    white = zlib.compress(b"\xff" * 3)
    for name, shape in {"side.tiff": (4096, 1_000_001), "tiles.tiff": (600_000, 600_000)}.items():
        tiles = (white for _ in range(10**6))
        options = {"dtype": "u1", "tile": (2048, 2048), "compression": "zlib"}
        tifffile.imwrite(folder / name, tiles, shape=(*shape, 3), **options)
    Image.new("1", (14_000, 14_000)).save(folder / "plain.png")
    tifffile.imwrite(folder / "bare.tiff", iter([b""] * 4), shape=(4096, 4096, 3), **options)
    return {
        "bare.tiff": "no scanned pixels",
        "side.tiff": "over 1,000,000",
        "tiles.tiff": "5,000,000 tiles",
        "plain.png": "large",
    }


def write_labels(folder):
    (folder / "vertices.geojson").write_bytes(b"[" + b"[]," * 50_000_000 + b"[]]")
    Image.fromarray(np.tile(np.eye(2, dtype="u1"), (3000, 3000))).save(folder / "noise.png")
    (folder / "entities.xml").write_text('<!DOCTYPE a [<!ENTITY b "bb">]><Annotations/>')
    with (folder / "bytes.xml").open("wb") as file:
        file.truncate((1 << 30) + 1)
    return {
        "vertices.geojson": "50,000,000 vertices",
        "noise.png": "50,000,000 vertices",
        "entities.xml": "DOCTYPE",
        "bytes.xml": "1,073,741,824 bytes",
    }


def write_bags(folder):
    with h5py.File(folder / "hollow.h5", "w") as file:
        file.create_dataset("features", (10**8, 1024), "f4", chunks=True)
    return {"hollow.h5": "2,000,000,000 values"}


def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    expected = {}
    for write in (write_tables, write_slides, write_labels, write_bags):
        (folder := tmp_path / write.__name__.removeprefix("write_")).mkdir()
        expected |= write(folder)
    shell(tmp_path, sys.executable, "-c", SCRIPT)
    found = json.loads((tmp_path / "found.json").read_text())
    assert set(found) == set(expected)
    for name, cause in expected.items():
        assert name in found[name]
        assert cause in found[name]
