from coverslip.methods.nodal_burden.outcome import NodalOutcome

OUTCOME = NodalOutcome(column="n")


def test_stages_follow_ajcc_8():
    assert [OUTCOME.stage(n) for n in (0, 1, 2, 3, 6, 7, 15, 16)] == [
        "N0",
        "N1",
        "N1",
        "N2",
        "N2",
        "N3a",
        "N3a",
        "N3b",
    ]
