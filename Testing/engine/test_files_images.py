import gzip
import struct
import subprocess
import sys
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from bapmos.errors import BapmosError, explain
from bapmos.files.export import write_segmentation
from bapmos.files.images import find_images, fingerprint, is_one_image, read_image, write_image
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image
from support.contoured import GRID, contoured, oblique, stored_as
from support.dicom import write_series

VOLUME_ENDINGS = [".nrrd", ".nii", ".nii.gz", ".mha"]


def foreign(path, array, spacing=None, vector=False):
    image = sitk.GetImageFromArray(array, isVector=vector)
    if spacing:
        image.SetSpacing(spacing)
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("ending", VOLUME_ENDINGS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.float32])
def test_pixels_and_oblique_geometry_round_trip(tmp_path, ending, dtype):
    image, _ = stored_as(*contoured(grid=oblique(GRID, 1)), seed=np.dtype(dtype).num)
    image = replace(image, pixels=(image.pixels * 97.5 % np.iinfo(np.int16).max).astype(dtype))
    write_image(image, tmp_path / f"Größe{ending}")
    read = read_image(tmp_path / f"Größe{ending}")
    assert read.digest == image.digest
    assert read.grid.spacing_mm == image.grid.spacing_mm
    assert np.allclose(read.grid.ijk_to_lps, image.grid.ijk_to_lps, atol=1e-4)


@pytest.mark.parametrize("ending", [*VOLUME_ENDINGS, ".png"])
@pytest.mark.parametrize(
    "grid",
    [
        Grid((5, 4, 3)),
        Grid((5, 4, 3), (1.0, 1.0, 1.0)),
        Grid((5, 4, 3), (0.2, 0.2, None)),
        Grid((5, 4, 3), (None, None, 5.0)),
        Grid((5, 4, 3), (0.3, 0.3, None), stack=True),
        Grid((5, 4, 1)),
        Grid((5, 4, 1), (1.0, 1.0, None)),
        Grid((5, 4, 1), (0.3, 0.1, None), (1.0, 2.0, 3.0)),
        Grid((5, 4, 1), (0.3, 0.1, 2.0)),
    ],
)
def test_what_is_known_and_unknown_survives_a_round_trip(tmp_path, grid, ending):
    image = Image(np.arange(np.prod(grid.shape), dtype=np.uint16).reshape(grid.shape) * 999, grid)
    path = tmp_path / f"a{ending}"
    if ending == ".png" and grid.shape[0] > 1:
        with pytest.raises(BapmosError, match="one slice"):
            write_image(image, path)
        return
    write_image(image, path)
    assert read_image(path).grid == grid
    assert read_image(path).digest == image.digest


@pytest.mark.parametrize("ending", VOLUME_ENDINGS)
def test_a_default_of_one_millimetre_is_unknown_but_one_among_real_values_is_not(tmp_path, ending):
    array = np.ones((3, 4, 5), np.uint8)
    assert read_image(foreign(tmp_path / f"a{ending}", array)).grid.spacing_mm == (None,) * 3
    real = foreign(tmp_path / f"b{ending}", array, (0.2, 0.2, 1))
    assert read_image(real).grid.spacing_mm == (0.2, 0.2, 1)


def test_nifti_spacings_that_disagree_are_unknown_until_the_user_gives_one(tmp_path):
    path = foreign(tmp_path / "a.nii", np.ones((3, 4, 5), np.uint8), (0.8, 0.8, 0.8))
    data = bytearray(path.read_bytes())
    struct.pack_into("12f", data, 280, *np.eye(4)[:3].ravel())
    path.write_bytes(data)
    assert read_image(path).grid.spacing_mm == (None,) * 3
    assert read_image(path, (0.5, 0.6, 2)).grid.spacing_mm == (0.5, 0.6, 2)
    for wrong in [(1,), (1, 0, 1), (1, -1, 1), (1, float("nan"), 1)]:
        with pytest.raises(BapmosError, match="positive millimetres"):
            read_image(path, wrong)


def test_nrrd_in_other_units_and_a_legacy_encoding_is_converted(tmp_path):
    header = (
        "NRRD0004\ntype: uint8\ndimension: 2\nsizes: 2 2\nspace dimension: 2\nencoding: raw\n"
        'space directions: (0.02,0) (0,0.03)\nspace origin: (1,2)\nspace units: "cm" "cm"\n'
        "Größe:=2\n\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode("latin-1") + bytes(4))
    grid = read_image(tmp_path / "a.nrrd").grid
    assert grid.spacing_mm[:2] == pytest.approx((0.2, 0.3))
    assert grid.origin_lps == (10, 20, 0)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_colour_that_is_really_grey_keeps_its_values(tmp_path, mode):
    grey = contoured()[0].pixels[0]
    PIL.Image.fromarray(grey).convert(mode).save(tmp_path / "a.png", dpi=(300, 300))
    read = read_image(tmp_path / "a.png")
    assert np.array_equal(read.pixels[0], grey)
    assert read.grid.spacing_mm == (None,) * 3


def test_a_colour_volume_becomes_brightness(tmp_path):
    colour = np.zeros((2, 4, 5, 3), np.uint8)
    colour[1, ..., 1] = 200
    read = read_image(foreign(tmp_path / "a.nrrd", colour, vector=True))
    assert read.pixels.shape == (2, 4, 5)
    assert read.pixels[:, 0, 0].tolist() == [0, round(0.587 * 200)]


@pytest.mark.parametrize("frames", [3, 7])
@pytest.mark.parametrize("kind", ["mha", "nrrd", "colour nrrd"])
def test_a_plus_sequence_is_a_stack_of_frames(tmp_path, kind, frames):
    pixels = np.arange(frames * 20, dtype=np.uint8).reshape(frames, 4, 5)
    nrrd = "NRRD0004\ntype: uint8\nencoding: raw\nspace dimension: 2\nSeq_Frame0000_Status:=OK\n"
    header = {
        "mha": f"ObjectType = Image\nNDims = 3\nElementSpacing = 0.3 0.3 1\nDimSize = 5 4 {frames}"
        "\nSeq_Frame0000_Timestamp = 1\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n",
        "nrrd": f"{nrrd}dimension: 3\nsizes: 5 4 {frames}\nkinds: domain domain list\n"
        "space directions: (0.3,0) (0,0.3) none\n\n",
        "colour nrrd": f"{nrrd}dimension: 4\nsizes: 3 5 4 {frames}\n"
        "kinds: vector domain domain list\nspace directions: none (0.3,0) (0,0.3) none\n\n",
    }[kind]
    path = tmp_path / f"sweep.igs.{kind.split()[-1]}"
    path.write_bytes(header.encode() + pixels.repeat(3 if "colour" in kind else 1).tobytes())
    read = read_image(path)
    assert np.array_equal(read.pixels, pixels)
    assert read.grid == Grid((5, 4, frames), (0.3, 0.3, None), stack=True)
    assert read_image(path, (0.3, 0.3, 2)).grid.is_volume


def test_colour_frames_that_an_older_itk_gives_up_on_are_not_called_damaged(tmp_path, monkeypatch):
    def give_up(_reader):  # in the words of SimpleITK 2.5.0
        raise RuntimeError("nrrd has 2 dependent axis (not 1); not currently handled")

    monkeypatch.setattr(sitk.ImageFileReader, "ReadImageInformation", give_up)
    (tmp_path / "sweep.igs.nrrd").write_text("NRRD0004")
    with pytest.raises(BapmosError, match=r"colour frames.*\.igs\.mha"):
        read_image(tmp_path / "sweep.igs.nrrd")


def test_pixels_that_are_not_numbers_become_the_darkest(tmp_path):
    array = np.array([[np.nan, 2], [np.inf, 3]], np.float32)
    assert read_image(foreign(tmp_path / "a.nrrd", array)).pixels.tolist() == [[[2, 2], [2, 3]]]


def test_several_volumes_in_one_file_are_refused(tmp_path):
    with pytest.raises(BapmosError, match="2 volumes"):
        read_image(foreign(tmp_path / "a.nii.gz", np.ones((2, 3, 4, 5), np.uint8)))


@pytest.mark.parametrize("ending", [*VOLUME_ENDINGS, ".png"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.3, 0.9])
def test_a_truncated_file_is_refused_and_nothing_else_is_printed(tmp_path, capfd, ending, kept):
    image, _ = contoured(grid=Grid((90, 80, 1)))
    path = tmp_path / f"a{ending}"
    write_image(image, path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(BapmosError, match=r"truncated|empty"):
        read_image(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("ending", [".nrrd", ".nii.gz", ".mha", ".png"])
def test_corrupted_compressed_pixels_are_refused(tmp_path, capfd, ending):
    path = tmp_path / f"a{ending}"
    write_image(contoured(grid=Grid((90, 80, 1)))[0], path)
    data = path.read_bytes()
    path.write_bytes(data[:3000] + bytes(100) + data[3100:])
    with pytest.raises(BapmosError, match="damaged"):
        read_image(path)
    assert capfd.readouterr() == ("", "")


def test_a_header_without_its_data_file_says_so(tmp_path, capfd):
    path = foreign(tmp_path / "a.mhd", np.ones((3, 4, 5), np.uint8))
    for spoil in (lambda raw: raw.write_bytes(bytes(30)), lambda raw: raw.unlink()):
        spoil(tmp_path / "a.raw")
        with pytest.raises(BapmosError, match="data file"):
            read_image(path)
    assert capfd.readouterr() == ("", "")


def test_a_metaimage_must_name_a_file_for_every_slice(tmp_path):
    def read(data_file):
        header = "ObjectType = Image\nNDims = 3\nDimSize = 5 4 3\nElementType = MET_UCHAR\n"
        (tmp_path / "a.mha").write_text(f"{header}ElementDataFile = {data_file}\n")
        return read_image(tmp_path / "a.mha").pixels[:, 0, 0].tolist()

    for number in (1, 2, 3):
        (tmp_path / f"s{number}.raw").write_bytes(bytes([number] * 20))
    for whole in ("s%d.raw", "s%d.raw 1 3 1", "LIST 2D\ns1.raw\ns2.raw\ns3.raw"):
        assert read(whole) == [1, 2, 3]
    for junk in ("", "junk", "%s%s%s", "s%d.raw 1 3 0", "s%d.raw 1 2 1", "LIST\ns1.raw"):
        with pytest.raises(BapmosError, match="damaged"):
            read(junk)


def test_a_compressed_nifti_is_not_confused_with_its_uncompressed_namesake(tmp_path):
    images = {"a.nii": contoured(1)[0], "a.nii.gz": contoured(2)[0]}
    for name, image in images.items():
        write_image(image, tmp_path / name)
    for name, image in images.items():
        assert read_image(tmp_path / name).digest == image.digest


@pytest.mark.parametrize("name", ["A.NII.GZ", "b.Nii.gz", "C.NRRD", "D.MHA", "plain.nii"])
def test_the_letter_case_of_an_ending_does_not_matter(tmp_path, name):
    write_image(contoured()[0], tmp_path / name)
    assert read_image(tmp_path / name).digest == contoured()[0].digest


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_name_that_is_not_unicode_is_refused_without_a_crash(tmp_path):
    path = foreign(tmp_path / "a.nrrd", np.ones((2, 2))).rename(tmp_path / "\udcfc.nrrd")
    with pytest.raises(BapmosError, match="Rename"):
        read_image(path)


@pytest.mark.parametrize("ending", [*VOLUME_ENDINGS, ".png"])
def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path, ending):
    resource = pytest.importorskip("resource", reason="needs a limit on the size of files")
    image, _ = contoured(grid=Grid((90, 80, 1)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6000, limits[1]))
    try:
        with pytest.raises((BapmosError, OSError)) as refusal:
            write_image(image, tmp_path / f"a{ending}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Free some" in explain(refusal.value)
    assert not list(tmp_path.iterdir())


def test_an_oversized_file_is_refused_from_its_header(tmp_path):
    nifti = bytearray(foreign(tmp_path / "a.nii", np.ones((2, 2, 2), np.uint8)).read_bytes())
    struct.pack_into("3h", nifti, 42, 4000, 4000, 4000)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(nifti))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: double\ndimension: 3\nsizes: 1000 1000 500\nendian: little\n"
        "encoding: gzip\n\n"
    )
    PIL.Image.new("1", (9000, 2)).save(tmp_path / "a.png")
    for name in ("a.nii.gz", "a.nrrd", "a.png"):
        with pytest.raises(BapmosError, match="too large"):
            read_image(tmp_path / name)


def test_the_fingerprint_ignores_storage_but_not_pixels():
    image, contours = contoured()
    stored, _ = stored_as(image, contours, 3)
    assert fingerprint(replace(stored, pixels=stored.pixels.astype(float))) == fingerprint(image)
    assert fingerprint(contoured(1)[0]) != fingerprint(image)


def test_a_folder_lists_each_image_once_and_no_labels(tmp_path):
    image, contours = contoured()
    write_image(image, tmp_path / "a_0000.nii.gz")
    write_image(image, tmp_path / "b" / "scan.nrrd")
    write_segmentation(contours, tmp_path / "a.seg.nrrd", image)
    foreign(tmp_path / "b" / "drawn.nii.gz", contours.masks["Rectum"].astype(np.uint8))
    write_series(image, tmp_path / "c")
    for number in (1, 2):
        write_series(contoured(number)[0], tmp_path / "mixed", f"ID{number}", prefix=f"{number}_")
    (tmp_path / "broken.nrrd").write_text("NRRD")
    (tmp_path / "._a.nii.gz").write_text("resource fork")
    found = find_images(tmp_path)
    assert [name[:9] for name in found] == ["a", "b", "broken", "c", "mixed_ID1", "mixed_ID2"]
    read = [read_image(path).digest for name, path in found.items() if name != "broken"]
    assert read == [contoured(seed)[0].digest for seed in (0, 0, 0, 1, 2)]
    assert [is_one_image(tmp_path / name) for name in ("", "b", "c", "mixed")] == [0, 0, 1, 0]


def test_plain_formats_do_not_load_the_dicom_libraries(tmp_path):
    write_image(contoured()[0], tmp_path / "a.nii.gz")
    code = (
        "import sys, bapmos.datasets.summary as s, bapmos.files.export; s.describe(sys.argv[1]);"
        "print([name for name in ('pydicom', 'highdicom', 'torch') if name in sys.modules])"
    )
    run = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, check=True)
    assert run.stdout.strip() == b"[]"
