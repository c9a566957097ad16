import numpy as np
import pytest

from bapmos.metrics.surface import Score, boundary, compare
from support.brute_force import boundary_points, msd_and_hd95, random_mask


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("seed", range(25))
def test_scores_match_their_definitions(seed, ndim):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 8, ndim - 2), *rng.integers(3, 30, 2))
    sampling = np.exp(rng.uniform(-2, 1.6, ndim))
    first, second = random_mask(rng, shape), random_mask(rng, shape)
    if seed % 2:
        first, second = np.pad(first, (0, 9)), np.pad(second, (6, 3))

    score = compare(first, second, sampling)

    assert np.array_equal(np.argwhere(boundary(first)), boundary_points(first))
    assert score.dice == pytest.approx(2 * (first & second).sum() / (first.sum() + second.sum()))
    expected = msd_and_hd95(boundary_points(first), boundary_points(second), sampling)
    assert (score.msd, score.hd95) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(15))
def test_unlabelled_slices_neither_count_nor_cut(seed):
    rng = np.random.default_rng(seed)
    first, second = (
        np.pad(random_mask(rng, (7, 12, 12)) | np.eye(12, dtype=bool), 2) for _ in range(2)
    )
    labelled = rng.random(11) < 0.5
    labelled[5] = True
    sampling = (2.0, 0.3, 0.5)

    score = compare(first, second, sampling, labelled)

    assert score.dice == compare(first[labelled], second[labelled], sampling).dice
    points = boundary_points(first, labelled), boundary_points(second, labelled)
    assert (score.msd, score.hd95) == pytest.approx(msd_and_hd95(*points, sampling))


def test_empty_masks_have_no_distances():
    empty, some = np.zeros((4, 4), bool), np.eye(4, dtype=bool)
    assert compare(empty, empty, (1, 1)) == Score(1, None, None)
    assert not compare(empty, empty, (1, 1)).missed
    assert compare(empty, some, (1, 1)).missed
    assert compare(some, empty, (1, 1)).missed


@pytest.mark.parametrize("shape", [(9, 9), (1, 9, 9), (9, 9, 9)])
def test_a_mask_that_fills_the_image_is_bounded_by_its_border(shape):
    full, centre = np.ones(shape, bool), np.zeros(shape, bool)
    centre[tuple(size // 2 for size in shape)] = True
    sampling = np.ones(len(shape))
    assert compare(full, full, sampling) == Score(1, 0, 0)
    assert 4 < compare(full, centre, sampling).msd < 4 * np.sqrt(3)


def test_a_single_pixel_image_can_be_scored():
    assert compare(np.ones((1, 1), bool), np.ones((1, 1), bool), (1, 1)) == Score(1, 0, 0)


def test_masks_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="Cannot compare"):
        compare(np.ones((1, 4), bool), np.ones((4, 4), bool), (1, 1))
