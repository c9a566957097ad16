import json
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from bapmos.errors import BapmosError
from bapmos.files.images import find_images, fingerprint, read_image
from bapmos.files.placing import same_voxels
from support.contoured import GRID, contoured, oblique, stored_as
from support.dicom import identity, multi_frame, region, save, ultrasound, write_series

IMAGE = contoured()[0]
FRAME = IMAGE.pixels[0]


def read_one(tmp_path, pixels=FRAME, **attributes):
    return read_image(save(ultrasound(pixels, **attributes), tmp_path / "a.dcm"))


@pytest.mark.parametrize("seed", range(6))
def test_a_series_is_one_volume_ordered_by_position(tmp_path, seed):
    image, _ = stored_as(*contoured(grid=oblique(GRID, seed)), seed)
    paths = write_series(image, tmp_path / "series")
    read = read_image(tmp_path)
    assert same_voxels(read.grid, image.grid)
    assert fingerprint(read) == fingerprint(image)
    assert read.grid.spacing_mm == pytest.approx(image.grid.spacing_mm, abs=1e-5)
    assert read_image(paths[3]).digest == read.digest
    assert json.loads(json.dumps(read.source)) == read.source
    assert "PHANTOM1" not in repr(read)


def test_files_without_an_ending_or_preamble_and_copies_of_a_slice_are_read(tmp_path):
    paths = write_series(IMAGE, tmp_path)
    shutil.copy(paths[2], tmp_path / "copy.dcm")
    for path in paths:
        dataset = pydicom.dcmread(path)
        dataset.preamble = None
        del dataset.file_meta
        dataset.save_as(path.with_suffix(""), implicit_vr=True)
        path.unlink()
    (tmp_path / "notes.txt").write_text("exported on Monday")
    assert read_image(tmp_path).digest == IMAGE.digest


def test_a_missing_slice_makes_the_slice_spacing_unknown(tmp_path):
    write_series(IMAGE, tmp_path)[3].unlink()
    read = read_image(tmp_path)
    assert read.grid.spacing_mm == (0.4, 0.5, None)
    assert "missing" in read.source["remarks"][0]


def test_frames_without_distinct_positions_are_a_stack_in_the_order_taken(tmp_path):
    shared = identity()
    for k, frame in enumerate(IMAGE.pixels):
        save(ultrasound(frame, **shared, InstanceNumber=k + 5), tmp_path / f"{9 - k}.dcm")
    read = read_image(tmp_path)
    assert read.grid.stack
    assert read.digest == IMAGE.digest
    assert read_image(tmp_path / "9.dcm").grid.size_ijk == (40, 36, 1)
    assert list(find_images(tmp_path).values()) == [tmp_path]


@pytest.mark.parametrize(
    ("attributes", "step"),
    [
        ({}, None),
        ({"FrameTime": 33, "SpacingBetweenSlices": 1}, None),
        ({"SpacingBetweenSlices": 2.5}, 2.5),
        ({"SliceLocationVector": list(range(0, 16, 2))}, 2),
    ],
)
def test_a_multi_frame_file_is_a_volume_only_if_it_says_so(tmp_path, attributes, step):
    read = read_one(tmp_path, IMAGE.pixels, **attributes)
    assert (read.grid.spacing_mm[2], read.grid.stack) == (step, step is None)
    assert read.digest == IMAGE.digest


def test_an_enhanced_multi_frame_file_keeps_its_stored_order(tmp_path):
    positions = [(-8, -9, 47.5 - 2.5 * k) for k in range(8)]
    dataset = multi_frame(IMAGE.pixels[::-1], (0.4, 0.5), positions)
    read = read_image(save(dataset, tmp_path / "a.dcm"))
    assert np.array_equal(read.pixels, IMAGE.pixels[::-1])
    assert same_voxels(read.grid, GRID)
    assert fingerprint(read) == fingerprint(IMAGE)


@pytest.mark.parametrize(
    ("regions", "pixel_spacing", "expected"),
    [
        ([region(40, 36, (0.02, 0.03))], None, (0.2, 0.3)),
        ([region(41, 37, (0.02, -0.03))], None, (0.2, 0.3)),
        ([region(40, 9, (0.5, 1), 4, 4), region(40, 27, (0.02, 0.03))], None, (0.2, 0.3)),
        ([region(40, 36, (0.02, 0.03))], [0.3, 0.2], (0.2, 0.3)),
        ([region(80, 72, (0.02, 0.03))], None, (None, None)),
        ([region(20, 36, (0.02, 0.02)), region(40, 36, (0.04, 0.04))], None, (None, None)),
        ([region(40, 36, (0.02, 0.03))], [0.6, 0.4], (None, None)),
        ([region(40, 36, (0.0, 0.0))], None, (None, None)),
        (None, [1, 1], (None, None)),
        (None, None, (None, None)),
    ],
)
def test_pixel_spacing_is_known_only_when_the_header_agrees_with_itself(
    tmp_path, regions, pixel_spacing, expected
):
    read = read_one(tmp_path, SequenceOfUltrasoundRegions=regions, PixelSpacing=pixel_spacing)
    assert read.grid.spacing_mm[:2] == pytest.approx(expected)


def test_colour_palette_inverted_and_rescaled_pixels_become_brightness(tmp_path):
    rgb = np.stack([FRAME] * 3, axis=-1)
    assert np.array_equal(read_one(tmp_path, rgb, photometric="RGB").pixels[0], FRAME)
    assert np.array_equal(read_one(tmp_path, ~FRAME, photometric="MONOCHROME1").pixels[0], FRAME)
    rescaled = read_one(tmp_path, RescaleSlope=2, RescaleIntercept=-100)
    assert np.array_equal(rescaled.pixels[0], 2.0 * FRAME - 100)
    dataset = ultrasound(~FRAME, "PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        table = np.arange(255, -1, -1, dtype="<u2") * 257
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table.tobytes())
    assert np.array_equal(read_image(save(dataset, tmp_path / "p.dcm")).pixels[0] // 257, FRAME)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless])
def test_compressed_frames_are_decoded(tmp_path, syntax):
    dataset = ultrasound(IMAGE.pixels // 16)
    dataset.compress(syntax)
    assert np.array_equal(read_image(save(dataset, tmp_path / "a.dcm")).pixels, IMAGE.pixels // 16)


@pytest.mark.parametrize(
    ("compressor", "syntax"), [("JPEG", uid.JPEGLosslessSV1), ("JPEG2000", uid.JPEG2000Lossless)]
)
def test_lossless_jpeg_is_decoded(tmp_path, compressor, syntax):
    path = tmp_path / "a.dcm"
    sitk.WriteImage(sitk.GetImageFromArray(FRAME), path, True, compressor=compressor)
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == syntax
    assert np.array_equal(read_image(path).pixels[0], FRAME)


def test_video_compression_is_named_in_the_refusal(tmp_path):
    dataset = ultrasound(IMAGE.pixels)
    dataset.compress(uid.RLELossless)
    dataset.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    with pytest.raises(BapmosError, match=r"MPEG-4.*uncompressed"):
        read_image(save(dataset, tmp_path / "a.dcm"))


@pytest.mark.filterwarnings("error")
def test_a_series_is_refused_wherever_its_last_file_is_cut(tmp_path, capfd):
    last = write_series(replace(IMAGE, grid=replace(GRID, size_ijk=(40, 36, 3))), tmp_path)[-1]
    whole = last.read_bytes()
    for length in [*range(0, 1200, 7), len(whole) - 2]:
        last.write_bytes(whole[:length])
        with pytest.raises(BapmosError, match=f"{last.name} is truncated"):
            read_image(tmp_path)
    assert capfd.readouterr() == ("", "")


def test_an_oversized_header_is_refused_before_its_pixels(tmp_path):
    with pytest.raises(BapmosError, match="too large"):
        read_one(tmp_path, Rows=4000, Columns=4000, NumberOfFrames=2_000_000)


def test_a_folder_of_two_series_needs_a_choice(tmp_path):
    write_series(IMAGE, tmp_path, prefix="a")
    second = write_series(contoured(1)[0], tmp_path, prefix="b")
    with pytest.raises(BapmosError, match="2 DICOM images"):
        read_image(tmp_path)
    assert read_image(second[0]).digest == contoured(1)[0].digest
