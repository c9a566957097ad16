from dataclasses import replace

import numpy as np
import pytest

from bapmos.errors import BapmosError
from bapmos.files.choosing import parse_margin
from bapmos.geometry.grid import Grid
from bapmos.geometry.margins import Margin, add_margin, expand
from support.contoured import GRID, assert_same_in_space, contoured, stored_as


@pytest.mark.parametrize("seed", range(6))
def test_a_margin_is_the_union_of_an_ellipsoid_around_every_voxel(seed):
    rng = np.random.default_rng(seed)
    grid = Grid((16, 14, 7), (0.5, 0.25, 2.0))
    mask = rng.random(grid.shape) < 0.004
    left, right, anterior, posterior, superior, inferior = sizes = rng.integers(
        0, 4, 6
    ) * np.repeat(grid.spacing_mm, 2)
    offsets = (np.argwhere(np.ones(grid.shape))[:, None] - np.argwhere(mask)) * grid.sampling_kji
    reach = np.where(offsets > 0, (superior, posterior, left), (inferior, anterior, right))
    expected = (((offsets / (reach + 1e-9)) ** 2).sum(axis=2) <= 1).any(axis=1)
    assert np.array_equal(expand(mask, grid, Margin(*sizes)).ravel(), expected)


@pytest.mark.parametrize(("size_mm", "slices"), [(2, 0), (3, 1), (7, 1), (8, 2)])
def test_thick_slices_grow_by_the_nearest_whole_number(size_mm, slices):
    grid = Grid((3, 3, 7), (0.2, 0.2, 5.0))
    mask = np.zeros(grid.shape, bool)
    mask[3] = True
    grown = expand(mask, grid, Margin(superior=size_mm))
    assert np.flatnonzero(grown.any(axis=(1, 2))).tolist() == list(range(3, 4 + slices))


@pytest.mark.parametrize("seed", range(6))
def test_directions_are_the_patients_however_the_image_is_stored(seed):
    image, contours = contoured()
    margin = Margin(left=2, anterior=1, superior=2.5)
    stored = stored_as(image, contours, seed)[1]
    assert_same_in_space(*(add_margin(c, "CTV", "Prostate", margin) for c in (stored, contours)))


def test_a_margin_stays_out_of_another_organ_but_keeps_its_own():
    _, contours = contoured()
    arguments = parse_margin("CTV = prostate + 4, avoid=Rectum, avoid=Urethra")
    masks = add_margin(contours, *arguments).masks
    free = expand(masks["Prostate"], GRID, Margin.uniform(4))
    assert (free & masks["Rectum"]).any()
    avoided = masks["Rectum"] | masks["Urethra"]
    assert np.array_equal(masks["CTV"], (free & ~avoided) | masks["Prostate"])


def test_the_frames_of_a_stack_do_not_grow_into_each_other():
    grid = replace(GRID, spacing_mm=(0.4, 0.5, None), stack=True)
    bladder = contoured(grid=grid)[1].masks["Bladder"]
    grown = expand(bladder, grid, Margin.uniform(3))
    assert grown.sum() > bladder.sum()
    assert np.array_equal(grown.any(axis=(1, 2)), bladder.any(axis=(1, 2)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("CTV=Prostate+-1", "out of range"),
        ("CTV=Prostate+nan", "out of range"),
        ("CTV=Prostate+3,5", "decimal point"),
        ("CTV=Prostate+3,back=0", "posterior"),
        ("Prostate+3", "Cannot read"),
        ("rectum=Prostate+3", "already"),
        ("CTV=Liver+3", "Unknown organ"),
    ],
)
def test_a_wrong_margin_is_refused(text, reason):
    with pytest.raises(BapmosError, match=reason):
        add_margin(contoured()[1], *parse_margin(text))


def test_a_margin_needs_a_contour_on_every_slice():
    _, contours = contoured()
    contours.masks["Prostate"][3] = False
    with pytest.raises(BapmosError, match="Contour those slices"):
        add_margin(contours, "CTV", "Prostate", Margin.uniform(3))


def test_a_margin_needs_millimetres():
    _, contours = contoured(grid=replace(GRID, spacing_mm=(0.4, 0.5, None)))
    with pytest.raises(BapmosError, match="--spacing"):
        add_margin(contours, "CTV", "Prostate", Margin.uniform(3))
