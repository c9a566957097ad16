import json
import shutil
import subprocess
from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes

from bapmos.errors import BapmosError
from bapmos.files.dicom.polygons import fill, trace
from bapmos.files.export import check_output, write_segmentation
from bapmos.files.images import read_image
from bapmos.files.labels import read_segmentation
from bapmos.files.summary import summarise
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from support.contoured import (
    GRID,
    assert_same_in_space,
    assert_same_masks,
    contoured,
    dice,
    oblique,
    stored_as,
)
from support.dicom import multi_frame, save, ultrasound, write_series, write_structures


def needs(program, package):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs Debian's {package}")


@pytest.fixture
def case(tmp_path):
    """A series in `tmp_path / "series"` as it is read, its contours, and its files."""
    image, contours = contoured()
    paths = write_series(image, tmp_path / "series", PatientName="Müller^Phantom")
    return read_image(tmp_path / "series"), contours, paths


@pytest.fixture
def exported(tmp_path, case):
    """A structure set in which the rectum is a ring around an island, and so has a keyhole."""
    image, contours, _ = case
    contours.masks["Rectum"][:, 30:35, 14:21] = False
    contours.masks["Rectum"][:, 32, 17] = True
    write_segmentation(contours, tmp_path / "rs.dcm", image)
    return tmp_path / "rs.dcm"


def square(low, high, k):
    corners = [(low, low), (high, low), (high, high), (low, high)]
    return "CLOSED_PLANAR", [(GRID.ijk_to_lps @ (i, j, k, 1))[:3] for i, j in corners]


def drawn(tmp_path, image, **structures):
    space = image.source["attributes"]["FrameOfReferenceUID"] if image.source else "1.2.3"
    return read_segmentation(write_structures(tmp_path / "rs.dcm", space, structures), image)


@pytest.mark.parametrize("seed", range(30))
def test_any_mask_is_traced_and_filled_exactly(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(2, 25, 2)) < rng.uniform(0.3, 0.95)
    together, apart = np.zeros_like(mask), np.zeros_like(mask)
    fill(trace(mask), together)
    for polygon in trace(mask):
        fill([polygon], apart)
    assert np.array_equal(together, mask)
    assert np.array_equal(apart, mask)


@pytest.mark.parametrize("seed", range(8))
def test_any_storage_of_one_anatomy_gives_the_same_structure_set(tmp_path, seed):
    image, contours = contoured(grid=oblique(GRID, seed) if seed % 2 else GRID)
    write_series(stored_as(image, contours, seed)[0], tmp_path / "series")
    original = read_image(tmp_path / "series")
    # As a scene may hold it: stored another way, with the source as saved text.
    held, held_contours = stored_as(image, contours, seed + 50)
    held = replace(held, source=json.loads(json.dumps(original.source)))
    write_segmentation(held_contours, tmp_path / "rs.dcm", held)
    assert_same_in_space(read_segmentation(tmp_path / "rs.dcm", original), contours)
    assert_same_masks(read_segmentation(tmp_path / "rs.dcm", held), held_contours)
    # The same scan, converted to a format without identifiers.
    assert_same_masks(read_segmentation(tmp_path / "rs.dcm", image), contours)


def test_a_structure_set_refers_to_the_originals_and_is_unapproved(case, exported):
    originals = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, case[2])}
    first, written = next(iter(originals.values())), pydicom.dcmread(exported)
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert written[keyword].value == first[keyword].value
    study = written.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
    assert study.RTReferencedSeriesSequence[0].SeriesInstanceUID == first.SeriesInstanceUID
    assert written.SeriesInstanceUID != first.SeriesInstanceUID
    assert written.ApprovalStatus == "UNAPPROVED"
    for contour in (c for roi in written.ROIContourSequence for c in roi.ContourSequence):
        original = originals[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        assert contour.ContourGeometricType == "CLOSED_PLANAR"
        assert contour.ContourData[2::3] == [original.ImagePositionPatient[2]] * int(
            contour.NumberOfContourPoints
        )


@needs("dciodvfy", "dicom3tools")
def test_the_validator_finds_no_error(exported):
    report = subprocess.run(["dciodvfy", exported], capture_output=True, check=False).stderr
    assert b"RTStructureSet" in report
    assert b"Error" not in report


@needs("plastimatch", "plastimatch")
def test_an_independent_reader_gets_the_same_organs(tmp_path, case, exported):
    command = ["plastimatch", "convert", "--input", exported, "--output-prefix", tmp_path / "out"]
    subprocess.run([*command, "--referenced-ct", tmp_path / "series"], check=True)
    for name, mask in case[1].masks.items():
        theirs = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / f"{name}.mha")) > 0
        assert dice(theirs, mask) >= 0.99, name


def test_the_prostate_is_exported_solid(tmp_path, case):
    image, contours, _ = case
    hollow = {**contours.masks, "Prostate": contours.masks["Prostate"] & ~contours.masks["Urethra"]}
    write_segmentation(replace(contours, masks=hollow), tmp_path / "a.dcm", image)
    write_segmentation(contours, tmp_path / "b.dcm", image)
    first, second = (pydicom.dcmread(tmp_path / name) for name in ("a.dcm", "b.dcm"))
    assert first.ROIContourSequence[0] == second.ROIContourSequence[0]


def test_contours_stay_on_the_original_pixels_when_the_image_is_moved_or_rescaled(tmp_path, case):
    image, contours, _ = case
    moved = replace(oblique(GRID, 3), spacing_mm=(0.2, 0.2, 5.0), origin_lps=(50.0, 0.0, 0.0))
    write_segmentation(
        replace(contours, grid=moved), tmp_path / "a.dcm", replace(image, grid=moved)
    )
    assert_same_masks(read_segmentation(tmp_path / "a.dcm", image), contours)


def test_uneven_slices_keep_their_own_planes(tmp_path, case):
    _, contours, paths = case
    paths[2].unlink()
    image = read_image(tmp_path / "series")
    masks = {name: np.delete(mask, 2, axis=0) for name, mask in contours.masks.items()}
    contours = Segmentation(contours.organs, masks, image.grid)
    write_segmentation(contours, tmp_path / "series" / "rs.dcm", image)
    assert_same_masks(read_segmentation(tmp_path / "series" / "rs.dcm"), contours)
    rectum = pydicom.dcmread(tmp_path / "series" / "rs.dcm").ROIContourSequence[2]
    assert [c.ContourData[2] for c in rectum.ContourSequence][:3] == [30, 32.5, 37.5]


def test_a_multi_frame_original_is_referred_to_by_frame(tmp_path):
    image, contours = contoured()
    geometry = {
        "PixelSpacing": [0.5, 0.4],
        "SpacingBetweenSlices": 2.5,
        "ImagePositionPatient": list(GRID.origin_lps),
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
    }
    image = read_image(save(ultrasound(image.pixels, **geometry), tmp_path / "us.dcm"))
    write_segmentation(contours, tmp_path / "rs.dcm", image)
    assert_same_masks(read_segmentation(tmp_path / "rs.dcm"), contours)
    bladder = pydicom.dcmread(tmp_path / "rs.dcm").ROIContourSequence[3].ContourSequence
    assert [c.ContourImageSequence[0].ReferencedFrameNumber for c in bladder] == [7, 8]


@pytest.mark.parametrize(
    ("lacking", "reason"),
    [
        ("PixelSpacing", "--spacing"),
        ("ImagePositionPatient", "slice positions"),
        ("FrameOfReferenceUID", "frame of reference"),
    ],
)
def test_export_says_what_the_original_lacks(tmp_path, lacking, reason):
    write_series(contoured()[0], tmp_path, **{lacking: None})
    with pytest.raises(BapmosError, match=reason):
        check_output(tmp_path / "rs.dcm", read_image(tmp_path))


def test_a_given_spacing_stands_in_for_the_missing_one(tmp_path):
    image, contours = contoured()
    write_series(image, tmp_path, PixelSpacing=None)
    write_segmentation(contours, tmp_path / "rs.dcm", read_image(tmp_path, (0.4, 0.5)))
    assert_same_masks(read_segmentation(tmp_path / "rs.dcm", image), contours)


def test_names_in_any_script_survive_and_impossible_ones_are_refused(tmp_path, case):
    write_segmentation(contoured(names=["前立腺"])[1], tmp_path / "a.dcm", case[0])
    assert list(read_segmentation(tmp_path / "a.dcm", case[0]).masks) == ["前立腺"]
    assert pydicom.dcmread(tmp_path / "a.dcm").PatientName == "Müller^Phantom"
    for name in ("a\\b", "x" * 65):
        with pytest.raises(BapmosError, match="Rename it"):
            write_segmentation(contoured(names=[name])[1], tmp_path / "b.dcm", case[0])


def test_holes_needles_and_points_in_a_planning_systems_file(tmp_path, case):
    read = drawn(
        tmp_path,
        case[0],
        Wall=[square(4.5, 14.5, 2), square(7.5, 10.5, 2), square(4.5, 14.5, 2)],
        Needle=[("OPEN_NONPLANAR", [(0, 0, 30), (1, 0, 45)])],
        Base=[("POINT", [(0, 0, 30)])],
        Centres=[square(5, 14, 3)],
    )
    wall, centres = np.zeros((2, *GRID.shape), bool)
    wall[2, 5:15, 5:15], wall[2, 8:11, 8:11], centres[3, 5:15, 5:15] = True, False, True
    assert_same_masks(read, replace(read, masks={"Wall": wall, "Centres": centres}))
    assert summarise(tmp_path / "rs.dcm").others == ("Needle", "Base")


def test_each_slice_takes_the_nearest_of_finer_planes_and_none_between_coarser(tmp_path, case):
    finer = [square(-0.5, n + 0.5, n / 4) for n in range(9)]
    read = drawn(tmp_path, case[0], Finer=finer, Coarser=[square(-9, 3.5, k) for k in (0, 5)])
    assert read.masks["Finer"].sum(axis=(1, 2)).tolist() == [1, 25, 81, 0, 0, 0, 0, 0]
    assert read.masks["Coarser"].sum(axis=(1, 2)).tolist() == [16, 0, 0, 0, 0, 16, 0, 0]


@pytest.mark.parametrize("field", ["PatientID", "FrameOfReferenceUID", "SeriesInstanceUID", "none"])
def test_contours_of_another_patient_space_or_scan_are_refused(tmp_path, case, exported, field):
    first = pydicom.dcmread(case[2][0])
    same = {
        key: first[key].value for key in ("PatientID", "FrameOfReferenceUID", "SeriesInstanceUID")
    }
    write_series(case[0], tmp_path / "other", **same | ({field: "1.2.3"} if field in same else {}))
    with pytest.raises(BapmosError, match="refers to another"):
        read_segmentation(exported, read_image(tmp_path / "other"))


def test_a_structure_set_needs_an_image_that_it_lies_in(tmp_path, case, exported):
    pixels = case[0].pixels
    for image, reason in (
        (Image(pixels, replace(GRID, origin_lps=(90.0, 0.0, 30.0))), "outside the image"),
        (Image(pixels, replace(GRID, origin_lps=(-8.0, -9.0, 130.0))), "outside the image"),
        (Image(pixels, replace(GRID, spacing_mm=(None, None, None))), "--spacing"),
    ):
        with pytest.raises(BapmosError, match=reason):
            read_segmentation(exported, image)
    shutil.rmtree(tmp_path / "series")
    with pytest.raises(BapmosError, match="without its images"):
        read_segmentation(exported)


def test_a_truncated_structure_set_never_reads_as_fewer_contours(case, exported):
    whole = exported.read_bytes()
    for length in range(0, len(whole) - 40, 211):
        exported.write_bytes(whole[:length])
        with pytest.raises(BapmosError, match=r"truncated|empty"):
            read_segmentation(exported, case[0])


def write_seg(path, files, masks, kind):
    descriptions = [
        highdicom.seg.SegmentDescription(n, name, codes.SCT.Organ, codes.SCT.Organ, "MANUAL")
        for n, name in enumerate(masks, 1)
    ]
    pixels = np.stack(list(masks.values()), axis=-1).astype(np.uint8)
    sources = [pydicom.dcmread(file) for file in files]
    uids = highdicom.UID(), 2, highdicom.UID(), 1
    highdicom.seg.Segmentation(sources, pixels, kind, descriptions, *uids, *"abcd").save_as(path)
    return path


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("origin", [GRID.origin_lps, (0.0, 0.0, 0.0)])
def test_a_dicom_segmentation_is_placed_by_position(tmp_path, kind, origin):
    image, contours = contoured(grid=replace(oblique(GRID, 2), origin_lps=origin))
    names = ["Prostate", "Bladder" if kind == "LABELMAP" else "Urethra"]
    contours = replace(contours, masks={name: contours.masks[name] for name in names})
    path = write_seg(tmp_path / "seg.dcm", write_series(image, tmp_path), contours.masks, kind)
    assert_same_masks(read_segmentation(path, read_image(tmp_path)), contours)
    assert_same_in_space(read_segmentation(path), contours)
    write_series(image, tmp_path / "other")
    with pytest.raises(BapmosError, match="refers to another"):
        read_segmentation(path, read_image(tmp_path / "other"))


def test_a_dicom_segmentation_of_a_still_is_placed_by_reference(tmp_path):
    image, contours = contoured(grid=Grid((40, 36, 1)), names=["A", "B", "C"])
    still = save(ultrasound(image.pixels[0], FrameOfReferenceUID=None), tmp_path / "still.dcm")
    path = write_seg(tmp_path / "seg.dcm", [still], contours.masks, "BINARY")
    assert_same_masks(read_segmentation(path, read_image(still)), contours)
    assert summarise(path).segments == ("A", "B", "C")


def test_a_dicom_segmentation_of_uneven_frames_is_placed_by_reference(tmp_path):
    image, contours = contoured()
    positions = [(0, 0, k**1.5) for k in range(8)]
    frames = save(multi_frame(image.pixels, (0.4, 0.5), positions), tmp_path / "frames.dcm")
    path = write_seg(tmp_path / "seg.dcm", [frames], contours.masks, "BINARY")
    assert_same_masks(read_segmentation(path, read_image(frames)), contours)


def test_contours_across_the_slices_of_a_finer_image_are_resampled(tmp_path):
    grid = Grid((12, 12, 12), (0.5, 0.5, 0.5), (1.0, 1.0, 1.0))
    corners = [(2.25, 3.25), (4.25, 3.25), (4.25, 5.75), (2.25, 5.75)]
    sagittal = [("CLOSED_PLANAR", [(x, y, z) for y, z in corners]) for x in (2, 3, 4)]
    mask = drawn(tmp_path, Image(np.zeros(grid.shape), grid), Box=sagittal).masks["Box"]
    assert mask[5:10, 3:7, 2:7].all()
    assert mask.sum() == 5 * 4 * 6
