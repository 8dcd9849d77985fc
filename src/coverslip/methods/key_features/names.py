"""A pathologist's names for features."""

from pathlib import Path

from coverslip.cohort.table import column, read_table
from coverslip.cohort.table_files import tidy
from coverslip.core.errors import CoverslipError, format_list


def read_names(path: Path) -> dict[str, tuple[str, str]]:
    """Each named feature's name and comment."""
    if not path.is_file():
        raise CoverslipError(f"model.names_table: there is no file {path}.")
    table = read_table(path, "feature")
    ids, names = column(table, "feature", path).str.upper(), column(table, "name", path)
    comments = column(table, "comment", path) if "comment" in map(tidy, table) else names.str[:0]
    filled = (names != "") | (comments != "")
    if len(twice := ids[filled][ids[filled].duplicated()]):
        raise CoverslipError(f"{path} names {format_list(twice)} twice. Keep one row of each.")
    if len(odd := ids[filled & ~ids.str.fullmatch(r"F\d+-[0-9A-F]{4}")]):
        raise CoverslipError(
            f"{path}, row {odd.index[0]}: '{odd.iloc[0]}' is no feature's id. Copy it"
            " from the atlas."
        )
    return dict(zip(ids[filled], zip(names[filled], comments[filled], strict=True), strict=True))
