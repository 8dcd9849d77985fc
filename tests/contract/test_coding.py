from coverslip.contract.coding import unusable


def test_a_clinical_value_that_training_never_showed_is_named():
    coding = {"clinical:stage": {"shares": {"i": 0.5, "ii": 0.5}}}
    assert unusable({"stage": "II"}, coding) == {}
    assert "is 'Stage II'" in unusable({"stage": "Stage II"}, coding)["stage"]
