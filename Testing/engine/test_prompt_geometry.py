"""Prompts from masks, and slices in SAM's frame."""

import numpy as np
import pytest
from scipy import ndimage

from bapmos.geometry.field import Field, Rect, centres
from bapmos.geometry.grid import Grid
from bapmos.model.frame import Frame
from bapmos.prompts.arms import Arm
from bapmos.prompts.geometry import make_prompt
from bapmos.prompts.ring import Ring
from bapmos.prompts.simulated import correction, imprecise


def blob(rng, shape=(70, 90)):
    noise = ndimage.gaussian_filter(rng.normal(size=shape), 6)
    return noise > np.quantile(noise, rng.uniform(0.7, 0.99))


@pytest.mark.parametrize("seed", range(20))
def test_points_fall_in_the_mask_and_its_ring_and_the_box_is_tight(seed):
    rng = np.random.default_rng(seed)
    mask, ring = blob(rng), Ring(0.108, 3)
    prompt = make_prompt(mask, Arm.BOTH, ring, rng)
    rows, columns = np.nonzero(mask)
    assert prompt.box == Rect(rows.min(), columns.min(), rows.max() + 1, columns.max() + 1)
    side = 2 * max(3, int(0.108 * np.sqrt(mask.sum()))) + 1
    around = ndimage.binary_dilation(mask, np.ones((side, side))) & ~mask
    assert [click.positive for click in prompt.clicks] == [True, False, False, False]
    assert len(set(prompt.clicks)) == 4
    assert all((mask if c.positive else around)[c.row, c.column] for c in prompt.clicks)
    assert make_prompt(mask, Arm.POINT, ring, rng).box is None
    assert make_prompt(mask, Arm.BOX, ring, rng).clicks == ()


@pytest.mark.parametrize("seed", range(20))
def test_jitter_only_grows_the_box_and_stays_in_the_image(seed):
    rng = np.random.default_rng(seed)
    mask = blob(rng)
    box = make_prompt(mask, Arm.BOX, Ring(), rng, jitter=2).box
    assert set((box.edges - Rect.around(mask).edges) * (-1, -1, 1, 1)) <= {0, 1, 2}
    assert box.edges.min() >= 0
    assert (box.edges[2:] <= mask.shape).all()


def test_an_empty_ring_falls_back_to_the_box():
    prompt = make_prompt(np.ones((5, 6), bool), Arm.POINT, Ring(), np.random.default_rng(0))
    assert (prompt.box, prompt.clicks) == (Rect(0, 0, 5, 6), ())


def test_the_ring_widens_with_the_organ_and_its_floor_scales_with_the_image():
    assert Ring().radius(np.ones((200, 200), bool)) == 21
    small = np.zeros((120, 100), bool)
    small[0, 0] = True
    assert (Ring().radius(small), Ring(reference_side=600).radius(small)) == (10, 2)


def test_imprecise_sides_move_within_a_tenth_of_the_extent():
    rng, box = np.random.default_rng(0), Rect(10, 20, 110, 60)
    moves = np.abs([imprecise(box, rng).edges - box.edges for _ in range(500)]).max(0)
    np.testing.assert_allclose(moves, [10, 4, 10, 4], rtol=0.03)


def test_a_simulated_correction_clicks_deep_in_the_worst_error():
    truth, mask = np.zeros((2, 40, 40), bool)
    truth[5:30, 5:30], mask[5:30, 7:39] = True, True
    click = correction(mask, truth)
    assert (click.column, click.positive) == (34, False)
    assert correction(truth, truth) is None


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_comes_back_from_sams_square_where_it_was(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(60, 300, 2).tolist()
    frame = Frame.of(Grid((columns, rows, 1), (*rng.uniform(0.15, 0.3, 2), None)), 448)
    mask = np.hypot(*(np.indices((rows, columns)).T / (rows, columns) - (0.6, 0.7)).T) < 0.22
    field = Field(frame.coverage(mask, 112).astype(np.float32), frame.square)
    back = field.at(*centres(np.s_[0:rows, 0:columns])) > 127
    assert (back ^ mask).sum() < 0.03 * mask.sum()
    np.testing.assert_allclose(ndimage.center_of_mass(back), ndimage.center_of_mass(mask), atol=0.3)


def test_the_frame_keeps_true_proportions():
    assert Frame.of(Grid((100, 200, 1), (0.308, 0.154, None)), 224).content == (224, 224)
    assert Frame.of(Grid((100, 200, 1)), 224).content == (224, 112)


def test_every_numeric_type_gives_the_same_canvas():
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
    frame = Frame.of(Grid((50, 40, 1)), 112)
    for same in (pixels.astype(np.uint16) * 256, pixels.astype(np.int16) - 1000, pixels / 8):
        assert np.abs(frame.canvas(same).astype(int) - frame.canvas(pixels)).max() <= 1
    assert not frame.canvas(np.full((40, 50), np.nan)).any()
