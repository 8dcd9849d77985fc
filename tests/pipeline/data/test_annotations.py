from support import projects, studies


def test_check_names_each_bad_file_of_marked_cells(tmp_path, tiny_weights):
    studies.cell_detection(tmp_path, tiny_weights)
    labels = tmp_path / "data/labels"
    for number, text in {2: "", 3: "x,y,class\n1,1,TX", 4: "x,y,class\n900,1,TC+"}.items():
        (labels / f"PAT0000{number}.csv").write_text(text)
    said = projects.cli(tmp_path, "check", "s", status=1)
    assert all(
        words in said
        for words in (
            "PAT00002.csv cannot be read",
            "PAT00003.csv: the class 'TX'",
            "PAT00004.csv: 1 of 1",
        )
    )
