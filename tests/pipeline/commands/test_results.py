import pandas as pd

from support.projects import cli, run_stages, write_study


def test_a_model_worse_than_the_clinical_baseline_is_never_summed_up_without_it(project):
    table = pd.read_csv(project.root / "data/table.csv")
    table["age"] += 100 * (table["status"] == "pos")
    table.rename(columns={"age": "size"}).to_csv(project.root / "data/table.csv", index=False)
    run_stages(write_study(project.root, cohort={"clinical": ["size"]}))
    assert "refused: worse than the clinical baseline" in cli(project.root, "results")
    cli(project.root, "sign", "s", "--reason", "it needs no measurement")
    cli(project.root, "promote", "s")
    run_stages(project)
    assert "is the champion, though it is worse than the clinical" in cli(project.root, "results")
