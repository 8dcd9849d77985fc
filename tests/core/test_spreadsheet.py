import pandas as pd

from coverslip.core.spreadsheet import write_csv


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"id": ["=1+1", "007"], "x": [-1.5, 2]}))
    assert (tmp_path / "t.csv").read_text() == "id,x\n'=1+1,-1.5\n007,2\n"
