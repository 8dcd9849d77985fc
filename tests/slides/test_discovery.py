import pytest

from coverslip.core.errors import CoverslipError
from coverslip.core.files import write_json
from coverslip.core.output_folder import OutputFolder
from coverslip.pipeline.fingerprints.inventory import list_folder
from coverslip.pipeline.project import Project
from coverslip.slides.discovery import find_slides
from support.converted import assert_reads, section, write_ngff, write_ome, write_series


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


def test_ome_is_part_of_the_extension_and_a_size_may_still_be_given_with_it(tmp_path):
    touch(tmp_path, "S0.ome.tif", "S1.OME.BTF", "S2.ome.tiff.partial")
    found = find_slides(tmp_path, {"S0.ome": 0.5, "S1": 0.25})
    assert [(slide.id, slide.mpp) for slide in found] == [("S0", 0.5), ("S1", 0.25), ("S2", None)]


def test_a_slide_without_an_extension_is_read_and_one_with_a_strange_one_is_named(tmp_path, caplog):
    touch(tmp_path, "README")
    write_ome(tmp_path / "S0", section())
    write_ome(tmp_path / "S1.svs.bak", section())
    (slide,) = find_slides(tmp_path)
    assert_reads(slide.path, section())
    assert "S1.svs.bak" in caplog.text


def test_a_cohort_lists_slides_that_are_folders_and_sees_each_change(tmp_path):
    store = write_ngff(tmp_path / "slides/S0.ome.zarr", [section()])
    write_series(tmp_path / "slides/S1/DICOM", 1, "IM{:06}")

    def listed():
        entries = list_folder(Project(tmp_path), "slides", "slides")["entries"]
        digests = {entry["id"]: entry["digest"] for entry in entries}
        assert digests == {slide.id: slide.digest() for slide in find_slides(tmp_path / "slides")}
        return digests

    first = listed()
    (store / ".zattrs").write_text((store / ".zattrs").read_text().replace("500.0", "250"))
    second = listed()
    (store / "1/0.0.0.0.0").rename(store / "1/0.0.0.0.9")
    assert len({first["S0"], second["S0"], listed()["S0"]}) == 3
    assert first["S1"] == second["S1"]


def test_a_listing_in_the_first_format_is_made_again(tmp_path):
    touch(tmp_path, "slides/S0.ome.tif")
    listing = list_folder(project := Project(tmp_path), "slides", "slides")
    (cache,) = project.store("listings").iterdir()
    write_json(cache, listing | {"format": 1, "entries": [{"id": "S0.ome"}]})
    assert list_folder(project, "slides", "slides") == listing
