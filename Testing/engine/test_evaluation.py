import numpy as np
import pytest

from bapmos.errors import BapmosError
from bapmos.geometry.orientation import Orientation
from bapmos.metrics.evaluation import OrganScore, average, evaluate, evaluate_slices
from support.stored import block, segmentation_of, stored_otherwise

PERFECT = OrganScore(1, 0, 0, "mm")


def test_volumes_are_scored_in_3d_with_their_own_spacing():
    scores = evaluate(segmentation_of(Prostate=block(8)), segmentation_of(Prostate=block(5)))
    assert scores == {"Prostate": OrganScore(0, 6, 6, "mm")}


def test_an_unknown_slice_spacing_gives_pixels_in_3d_and_millimetres_by_slice():
    both = segmentation_of((0.5, 0.5, None), Prostate=block(5))
    assert evaluate(both, both)["Prostate"].unit == "px"
    assert evaluate_slices(both, both) == {"Prostate": {5: PERFECT}}


def test_a_missing_organ_is_a_miss_and_an_uncontoured_one_is_not_scored():
    prediction = segmentation_of(PROSTATE=block(5), Bladder=block(9), Needle=block(1))
    reference = segmentation_of(Prostate=block(5), Rectum=block(7), Bladder=block(slice(0)))
    assert evaluate(prediction, reference) == {
        "Prostate": PERFECT,
        "Rectum": OrganScore(0, None, None, "mm", misses=1),
    }


def test_gaps_and_open_ends_are_neither_error_nor_surface():
    prediction = segmentation_of(Prostate=block(slice(3, 18)), Rectum=block(slice(None)))
    reference = segmentation_of(Prostate=block([5, 10, 15]), Rectum=block(slice(8, 12)))
    assert evaluate(prediction, reference) == {"Prostate": PERFECT, "Rectum": PERFECT}


def test_cut_faces_do_not_dilute_the_distance():
    wider = block(slice(None), slice(2, 16), slice(2, 16))
    pair = segmentation_of(Rectum=wider), segmentation_of(Rectum=block([4, 5, 10]))
    by_slice = average(list(evaluate_slices(*pair)["Rectum"].values()))
    assert evaluate(*pair)["Rectum"].msd == pytest.approx(by_slice.msd)


def test_overshoot_past_a_closed_end_counts():
    pair = segmentation_of(Prostate=block(slice(5, 11))), segmentation_of(Prostate=block([5, 6, 7]))
    assert evaluate(*pair)["Prostate"].dice == pytest.approx(2 / 3)
    by_slice = evaluate_slices(*pair)["Prostate"]
    assert average(list(by_slice.values())) == OrganScore(0.5, 0, 0, "mm", misses=3, count=6)


def test_frames_of_a_stack_are_scored_apart():
    prediction = segmentation_of(stack=True, Prostate=block([1, 3]))
    reference = segmentation_of(stack=True, Prostate=block([1, 2]))
    assert evaluate(prediction, reference)["Prostate"] == OrganScore(0.5, 0, 0, "mm", 1, 2)


@pytest.mark.parametrize("seed", range(8))
def test_the_stored_orientation_changes_only_the_slice_numbers(seed):
    pair = (
        segmentation_of(Prostate=block(slice(2, 12), slice(3, 12))),
        segmentation_of(Prostate=block([3, 6, 9])),
    )
    prediction, reference = (stored_otherwise(each, seed) for each in pair)
    assert evaluate(prediction, reference) == evaluate(*pair)
    axis = Orientation.of(reference.grid).axes_ijk[2]
    contoured = np.unique(np.nonzero(reference.masks["Prostate"])[2 - axis])
    assert list(evaluate_slices(prediction, reference)["Prostate"]) == contoured.tolist()


def test_different_sizes_and_mixed_units_are_refused():
    with pytest.raises(BapmosError, match="same image"):
        evaluate(segmentation_of(A=block(1)), segmentation_of(A=block(1)[:5]))
    with pytest.raises(BapmosError, match="known spacing"):
        average([PERFECT, OrganScore(1, 0, 0, "px")])
