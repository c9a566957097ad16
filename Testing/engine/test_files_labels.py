import json
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from bapmos.errors import BapmosError
from bapmos.files.export import check_output, write_segmentation
from bapmos.files.images import read_image, write_image
from bapmos.files.labels import read_contoured, read_segmentation
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ, declare
from support.contoured import (
    GRID,
    assert_same_in_space,
    assert_same_masks,
    contoured,
    oblique,
    stored_as,
)

ENDINGS = [".seg.nrrd", ".nrrd", ".nii", ".nii.gz", ".mha"]
SLICE = Grid((40, 36, 1))


def nameless(path, values, grid=GRID):
    write_image(Image(values.astype(np.uint8), grid), path)
    return path


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("seed", range(8))
def test_any_storage_of_one_anatomy_gives_the_same_contours_in_space(tmp_path, ending, seed):
    image, contours = contoured(grid=oblique(GRID, seed) if seed % 2 else GRID)
    if seed % 2:  # Turned at random, no slice is axial, and a flat map keeps no nesting.
        contours = Segmentation(
            contours.organs[::2], dict(list(contours.masks.items())[::2]), image.grid
        )
    path = tmp_path / f"labels{ending}"
    stored_image, stored = stored_as(image, contours, seed)
    write_segmentation(stored, path, stored_image)
    assert_same_in_space(read_segmentation(path), contours)

    other_image, other = stored_as(image, contours, seed + 100)
    write_image(other_image, tmp_path / "image.nii.gz")
    assert_same_masks(read_segmentation(path, read_image(tmp_path / "image.nii.gz")), other)


@pytest.mark.parametrize("ending", [*ENDINGS, ".png"])
def test_names_values_colours_nesting_and_unknown_spacing_round_trip(tmp_path, ending):
    names = ('Drüse "a": =1\\n', "前立腺 " * 12 + "x", "Empty")
    image, contours = contoured(grid=SLICE, names=names[:2])
    organs = (
        Organ(names[0], 7, color=(0.1, 0.2, 0.3)),
        Organ(names[1], 300, inside=names[0], open_ended=True),
        Organ(names[2], 2),
    )
    contours = Segmentation(organs, {**contours.masks, "Empty": np.zeros(SLICE.shape, bool)}, SLICE)
    write_segmentation(contours, tmp_path / f"a{ending}", image)
    read = read_segmentation(tmp_path / f"a{ending}")
    assert (read.organs, read.grid) == (organs, SLICE)
    assert_same_masks(read, contours)


def test_other_programs_read_a_label_map_in_which_the_child_wins(tmp_path):
    image, contours = contoured()
    write_segmentation(contours, tmp_path / "a.nii.gz", image)
    flat = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nii.gz"))
    assert np.array_equal(flat == 2, contours.masks["Urethra"])
    assert np.array_equal(flat == 1, contours.masks["Prostate"] & ~contours.masks["Urethra"])


def test_a_parent_takes_only_the_enclosed_child_and_keeps_other_holes(tmp_path):
    flat = np.zeros(GRID.shape, np.uint8)
    flat[2, 5:20, 5:20], flat[2, 8, 8], flat[2, 12, 12], flat[2, 5, 10], flat[3, 12, 12] = (
        1,
        0,
        2,
        2,
        2,
    )
    path = nameless(tmp_path / "a.nrrd", flat)
    prostate = read_segmentation(path, organs=declare(["Prostate", "Urethra"])).masks["Prostate"]
    assert np.argwhere(prostate != (flat == 1)).tolist() == [[2, 12, 12]]


def test_undeclared_overlap_needs_layers_and_leaves_no_label_map(tmp_path):
    image, contours = contoured(names=("Prostate", "Lesion"))
    with pytest.raises(BapmosError, match=r"Prostate and Lesion overlap.*\.seg\.nrrd"):
        write_segmentation(contours, tmp_path / "a.nii.gz", image)
    assert not list(tmp_path.iterdir())
    write_segmentation(contours, tmp_path / "a.seg.nrrd", image)
    assert_same_masks(read_segmentation(tmp_path / "a.seg.nrrd"), contours)
    assert "SCT^41216001^Prostate" in sitk.ReadImage(tmp_path / "a.seg.nrrd").GetMetaData(
        "Segment0_Tags"
    )


def test_a_nameless_map_takes_the_callers_names_then_those_of_a_nearby_dataset(tmp_path):
    flat = np.zeros(GRID.shape, np.uint8)
    flat[1], flat[2] = 1, 5
    path = nameless(tmp_path / "labelsTr" / "a.nrrd", flat)
    assert list(read_segmentation(path).masks) == ["Label_1", "Label_5"]
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "Gland": 5}}))
    assert list(read_segmentation(path).masks) == ["Gland", "Label_1"]
    assert list(read_segmentation(path, organs=declare({"A": 1, "B": 5})).masks) == ["A", "B"]


@pytest.mark.parametrize(
    ("paint", "background"),
    [
        ((255,), (0,)),
        ((255, 0, 0), (0, 0, 0)),
        ((255, 255, 255, 255), (0, 0, 0, 0)),
        ((0, 0, 0, 255), (0, 0, 0, 0)),
        ((0, 0, 0, 255), (255, 255, 255, 0)),
        ((1, 1, 1, 255), (0, 0, 0, 255)),
    ],
)
def test_a_painted_png_is_one_mask(tmp_path, paint, background):
    mask = contoured(grid=SLICE)[1].masks["Prostate"]
    picture = np.where(mask[0, ..., None], paint, background).astype(np.uint8).squeeze()
    PIL.Image.fromarray(picture).save(tmp_path / "a.png")
    read = read_segmentation(tmp_path / "a.png", organs=declare(["Tumor"]))
    assert list(read.masks) == ["Tumor"]
    assert np.array_equal(read.masks["Tumor"], mask)


def test_channels_are_masks_that_may_overlap(tmp_path):
    _, contours = contoured(names=("A", "B", "C"))
    channels = np.stack(list(contours.masks.values())).astype(np.uint8) * 255
    sitk.WriteImage(sitk.GetImageFromArray(channels, isVector=False), tmp_path / "a.nii.gz")
    assert_same_masks(read_segmentation(tmp_path / "a.nii.gz", organs=contours.organs), contours)


def test_a_folder_has_a_file_for_each_organ(tmp_path):
    image, contours = contoured()
    write_image(image, tmp_path / "case7.nrrd")
    for name, mask in contours.masks.items():
        nameless(tmp_path / f"case7_mask_{name}.nrrd", mask)
    read = read_segmentation(tmp_path, image)
    assert_same_masks(read, replace(contours, masks=dict(sorted(contours.masks.items()))))


def test_labels_on_a_cropped_or_finer_grid_are_placed_by_position(tmp_path):
    image, contours = contoured()
    rectum = contours.masks["Rectum"]
    corner = tuple((GRID.ijk_to_lps @ (3, 20, 0, 1))[:3])
    crop = nameless(
        tmp_path / "crop.nrrd", rectum[:, 20:, 3:], Grid((37, 16, 8), GRID.spacing_mm, corner)
    )
    fine_grid = Grid((120, 36, 8), (0.4 / 3, 0.5, 2.5), (-8 - 0.4 / 3, -9, 30))
    fine = nameless(tmp_path / "fine.nrrd", rectum.repeat(3, axis=2), fine_grid)
    for path in (crop, fine):
        assert np.array_equal(read_segmentation(path, image).masks["Label_1"], rectum)


def test_a_bare_array_of_the_images_size_lies_on_it_voxel_for_voxel(tmp_path):
    image, contours = stored_as(*contoured(), seed=5)
    path = nameless(tmp_path / "a.nii", contours.masks["Rectum"], Grid(image.grid.size_ijk))
    read = read_segmentation(path, image)
    assert read.grid == image.grid
    assert np.array_equal(read.masks["Label_1"], contours.masks["Rectum"])


@pytest.mark.parametrize(
    ("image_grid", "label_grid"),
    [
        (GRID, replace(GRID, origin_lps=(200.0, 0.0, 0.0))),
        (GRID, Grid((20, 20, 8))),
        (SLICE, Grid((39, 36, 1))),
        (Grid((40, 36, 1), (0.1, 0.1, None)), Grid((30, 30, 1), (0.08, 0.08, None))),
        (Grid((40, 36, 8), (0.5, 0.5, 2)), Grid((40, 36, 7), (0.5, 0.5, 2))),
        (Grid((40, 36, 8), (0.5, 0.5, 2)), Grid((40, 36, 8), (0.3, 0.3, 2))),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, image_grid, label_grid):
    path = nameless(tmp_path / "a.nrrd", np.ones(label_grid.shape), label_grid)
    with pytest.raises(BapmosError, match="Give the image that they were drawn on"):
        read_segmentation(path, contoured(grid=image_grid)[0])


@pytest.mark.parametrize("ending", ENDINGS)
def test_labels_of_another_scan_on_the_same_grid_are_refused(tmp_path, ending):
    image, contours = contoured()
    write_segmentation(contours, tmp_path / f"a{ending}", image)
    with pytest.raises(BapmosError, match="other pixels"):
        read_segmentation(tmp_path / f"a{ending}", contoured(1)[0])


def test_correcting_the_spacing_never_moves_labels_off_their_voxels(tmp_path):
    image, contours = contoured()
    write_image(image, tmp_path / "us.nrrd")
    corrected = read_image(tmp_path / "us.nrrd", (0.45, 0.55, 3))
    write_segmentation(replace(contours, grid=corrected.grid), tmp_path / "a.seg.nrrd", corrected)
    assert_same_masks(read_segmentation(tmp_path / "a.seg.nrrd", image), contours)

    write_segmentation(contours, tmp_path / "b.seg.nrrd", None)
    _, read = read_contoured(tmp_path / "b.seg.nrrd", tmp_path / "us.nrrd", (0.45, 0.55, 3))
    assert read.grid == corrected.grid
    assert_same_masks(read, contours)


def test_an_image_given_as_labels_and_labels_given_as_an_image_are_refused(tmp_path):
    image, contours = contoured()
    write_image(image, tmp_path / "a.nrrd")
    write_segmentation(contours, tmp_path / "a.seg.nrrd", image)
    with pytest.raises(BapmosError, match="looks like an image"):
        read_segmentation(tmp_path / "a.nrrd")
    with pytest.raises(BapmosError, match="holds contours"):
        read_image(tmp_path / "a.seg.nrrd")


@pytest.mark.parametrize(
    ("name", "reason"),
    [("a.stl", "End the name"), ("a.png", "one slice"), ("a.dcm", "original DICOM")],
)
def test_an_output_that_cannot_work_is_refused_beforehand(tmp_path, name, reason):
    with pytest.raises(BapmosError, match=reason):
        check_output(tmp_path / name, contoured()[0])
