import cv2
import pydicom
import pytest

from coverslip.slides.discovery import find_slides
from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError
from support.converted import assert_reads, label, section, write_instance, write_series


@pytest.mark.parametrize(
    ("folders", "name", "ids"),
    [
        (["a", "0012"], "{:06}.DCM", ["0012", "a"]),
        (["dicom/a", "dicom/b"], "1.2.840.{}", ["a", "b"]),
        (["a/DICOM", "b/DICOM"], "{:06}.dcm", ["a", "b"]),
        (["a/DICOM/ST000/SE000", "b/DICOM/ST000/SE000"], "IM{:06}", ["a", "b"]),
        (["a/SE000", "a/SE001", "b/SE000"], "IM{:06}", ["a_HE-0", "a_HE-1", "b"]),
    ],
)
def test_a_series_is_named_after_the_folder_of_its_case(tmp_path, folders, name, ids):
    for number, folder in enumerate(folders):
        write_series(tmp_path / folder, number, name, ContainerIdentifier=f"HE/{number}")
    slides = find_slides(tmp_path)
    assert [(slide.id, len(slide.companions)) for slide in slides] == [(name, 2) for name in ids]
    for slide in slides:
        assert_reads(
            slide.path, section(folders.index(str(slide.path.parent.relative_to(tmp_path))))
        )


def test_an_export_is_found_through_its_index_and_other_objects_are_named(tmp_path, caplog):
    folder = write_series(tmp_path / "case/4F2A/9C01", 0, "A7{}")
    index = write_instance(tmp_path / "case/DICOMDIR", label(8, 8), 1)
    write_instance(folder / "SR", label(8, 8), 2, SOPClassUID=pydicom.uid.BasicTextSRStorage)
    for given in (tmp_path, index):
        assert [slide.id for slide in find_slides(given)] == ["case"]
    assert "Basic Text SR" in caplog.text
    assert_reads(folder, section())


def test_files_that_dvc_has_linked_keep_their_id(tmp_path):
    (tmp_path / "slides/a").mkdir(parents=True)
    for file in write_series(tmp_path / "cache", 0).iterdir():
        (tmp_path / "slides/a" / file.name).symlink_to(file)
    assert [slide.id for slide in find_slides(tmp_path / "slides")] == ["a"]


def test_a_series_with_a_folder_for_each_file_is_one_slide(tmp_path):
    for file in list(write_series(tmp_path, 0).iterdir()):
        (tmp_path / f"part {file.stem}").mkdir()
        file.rename(tmp_path / f"part {file.stem}/image.dcm")
    (slide,) = find_slides(tmp_path)
    assert_reads(slide.path, section())


def test_only_the_level_that_is_ycbcr_is_converted(tmp_path):
    ycbcr = cv2.cvtColor(section(), cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    assert "YCbCr" in assert_reads(write_series(tmp_path, 0, pixels=ycbcr), section(), 1)


def test_each_unreadable_series_fails_by_its_folder_with_its_cause(tmp_path):
    write_series(tmp_path / "stack", 0, TotalPixelMatrixFocalPlanes=3)
    write_series(tmp_path / "half", 1, ConcatenationUID="1.3", InConcatenationTotalNumber=4)
    (write_series(tmp_path / "cut", 2) / "000002.dcm").write_bytes(bytes(128) + b"DICM")
    (write_series(tmp_path / "slow", 3, "IM00{}") / "IM002").rename(tmp_path / "slow/IM002.part")
    write_instance(tmp_path / "photo/IM001", label(8, 8), 4, "LABEL")
    write_series(tmp_path / "ct", 5, SOPClassUID=pydicom.uid.CTImageStorage)
    causes = {
        "ct": "CT Image Storage",
        "cut": "000002.dcm is unfinished",
        "half": "split over 4 files",
        "photo": "only a label",
        "slow": "IM002.part is unfinished",
        "stack": "3 focal planes",
    }
    slides = find_slides(tmp_path)
    assert [slide.id for slide in slides] == list(causes)
    for slide in slides:
        with pytest.raises(SlideError, match=f"^{slide.id}/.*{causes[slide.id]}"):
            open_slide(slide.path)


def test_a_series_without_its_finest_level_says_so(tmp_path):
    kind = ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"]
    path = write_instance(tmp_path / "a.dcm", section(), 0, ImageType=kind)
    assert "a finer file may be missing" in open_slide(path).note
