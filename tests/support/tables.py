"""Writing the Excel 97 format, which no maintained library does."""

import struct

_BOF, _EOF, _FORMAT, _XF, _SHEET, _NUMBER, _LABEL = 0x809, 0xA, 0x41E, 0xE0, 0x85, 0x203, 0x204
_FONT, _FIRST_OWN_FORMAT = 0x31, 164


def _record(kind, body=b""):
    return struct.pack("<HH", kind, len(body)) + body


def _text(text, length="H"):
    return struct.pack(f"<{length}B", len(text), 1) + text.encode("utf-16-le")


def _start(stream):
    return _record(_BOF, struct.pack("<HHHHII", 0x600, stream, 0, 0, 0, 0))


def _cell(row, column, value, formats):
    value, style = value if isinstance(value, tuple) else (value, "General")
    place = struct.pack("<HHH", row, column, formats.index(style))
    if isinstance(value, str):
        return _record(_LABEL, place + _text(value))
    return _record(_NUMBER, place + struct.pack("<d", value))


def write_xls(path, **sheets):
    """Write sheets of rows. A cell is text, a number, or a number and its format."""
    cells = [cell for rows in sheets.values() for row in rows for cell in row]
    formats = ["General", *{cell[1] for cell in cells if isinstance(cell, tuple)}]
    head = _start(0x5) + _record(_FONT, bytes(14) + _text("Arial", "B"))
    for key, style in enumerate(formats, _FIRST_OWN_FORMAT):
        head += _record(_FORMAT, struct.pack("<H", key) + _text(style))
    for key, _ in enumerate(formats, _FIRST_OWN_FORMAT):
        head += _record(_XF, struct.pack("<HHH", 0, key, 0xFFF4) + bytes(14))
    size = len(head) + sum(len(_record(_SHEET, bytes(6) + _text(name, "B"))) for name in sheets) + 4
    body = b""
    for name, rows in sheets.items():
        head += _record(_SHEET, struct.pack("<IH", size + len(body), 0) + _text(name, "B"))
        own = (_cell(r, c, v, formats) for r, row in enumerate(rows) for c, v in enumerate(row))
        body += _start(0x10) + b"".join(own) + _record(_EOF)
    path.write_bytes(head + _record(_EOF) + body)
