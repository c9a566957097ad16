"""Segmenting as a clinician does: the engine is given the image and prompts, and never a label."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import bapmos
from bapmos import Box, Contour, Point
from bapmos.errors import BapmosError
from bapmos.geometry.field import Rect
from bapmos.geometry.orientation import Orientation
from bapmos.metrics.boundary_error import outline_points
from bapmos.prompts.arms import Arm
from bapmos.prompts.simulated import correction


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def box_of(mask, where=np.s_[:], organ="Prostate"):
    """The box around the part `where` of a mask."""
    part = np.zeros_like(mask)
    part[where] = mask[where]
    ijk = np.argwhere(part)[:, ::-1]
    return Box(organ, tuple(ijk.min(0).tolist()), tuple(ijk.max(0).tolist()))


@pytest.fixture(scope="module")
def session(segmenter, unseen):
    return segmenter.open(unseen[0])


@pytest.fixture(scope="module")
def prostate(unseen):
    return unseen[1].masks["Prostate"]


@pytest.fixture(scope="module")
def middle(prostate):
    return [int(centre) for centre in ndimage.center_of_mass(prostate)]


@pytest.fixture(scope="module")
def alone(session):
    return session.segment_volume()


@pytest.fixture(scope="module")
def drawn(session, prostate, middle):
    return session.segment_slices([box_of(prostate, middle[0])])[0]


def test_a_box_from_any_corner_gives_the_organ(session, prostate, middle, drawn):
    assert (drawn.axis_ijk, drawn.index) == (2, middle[0])
    assert dice(drawn.mask, prostate[middle[0]]) > 0.92
    box = box_of(prostate, middle[0])
    (i0, j0, k), (i1, j1, _) = box.first_ijk, box.second_ijk
    (again,) = session.segment_slices([Box("prostate", (i1, j0, k), (i0, j1, k))])
    assert np.array_equal(again.mask, drawn.mask)


def test_a_prompt_wins_where_the_locator_sees_nothing(session, middle):
    (boxed,) = session.segment_slices([Box("Prostate", (8, 20, middle[0]), (30, 44, middle[0]))])
    assert boxed.mask[20:45, 8:31].sum() > 40
    assert boxed.mask[15:50, 3:36].sum() == boxed.mask.sum()
    (clicked,) = session.segment_slices([Point("Bladder", (20, 60, 0))])
    assert clicked.mask[60, 20]
    assert clicked.mask.sum() > 1


def test_a_box_around_half_the_organ_or_drawn_again_is_obeyed(session, prostate, middle):
    k, _, i = middle
    (half,) = session.segment_slices([box_of(prostate, np.s_[k, :, :i])])
    assert half.mask[:, :i].sum() == half.mask.sum() > 0.3 * prostate[k].sum()
    tighter = ndimage.binary_erosion(prostate, np.ones((1, 9, 9)))
    (again,) = session.segment_slices([box_of(prostate, k), box_of(tighter, k)])
    assert again.mask[Rect.around(tighter[k]).window((128, 128))].sum() == again.mask.sum() > 0


def test_with_no_prompt_it_finds_each_organ_in_one_piece(alone, unseen):
    for name, score in bapmos.evaluate(alone, unseen[1]).items():
        assert score.dice > (0.5 if name == "Urethra" else 0.75), name
    assert ndimage.label(alone.masks["Prostate"], np.ones((3, 3, 3)))[1] == 1


def test_organs_overlap_only_by_nesting(session, alone, prostate, middle):
    same = [box_of(prostate, middle[0], name) for name in ("Prostate", "Bladder", "Rectum")]
    for found in (alone, session.gather(session.segment_slices(same))):
        assert sum(found.masks[n].astype(int) for n in ("Prostate", "Bladder", "Rectum")).max() == 1
    assert (alone.masks["Prostate"] & alone.masks["Urethra"]).any()


def test_a_large_organ_does_not_swallow_a_small_one_prompted_inside_it(
    stock_segmenter, unseen, prostate, middle
):
    k, j, i = middle
    session, small = stock_segmenter.open(unseen[0]), Box("Lesion", (i, j, k), (i + 14, j + 12, k))
    (alone,) = session.segment_slices([small])
    both = session.gather(session.segment_slices([box_of(prostate, k), small])).masks
    assert np.array_equal(both["Lesion"][k], alone.mask)
    assert not (both["Lesion"] & both["Prostate"]).any()


def test_suggestions_are_the_policys_arm_on_the_organs_present(
    session, segmenter, prostate, middle
):
    suggestions = {s.contour.organ: s for s in session.suggest(middle[0])}
    assert {"Prostate", "Rectum"} <= set(suggestions)
    assert suggestions["Prostate"].preference == segmenter.card.preferences["Prostate"]
    assert dice(suggestions["Prostate"].contour.mask, prostate[middle[0]]) > 0.85
    assert "Prostate" not in [s.contour.organ for s in session.suggest(15)]


def test_the_arm_changes_the_prompt_and_the_contour(session, segmenter, middle, monkeypatch):
    preferences, masks = segmenter.card.preferences, set()
    for arm, kinds in ((Arm.BOX, {Box}), (Arm.POINT, {Point}), (Arm.BOTH, {Box, Point})):
        monkeypatch.setitem(preferences, "Prostate", replace(preferences["Prostate"], arm=arm))
        (suggestion,) = session.suggest(middle[0], ["Prostate"])
        assert set(map(type, suggestion.prompts)) == kinds
        masks.add(suggestion.contour.mask.tobytes())
    assert len(masks) == 3


@pytest.mark.parametrize("kind", ["3D box", "key slices", "sagittal", "coronal and axial"])
@pytest.mark.parametrize("model", ["segmenter", "stock_segmenter"])
def test_a_few_prompts_give_the_whole_organ(request, unseen, prostate, middle, model, kind):
    k, j, i = middle
    present = np.flatnonzero(prostate.any((1, 2)))
    prompts = {
        "3D box": [box_of(prostate)],
        "key slices": [box_of(prostate, n) for n in (present[0], k, present[-1])],
        "sagittal": [box_of(prostate, np.s_[:, :, i])],
        "coronal and axial": [box_of(prostate, np.s_[:, j]), box_of(prostate, k)],
    }[kind]
    session = request.getfixturevalue(model).open(unseen[0])
    mask = session.segment_volume(prompts, ["Prostate"]).masks["Prostate"]
    assert dice(mask, prostate) > (0.88 if model == "segmenter" else 0.75)
    ends = np.flatnonzero(mask.any((1, 2)))[[0, -1]]
    assert np.abs(ends - present[[0, -1]]).max() <= 1


def test_a_sagittal_box_holds_the_slices_that_it_crosses(session, prostate, middle):
    k, j, i = middle
    mask = session.segment_volume([Box("Prostate", (i, j - 12, k - 1), (i, j + 12, k + 1))])
    plane = mask.masks["Prostate"][:, :, i]
    assert plane[k - 1 : k + 2, j - 12 : j + 13].sum() == plane.sum() > 40


@pytest.mark.parametrize("seed", range(12))
def test_a_click_ends_on_its_side_and_changes_only_what_is_near(session, drawn, seed):
    rng = np.random.default_rng(seed)
    depth = ndimage.distance_transform_edt(drawn.mask) - ndimage.distance_transform_edt(~drawn.mask)
    j, i = rng.choice(np.argwhere(np.abs(depth) < 6)).tolist()
    positive = not drawn.mask[j, i]
    (after,) = session.segment_slices([drawn, Point("Prostate", (i, j, drawn.index), positive)])
    changed = np.argwhere(after.mask ^ drawn.mask)
    assert after.mask[j, i] == positive
    assert (after.mask[tuple(changed.T)] == positive).all()
    assert np.hypot(*(changed - (j, i)).T).max() < 0.5 * Rect.around(drawn.mask).size.max()


def test_every_click_of_many_is_honoured(session, drawn):
    rng = np.random.default_rng(0)
    places = {tuple(rng.integers(20, 108, 2).tolist()): rng.random() < 0.5 for _ in range(12)}
    clicks = [Point("Prostate", (i, j, drawn.index), sign) for (j, i), sign in places.items()]
    (after,) = session.segment_slices([drawn, *clicks])
    assert {place: after.mask[place] for place in places} == places


def test_corrections_converge(session, prostate, drawn):
    truth = prostate[drawn.index]
    contour = replace(drawn, mask=np.roll(drawn.mask, (4, 6), (0, 1)))
    scores = [dice(contour.mask, truth)]
    for _ in range(4):
        click = correction(contour.mask, truth)
        point = Point("Prostate", (click.column, click.row, drawn.index), click.positive)
        (contour,) = session.segment_slices([contour, point])
        scores.append(dice(contour.mask, truth))
    assert scores == sorted(scores)
    assert 1 - scores[-1] < 0.5 * (1 - scores[0])


@pytest.mark.parametrize("shift", [-8, 6])
def test_a_moved_edge_is_followed_and_the_far_side_stays(session, prostate, middle, drawn, shift):
    box = box_of(prostate, middle[0])
    i, j, k = box.second_ijk
    (after,) = session.segment_slices([drawn, box, replace(box, second_ijk=(i + shift, j, k))])
    assert Rect.around(after.mask).right == pytest.approx(i + shift + 1, abs=1)
    assert np.array_equal(after.mask[:, : middle[2] - 5], drawn.mask[:, : middle[2] - 5])


def test_a_corrected_slice_is_kept_exactly_and_its_neighbours_follow(session, alone, middle):
    before, k = alone.masks["Prostate"], middle[0]
    key = before[k] | np.roll(before[k], 9, 1)
    key[2, 2] = True
    after = session.segment_volume([Contour("Prostate", 2, k, key)]).masks["Prostate"]
    assert np.array_equal(after[k], key)
    gained = (after & ~before)[:, :, middle[2] :].sum((1, 2))
    assert min(gained[k - 1], gained[k + 1]) > 0.3 * gained[k]


@pytest.mark.parametrize("organ", ["Prostate", "Bladder"])
def test_accepting_any_slice_leaves_the_volume_nearly_as_it_was(session, alone, organ):
    before = alone.masks[organ]
    for k in np.flatnonzero(before.any((1, 2))).tolist():
        after = session.segment_volume([Contour(organ, 2, k, before[k])], [organ]).masks[organ]
        assert dice(after, before) > 0.95, k


def test_3d_boxes_add_up_and_a_key_slice_beyond_them_takes_nothing_away(session, prostate, middle):
    k = middle[0]
    halves = [box_of(prostate, np.s_[:k]), box_of(prostate, np.s_[k:])]
    stray = np.zeros((128, 128), bool)
    stray[5:12, 5:12] = True
    found = session.segment_volume([*halves, Contour("Prostate", 2, 15, stray)], ["Prostate"])
    assert (found.masks["Prostate"] & prostate).sum() > 0.8 * prostate.sum()


def test_two_sagittal_boxes_give_stock_sam_the_whole_width(
    stock_segmenter, unseen, prostate, middle
):
    boxes = [box_of(prostate, np.s_[:, :, middle[2] + shift]) for shift in (-3, 3)]
    found = stock_segmenter.open(unseen[0]).segment_volume(boxes)
    assert dice(found.masks["Prostate"], prostate) > 0.7


def test_a_moved_box_leaves_other_pieces_alone(session, prostate, middle, drawn):
    two = drawn.mask.copy()
    two[2:8, 60:70] = True
    box = box_of(prostate, middle[0])
    i, j, k = box.first_ijk
    moved = replace(box, first_ijk=(i, j + 4, k))
    (after,) = session.segment_slices([replace(drawn, mask=two), box, moved])
    assert after.mask[2:8, 60:70].all()


def test_an_organ_that_was_never_calibrated_is_only_ranked(session, segmenter, alone, monkeypatch):
    for model in segmenter.card.errors.values():
        monkeypatch.delitem(model.organ_offsets, "Prostate")
    assert session.predict_error("Prostate", alone.masks["Prostate"]).unit == "rank"


def test_an_empty_key_slice_ends_the_organ(session, alone, middle):
    k = middle[0] + 2
    empty = Contour("Prostate", 2, k, np.zeros((128, 128), bool))
    after = session.segment_volume([empty], ["Prostate"]).masks["Prostate"]
    assert not after[k:].any()
    assert dice(after[: k - 2], alone.masks["Prostate"][: k - 2]) > 0.95


def test_a_sagittal_contour_is_kept_exactly(session, prostate, middle):
    plane = np.roll(prostate[:, :, middle[2]], 2, 1)
    after = session.segment_volume([Contour("Prostate", 0, middle[2], plane)], ["Prostate"])
    assert np.array_equal(after.masks["Prostate"][:, :, middle[2]], plane)


@pytest.mark.parametrize("seed", range(6))
def test_any_stored_orientation_gives_the_same_contour(segmenter, session, unseen, prostate, seed):
    rng, image = np.random.default_rng(seed), unseen[0]
    axes, flips = rng.permutation(3).tolist(), (rng.random(3) < 0.5).tolist()
    shuffle = Orientation(image.grid, tuple(axes), tuple(flips))
    other = bapmos.Image(shuffle.to_canonical(image.pixels).copy(), shuffle.grid)
    key = np.zeros_like(prostate)
    key[6] = prostate[6]
    box, click = box_of(prostate, 8), (30, 70, 8)
    given = [box, Point("Prostate", click), Contour("Prostate", 2, 6, key[6])]
    index = shuffle.index_to_canonical((0, 0, 6))[axis := axes.index(2)]
    moved = [
        Box("Prostate", *map(shuffle.index_to_canonical, (box.first_ijk, box.second_ijk))),
        Point("Prostate", shuffle.index_to_canonical(click)),
        Contour("Prostate", axis, index, shuffle.to_canonical(key).take(index, 2 - axis)),
    ]
    expected = session.segment_volume(given, ["Prostate"]).masks["Prostate"]
    shuffled = segmenter.open(other)
    found = shuffled.segment_volume(moved, ["Prostate"]).masks["Prostate"]
    assert np.array_equal(shuffle.to_stored(found), expected)
    by_slice = shuffled.gather(shuffled.segment_slices(moved)).masks["Prostate"]
    assert np.array_equal(shuffle.to_stored(by_slice)[[6, 8]], expected[[6, 8]])


def test_slices_25_times_as_thick_as_a_pixel_work(segmenter):
    image, truth = bapmos.make_phantom(1002, (480, 480, 12))
    assert image.grid.spacing_mm[2] / image.grid.spacing_mm[0] >= 25
    found = segmenter.open(image).segment_volume(organs=["Prostate"])
    assert dice(found.masks["Prostate"], truth.masks["Prostate"]) > 0.8


def test_unknown_spacing_a_stack_and_one_slice_all_work(segmenter, unseen, prostate, middle):
    pixels, k = unseen[0].pixels, middle[0]
    session = segmenter.open(bapmos.Image(pixels, bapmos.Grid((128, 128, 16))))
    found = session.segment_volume(organs=["Prostate"]).masks["Prostate"]
    assert dice(found, prostate) > 0.75
    assert session.predict_error("Prostate", found).unit == "px"
    for count in (1, 2):
        frames = bapmos.Image(pixels[k : k + count], bapmos.Grid((128, 128, count), stack=True))
        box = box_of(prostate[k : k + 1])
        found = segmenter.open(frames).segment_volume([box]).masks["Prostate"]
        assert dice(found[0], prostate[k]) > 0.9


def test_predicted_error_covers_the_outline_and_finds_a_planted_mistake(session, alone, middle):
    k, j, _ = middle
    mask = alone.masks["Prostate"].copy()
    edge = np.flatnonzero(mask[k, j])[-1]
    mask[k, j - 6 : j + 6, edge - 4 : edge + 14] = True
    error = session.predict_error("Prostate", mask)
    assert (error.kind, error.unit) == ("predicted", "mm")
    assert np.array_equal(error.points_ijk, outline_points(mask, alone.grid))
    assert (error.bounds >= error.values).all()
    on_slice = error.points_ijk[:, 2] == k
    planted = on_slice & (error.points_ijk[:, 0] > edge + 7)
    assert np.median(error.values[planted]) > np.quantile(error.values[on_slice & ~planted], 0.8)
    sizes = [place.error for place in error.places]
    assert sizes == sorted(sizes, reverse=True)
    kept = session.predict_error("Prostate", mask, [Contour("Prostate", 2, k, mask[k])])
    assert k not in [place.ijk[2] for place in kept.places]


def test_stock_sam_only_ranks_its_error(stock_segmenter, unseen, prostate):
    error = stock_segmenter.open(unseen[0]).predict_error("Anything", prostate)
    assert (error.unit, error.bounds) == ("rank", None)
    assert error.places


def test_encoding_starts_at_the_visible_slice(segmenter, unseen):
    session = segmenter.open(unseen[0])
    assert session.encode_next(9)
    assert 9 in session.scan.encoded
    while session.encode_next(9):
        pass
    assert session.encoded == (16, 16)


def test_an_image_unlike_the_training_ones_is_noticed(segmenter, session, unseen):
    assert session.unfamiliar is None
    huge = replace(unseen[0].grid, spacing_mm=(3.0, 3.0, 3.0))
    assert "384 mm" in segmenter.open(bapmos.Image(unseen[0].pixels, huge)).unfamiliar


def test_organs_beyond_the_models_need_asking_for(segmenter, session, unseen):
    box = Box("Lesion", (50, 50, 7), (70, 70, 7))
    with pytest.raises(BapmosError, match=r"Unknown organ 'Lesion'.*Prostate"):
        session.segment_slices([box])
    assert segmenter.open(unseen[0], extra_organs=True).segment_slices([box])[0].mask.any()
