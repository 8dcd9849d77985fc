import pytest

from coverslip.cohort.folds import import_split
from coverslip.core.errors import CoverslipError


def test_imported_folds_are_used_as_they_are_unless_a_patient_crosses(tmp_path):
    patient_of = {"007": "007", "7": "7", "na": "NA", "s1": "1e5", "s2": "1e5"}
    (tmp_path / "splits_0.csv").write_text(",train,val\n0,007,7\n1,s1,NA\n2,s2,\n")
    (tmp_path / "splits_1.csv").write_text(",train,val\n0,7,007\n")
    folds = import_split(tmp_path, patient_of).folds
    assert (folds["0"].train, folds["0"].held_out, folds["1"].train) == (
        ["007", "1e5"],
        ["7", "NA"],
        ["7"],
    )
    (tmp_path / "splits_1.csv").write_text(",train,val\n0,s1,s2\n")
    with pytest.raises(CoverslipError, match=r"splits_1\.csv.*both trained on and held out: 1e5"):
        import_split(tmp_path, patient_of)
