import pytest

from coverslip.core.errors import CoverslipError
from coverslip.core.output_folder import OutputFolder
from coverslip.pipeline.fingerprints.inventory import list_folder
from coverslip.pipeline.project import Project
from coverslip.slides.discovery import find_slides


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def test_only_the_last_extension_leaves_the_id(tmp_path):
    tcga = "TCGA-AA-0001-01Z-00-DX1.F6E9A5DF-D8FB"
    touch(tmp_path, "a.1.svs", "deep/a.2.SVS", f"{tcga}.svs", "._a.1.svs", "notes.txt")
    assert [slide.id for slide in find_slides(tmp_path)] == [tcga, "a.1", "a.2"]


@pytest.mark.parametrize("names", [("s1.svs", "s1.tiff"), ("A/s1.svs", "B/s1.svs")])
def test_one_id_for_two_files_is_refused_with_both_paths(tmp_path, names):
    touch(tmp_path, *names)
    with pytest.raises(CoverslipError) as refusal:
        find_slides(tmp_path)
    assert all(name in str(refusal.value) for name in names)


def test_a_slide_of_many_files_is_one_slide_and_each_counts_in_its_hash(tmp_path):
    touch(tmp_path, "s.mrxs", "s/Data0000.dat", "s/preview.jpg")
    (slide,) = find_slides(tmp_path)
    before = slide.digest()
    (tmp_path / "s/Data0000.dat").write_text("other pixels")
    assert slide.digest() != before


def test_a_pixel_size_for_a_misspelt_slide_is_an_error(tmp_path):
    touch(tmp_path, "biopsy.svs")
    with pytest.raises(CoverslipError, match="Did you mean 'biopsy'"):
        find_slides(tmp_path, {"biopsi": 0.5})


def test_coverslips_own_pictures_are_no_slides_in_a_command_or_a_cohort(tmp_path):
    (tmp_path / "slides").mkdir()
    (tmp_path / "slides/a.png").write_text("a slide")
    with OutputFolder(tmp_path / "slides/scored").writing("a") as scratch:
        (scratch / "a.attention.png").write_text("a heatmap")
    assert [file.id for file in find_slides(tmp_path / "slides")] == ["a"]
    listed = list_folder(Project(tmp_path), "slides", "slides")["entries"]
    assert [entry["id"] for entry in listed] == ["a"]
