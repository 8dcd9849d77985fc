"""Reading tables whose columns have types: Parquet, SPSS and Stata.

The header is row 0, so that the others have the numbers that SPSS and Stata show.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coverslip.cohort.table_files import (
    MAX_CELLS,
    MAX_ROWS,
    Row,
    Rows,
    content_of,
    number_text,
    require_shape,
    require_size,
)

# Each has a byte that is not text, so that a CSV file with a column PAR1 is not mistaken for one.
PARQUET_START = re.compile(rb"PAR1[\x15\x19]")
SPSS_START = re.compile(rb"\$FL[23]@")
STATA_START = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01")  # since and before Stata 13
_BATCH_ROWS = 1024
_PADDED = re.compile(r"N(\d+)(?:\.0)?|%-?0(\d+)\.0[fg]")  # SPSS's N3 and Stata's %03.0f show 001


def _numbered(header: Sequence[str], rows: Iterable[Iterable[str]]) -> Iterator[Row]:
    yield 0, list(header)
    for number, cells in enumerate(rows, start=1):
        yield number, list(cells)


def _arrow_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_nested(cells.type) or pa.types.is_duration(cells.type):
        return pa.array(["" if own is None else str(own) for own in cells.to_pylist()], pa.string())
    if "binary" in str(cells.type):
        decoded = [(own or b"").decode(errors="backslashreplace") for own in cells.to_pylist()]
        return pa.array(decoded, pa.string())
    text = cells.cast(pa.string())
    if pa.types.is_float64(cells.type):  # long ids are floats in a column with gaps, and get an e+
        values = cells.to_numpy(zero_copy_only=False)
        whole = (np.abs(values) < 2**53) & (np.floor(values) == values)
        digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        text = pc.if_else(pa.array(whole, mask=np.isnan(values)), digits, text)
    return text.fill_null("")


def _parquet_body(path: Path, file: Any) -> Iterator[list[str]]:
    size = 0
    for batch in file.iter_batches(_BATCH_ROWS):
        require_size(path, size := size + batch.nbytes)  # a repeated value is stored once
        cells = pa.concat_arrays(
            [_arrow_text(own).cast(pa.large_string()) for own in batch.columns]
        )
        starts = np.arange(batch.num_columns) * len(batch)
        yield from (cells.take(starts + row).to_pylist() for row in range(len(batch)))


def parquet_rows(path: Path) -> Rows:
    """Stream a Parquet file's rows. An index that pandas saved is a column like any other."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(content_of(path))
    about = file.metadata
    require_shape(path, about.num_rows, about.num_columns)
    require_size(path, sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups)))
    return Rows(_numbered(file.schema_arrow.names, _parquet_body(path, file)), about.num_rows)


def _value_text(value: Any, single: bool = False, digits: int = 0) -> str:
    if value is None or value != value:
        return ""
    if not isinstance(value, float | int):
        return str(value)
    # Stata's usual type holds 0.1 as 0.10000000149.
    return number_text(float(str(np.float32(value))) if single and value % 1 else value, digits)


def _variable(values: Iterable[Any], name: str, about: Any) -> tuple[list[str], dict[str, str]]:
    """Write a variable's values, by their labels if any. Also map each label to its one code."""
    padded = _PADDED.fullmatch(about.original_variable_types.get(name) or "")
    digits = int(padded[1] or padded[2]) if padded else 0
    single, values = about.readstat_variable_types[name] == "float", list(values)
    given: Mapping[Any, str] = about.variable_value_labels.get(name, {})
    labels = {code: given[code].strip() for code in set(values) if given.get(code, "").strip()}
    codes = {label: _value_text(code, single) for code, label in labels.items()}
    cells = [labels.get(value) or _value_text(value, single, digits) for value in values]
    return cells, codes if len(codes) == len(labels) else {}


def statistics_rows(path: Path, reader: Literal["read_sav", "read_dta"]) -> Rows:
    """Read an SPSS or Stata file. Codes that it declares missing are blank, and dates are ISO's."""
    import pyreadstat

    def read(**options: Any) -> Any:
        try:
            return getattr(pyreadstat, reader)(content_of(path), output_format="dict", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
            raise ValueError(f"{error}. Save it again, or export it as CSV.") from None

    about = read(metadataonly=True)[1]
    require_shape(path, about.number_rows or 0, about.number_columns)
    formats = set(filter(None, about.original_variable_types.values()))
    variables, about = read(
        row_limit=min(MAX_ROWS, MAX_CELLS // max(1, about.number_columns)) + 1,
        extra_date_formats=[own for own in formats if re.match("%-?t?d", own)],
        extra_datetime_formats=[own for own in formats if re.match("%-?t[cC]", own)],
    )
    require_shape(path, about.number_rows, about.number_columns)  # a header need not say
    texts = {name: _variable(values, name, about) for name, values in variables.items()}
    rows = zip(*(cells for cells, _ in texts.values()), strict=True)
    codes = {name: own for name, (_, own) in texts.items() if own}
    return Rows(_numbered(list(texts), rows), about.number_rows, codes)
