"""A MIRAX slide, laid out as openslide.org/formats/mirax describes."""

import configparser
import struct

import imagecodecs
import numpy as np

SIDE = 256


def _slidedat(across, down, mpp):
    ini = configparser.ConfigParser()
    ini.optionxform = str
    ini["GENERAL"] = {
        "SLIDE_ID": "made-up",
        "IMAGENUMBER_X": across,
        "IMAGENUMBER_Y": down,
        "OBJECTIVE_MAGNIFICATION": round(10 / mpp),
        "CameraImageDivisionsPerSide": 1,
    }
    ini["HIERARCHICAL"] = {
        "INDEXFILE": "Index.dat",
        "HIER_COUNT": 1,
        "NONHIER_COUNT": 0,
        "HIER_0_NAME": "Slide zoom level",
        "HIER_0_COUNT": 1,
        "HIER_0_VAL_0_SECTION": "LEVEL_0",
    }
    ini["DATAFILE"] = {"FILE_COUNT": 1, "FILE_0": "Data0000.dat"}
    ini["LEVEL_0"] = {
        **dict.fromkeys(["IMAGE_CONCAT_FACTOR", "OVERLAP_X", "OVERLAP_Y"], 0),
        **dict.fromkeys(["MICROMETER_PER_PIXEL_X", "MICROMETER_PER_PIXEL_Y"], mpp),
        **dict.fromkeys(["DIGITIZER_WIDTH", "DIGITIZER_HEIGHT"], SIDE),
        "IMAGE_FILL_COLOR_BGR": 0xFFFFFF,
        "IMAGE_FORMAT": "JPEG",
    }
    return ini


def write_mirax(path, image, mpp, first=(4, 8)):
    """Only `image` was scanned. It starts at the camera position `first`, as column and row."""
    rows, columns = len(image) // SIDE, image.shape[1] // SIDE
    across, data, records = first[0] + columns + 2, b"", []
    for row, column in np.ndindex(rows, columns):
        photo = image[row * SIDE :, column * SIDE :][:SIDE, :SIDE].copy()
        jpeg = bytes(imagecodecs.jpeg8_encode(photo, 95))
        records += [(first[1] + row) * across + first[0] + column, len(data), len(jpeg), 0]
        data += jpeg
    # Two roots; the level's record; an empty page that leads to the page of images.
    head = b"01.02made-up"
    pointers = [len(head) + 8, 0, len(head) + 12, 0, len(head) + 20, rows * columns, 0]
    folder = path.with_suffix("")
    folder.mkdir(parents=True)
    numbers = pointers + records
    (folder / "Index.dat").write_bytes(head + struct.pack(f"<{len(numbers)}i", *numbers))
    (folder / "Data0000.dat").write_bytes(data)
    with (folder / "Slidedat.ini").open("w") as file:
        _slidedat(across, first[1] + rows + 2, mpp).write(file)
    path.write_bytes(imagecodecs.jpeg8_encode(image[::4, ::4].copy()))
    return path
