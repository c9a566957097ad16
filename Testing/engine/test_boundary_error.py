import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from bapmos.geometry.grid import Grid
from bapmos.geometry.orientation import Orientation
from bapmos.metrics.boundary_error import (
    measure_error,
    missed_and_added,
    outline_points,
    rank_places,
)
from support.brute_force import boundary_points, random_mask
from support.stored import block, segmentation_of, stored_otherwise


def values_on(error, k):
    return error.values[error.points_ijk[:, 2] == k]


@pytest.mark.parametrize("seed", range(10))
def test_in_2d_error_is_the_signed_distance_between_outlines(seed):
    rng = np.random.default_rng(seed)
    mask, truth = (np.pad(random_mask(rng, (20, 24)), (seed, 0)) for _ in range(2))

    error = measure_error("Lesion", mask[None], segmentation_of(lesion=truth[None]))

    points = boundary_points(mask)
    distances = cdist(points * (0.25, 0.5), boundary_points(truth) * (0.25, 0.5)).min(axis=1)
    assert (error.kind, error.unit) == ("measured", "mm")
    assert np.array_equal(error.points_ijk[:, 1::-1], points)
    assert error.values == pytest.approx(np.where(truth[tuple(points.T)], -distances, distances))


def test_overshoot_is_measured_through_the_slices():
    error = measure_error("A", block(slice(5, 12)), segmentation_of(A=block(slice(5, 10))))
    assert [set(values_on(error, k)) for k in (9, 10, 11)] == [{0}, {2}, {4}]
    assert (error.places[0].ijk[2], error.places[0].error) == (11, 4)


@pytest.mark.parametrize(("thickness_mm", "expected"), [(5.0, -1.5), (0.5, -0.5)])
def test_a_small_contour_on_the_last_slice_is_an_error(thickness_mm, expected):
    reference = segmentation_of((0.5, 0.5, thickness_mm), A=block(slice(5, 10)))
    error = measure_error("A", block(9, slice(7, 11), slice(7, 11)), reference)
    assert set(error.values) == {expected}


def test_unlabelled_slices_have_no_error_and_nothing_added():
    mask, reference = block(slice(None), slice(6, 16)), segmentation_of(Rectum=block([5, 10]))
    missed, added = missed_and_added("Rectum", mask, reference)
    assert set(measure_error("Rectum", mask, reference).points_ijk[:, 2]) == {5, 10}
    assert np.array_equal(missed, block([5, 10], slice(4, 6)))
    assert np.array_equal(added, block([5, 10], slice(14, 16)))


def test_a_frame_is_never_measured_against_its_neighbour():
    truth = block(1, i=slice(2, 5)) | block(2, i=slice(15, 18))
    reference = segmentation_of((1, 1, 1), stack=True, A=truth)
    error = measure_error("A", block([1, 2], i=slice(15, 18)), reference)
    assert (values_on(error, 1).min(), values_on(error, 2).max()) == (11, 0)


@pytest.mark.parametrize(("mask", "truth"), [(slice(0), 3), (3, slice(0)), (slice(0), slice(0))])
def test_an_empty_side_gives_an_empty_map(mask, truth):
    error = measure_error("A", block(mask), segmentation_of(A=block(truth)))
    assert (error.points_ijk.shape, error.values.shape, error.places) == ((0, 3), (0,), ())


@pytest.mark.parametrize("seed", range(8))
def test_any_stored_orientation_gives_the_same_error_at_the_same_anatomy(seed):
    canonical = segmentation_of(A=block(slice(3, 9)), B=block(slice(4, 11), slice(2, 11)))
    stored = stored_otherwise(canonical, seed)

    expected, error = (measure_error("A", each.masks["B"], each) for each in (canonical, stored))

    moved = [Orientation.of(stored.grid).index_to_canonical(ijk) for ijk in error.points_ijk]
    assert np.array_equal(moved, expected.points_ijk)
    assert np.array_equal(error.values, expected.values)
    assert np.array_equal(outline_points(stored.masks["B"], stored.grid), error.points_ijk)
    missed, _ = missed_and_added("A", stored.masks["B"], stored)
    assert np.array_equal(missed, stored.masks["A"] & ~stored.masks["B"])


def test_places_are_the_worst_of_either_sign_and_far_apart():
    i = np.arange(200)
    points = np.stack([i, 0 * i, 0 * i], axis=1)
    values = np.maximum(3 - abs(i - 40) / 4, 0) - np.maximum(5 - abs(i - 150) / 4, 0)
    grid = Grid((200, 1, 1))

    places = rank_places("A", points, values, grid)

    assert [(place.ijk[0], place.error) for place in places] == [(150, -5), (40, 3)]
    assert pdist([place.ijk for place in rank_places("A", points, 1.0 + i, grid)]).min() > 20


def test_slicer_can_import_this_without_the_engines_other_packages():
    code = "import sys, bapmos.metrics.boundary_error; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "skimage", "matplotlib", "SimpleITK", "PIL"} & set(loaded)
