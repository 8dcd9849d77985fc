import pytest
import yaml

from coverslip.core.errors import CoverslipError
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import parse_study
from support.projects import write_study


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cohrot": {}}, "unknown key 'cohrot'. Did you mean 'cohort'"),
        ({"model": {"poolng": "max"}}, "under model.*Did you mean 'pooling'"),
        ({"method": "slide_label"}, "Did you mean 'slide-label'"),
        ({"split": {"folds": "many"}}, r"split\.folds.*'many'"),
        ({"cohort": {"patient_from_slide": "TCGA-.*"}}, "exactly one .group"),
        ({"outcome": {"classes": ["a", "A"]}}, "listed twice"),
        ({"tiling": {"mpp": 1}}, "tiling: has no effect"),
        ({"method": "tile-label", "model": None}, "needs cohort.slides or cohort.tiles"),
    ],
)
def test_a_bad_study_names_the_key_and_the_fix(tmp_path, change, message):
    with pytest.raises(CoverslipError, match=f"(?s){message}"):
        write_study(tmp_path, **change).study("s")


def test_a_study_overrides_shared_settings_and_keeps_class_names_as_typed(tmp_path):
    write_study(tmp_path, outcome=None)
    (tmp_path / "params.yaml").write_text("studies: [s]\nsplit: {folds: 9, seed: 4}\n")
    with (tmp_path / "pipelines/s.yaml").open("a") as file:
        file.write("outcome: {column: y, classes: [no, yes, 01]}\n")
    study = Project(tmp_path).study("s")
    assert (study.config.split.folds, study.config.split.seed) == (2, 4)
    assert study.outcome.classes == ("no", "yes", "01")
    again = parse_study("s", yaml.safe_load(yaml.safe_dump(study.resolved())), {}, "")
    assert again.resolved() == study.resolved()


def test_a_study_name_cannot_carry_a_command(tmp_path):
    with pytest.raises(CoverslipError, match="studies"):
        _ = write_study(tmp_path, name="a;b").studies
