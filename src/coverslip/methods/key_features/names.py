"""A pathologist's names for features."""

from pathlib import Path

from coverslip.cohort.table import column, read_table
from coverslip.cohort.table_files import tidy
from coverslip.core.errors import CoverslipError, format_list


def read_names(path: Path) -> dict[str, tuple[str, str]]:
    """Read each named feature's name and comment, by its id."""
    if not path.is_file():
        raise CoverslipError(f"model.names_table: there is no file {path}.")
    table = read_table(path, "feature")
    ids, names = column(table, "feature", path).str.upper(), column(table, "name", path)
    comments = column(table, "comment", path) if "comment" in map(tidy, table) else names.str[:0]
    filled = (names != "") | (comments != "")
    if len(twice := ids[filled][ids[filled].duplicated()]):
        raise CoverslipError(f"{path} names {format_list(twice)} twice. Keep one row of each.")
    if len(invalid := ids[filled & ~ids.str.fullmatch(r"F\d+-[0-9A-F]{4}")]):
        raise CoverslipError(
            f"{path}, row {invalid.index[0]}: '{invalid.iloc[0]}' is not a feature id. Copy it"
            " from the atlas."
        )
    return dict(zip(ids[filled], zip(names[filled], comments[filled], strict=True), strict=True))
