from support.studies import run_survival


def test_a_report_lists_no_setting_of_a_network_that_was_never_trained(blended, tmp_path):
    project, _ = run_survival(tmp_path, "report")
    for made, has_network in ((project, False), (blended[0], True)):
        page = (made.results("s") / "report.html").read_text()
        assert "penalty 1" in page
        assert (", learning_rate" in page) == has_network
