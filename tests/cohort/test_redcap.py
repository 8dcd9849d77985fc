from types import SimpleNamespace

import pytest

from coverslip.cohort.columns import parse_table
from coverslip.cohort.settings import CohortSettings
from coverslip.cohort.sources import read_sources
from coverslip.core.errors import CoverslipError
from coverslip.inference.patient_table import read_patient_table
from coverslip.slides.discovery import SlideFile
from coverslip.tasks.survival.outcome import SurvivalOutcome
from coverslip.training.manifest import IdColumns

SURVIVAL = SurvivalOutcome(
    time="days", unit="days", event={"column": "dead", "happened": [1], "censored": [0]}
)
EVENTS = """id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,age,slide,days,dead
a,baseline_arm_1,,,60,,,
a,baseline_arm_1,biopsy,1,,a1,,
a,baseline_arm_1,biopsy,2,,a2,,
a,year_1_arm_1,,,,,300,0
b,baseline_arm_1,,,70,,,
b,baseline_arm_1,biopsy,1,,b1,,
b,year_1_arm_1,,,,,200,1
"""
SCORES = """id,redcap_repeat_instrument,redcap_repeat_instance,age,slide,tps
a,,,60,,
a,stain,1,,a1,50
a,stain,2,,a2,
"""


def parse(tmp_path, text, read=SURVIVAL.read, per_slide=False, **settings):
    (tmp_path / "t.csv").write_text(text)
    cohort = CohortSettings(
        table="t.csv", patient="id", slide="slide", clinical=["age"], **settings
    )
    return parse_table(read_sources(cohort, tmp_path.joinpath), cohort, read, (), per_slide)


def disagreements(parsed):
    agreeing = (rule for rule in parsed.rules if " has one " in rule.title)
    return {
        rule.problem.replace("{value}", value)
        for rule in agreeing
        for value in rule.shown[rule.values > 1]
    }


@pytest.mark.parametrize(
    "text",
    [
        EVENTS,
        EVENTS.replace(",,\n", ",NA,NA\n"),
        EVENTS.replace("redcap_event_name", "Event Name").replace("redcap_repeat_", "Repeat "),
    ],
)
def test_each_row_has_what_the_patients_other_rows_record(tmp_path, text):
    parsed = parse(tmp_path, text)
    rows = parsed.rows[["patient", "clinical:age", "time_days", "event"]].drop_duplicates()
    assert rows.to_numpy().tolist() == [["a", 60, 300, False], ["b", 70, 200, True]]
    assert parsed.rows["slide"].dropna().tolist() == ["a1", "a2", "b1"]
    assert not disagreements(parsed)


def test_events_that_conflict_are_named_until_some_are_chosen(tmp_path):
    text = EVENTS + "a,year_2_arm_1,,,,,700,1\nc,year_1_arm_1,,,,,100,1\n"
    problems = disagreements(parse(tmp_path, text))
    assert sorted(problem.split(".")[0][-4:] for problem in problems) == ["days", "dead"]
    assert all("'a'" in own and "year_2_arm_1" in own and "`events`" in own for own in problems)
    chosen = parse(tmp_path, text, events=["baseline_arm_1", "year_2_arm_1"])
    days = chosen.rows.groupby("patient")["time_days"].first().fillna(-1)
    assert (days.to_dict(), disagreements(chosen)) == ({"a": 700, "b": -1, "c": -1}, set())
    with pytest.raises(CoverslipError, match="Did you mean 'year_2_arm_1'"):
        parse(tmp_path, text, events=["year_2_arm1"])


def test_a_slide_takes_its_patients_values_and_never_another_slides(tmp_path):
    def read(parser):
        parser.keep("tps", "tps", parser.number("tps", 0, 100))

    rows = parse(tmp_path, SCORES, read, per_slide=True).rows.dropna(subset="slide")
    assert rows[["clinical:age", "tps"]].fillna(-1).to_numpy().tolist() == [[60, 50], [60, -1]]
    parsed = parse(tmp_path, SCORES + "a,visit,1,61,,\n", read, per_slide=True)
    assert "the rows of a disagree on age. These are REDCap's repeats" in parsed.absent[0]


@pytest.mark.parametrize(("unit", "second"), [("slide", None), ("patient", "50")])
def test_new_slides_take_their_values_in_the_same_way(tmp_path, unit, second):
    (tmp_path / "t.csv").write_text(SCORES)
    covariates = SimpleNamespace(clinical=["age", "tps"], genes=[])
    model = SimpleNamespace(
        manifest=SimpleNamespace(id_columns=IdColumns(patient="id")),
        method=SimpleNamespace(unit=unit),
        predictor=lambda: SimpleNamespace(covariates=covariates),
    )
    files = [SlideFile(name, tmp_path / f"{name}.svs") for name in ("a1", "a2")]
    table = read_patient_table(model, tmp_path / "t.csv", files, None)
    assert table.of_slide("a1").clinical == {"age": "60", "tps": "50"}
    assert table.of_slide("a2").clinical == {"age": "60", "tps": second}


def test_a_table_that_is_not_redcaps_keeps_its_blanks(tmp_path):
    parsed = parse(tmp_path, EVENTS.replace("redcap_", "my_"))
    assert parsed.rows["event"].isna().sum() == 5
