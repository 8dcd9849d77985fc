from coverslip.evaluation.summary import summarise
from support.predictions import CLASSIFIER, hospital_predictions


def test_each_hospitals_row_counts_the_same_class():
    table = hospital_predictions(1)
    summary = summarise(CLASSIFIER, table, {})
    assert summary["counted"] == "of class pos"
    counted = {site: row["events"] for site, row in summary["groups"]["Hospital"].items()}
    assert counted == table[table["label"] == "pos"].groupby("site").size().to_dict()
