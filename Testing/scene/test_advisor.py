"""Next click and Refine, through the real worker."""

import gc
import weakref

import numpy as np
import pytest

from bapmos.errors import BapmosError
from bapmos.worker.messages import Refine
from BAPMOSLib.Corrections import presentPrompts
from BAPMOSLib.SliceDrawing import drawWork
from BAPMOSLib.Strokes import Strokes
from support.scene import corners_around, dice


def look_at_a_box(clinic):
    k = clinic.box()[0][2]
    clinic.work.advisor.look(clinic.organ().segmentId, k)
    return clinic.work.advisor, k


def proposed(clinic):
    clinic.run_until(lambda: not clinic.work.advisor.busy)
    return clinic.work.advisor.proposal


def drawing(clinic, k):
    strokes = Strokes()
    drawWork(strokes, clinic.plane(2, k), clinic.work, clinic.organ().segmentId, None)
    return strokes.checksum()


def test_each_answer_is_an_ordinary_click_and_brings_a_new_proposal(clinic):
    advisor, k = look_at_a_box(clinic)
    boxed, bare = clinic.case.state, drawing(clinic, k)
    advisor.propose()
    skipped = proposed(clinic)
    assert skipped.ijk[2] == k
    assert drawing(clinic, k) != bare
    advisor.skip()
    places = [skipped.ijk]
    assert clinic.case.state == boxed
    for flip in (False, True, False):
        point = proposed(clinic)
        assert point.ijk not in places
        places.append(point.ijk)
        advisor.answer(flip)
        assert advisor.proposal is None
        clinic.settle()
        assert clinic.mask()[point.ijk[::-1]] == (point.positive != flip)
    assert [click.ijk for click in clinic.organ().work[k].prompts[1:]] == places[1:]
    for _click in range(3):
        clinic.work.undo()
    assert clinic.case.state == boxed


def test_a_click_that_agrees_with_the_contour_is_not_proposed_again(clinic):
    advisor, _k = look_at_a_box(clinic)
    boxed = clinic.mask()
    advisor.propose()
    point = proposed(clinic)
    advisor.answer(flip=point.positive != boxed[point.ijk[::-1]])
    assert proposed(clinic).ijk != point.ijk
    assert (clinic.mask() == boxed).all()


@pytest.mark.parametrize("arrived", [True, False])
def test_a_proposal_outlives_no_edit_slice_organ_or_image(clinic, phantom, arrived):
    advisor, k = look_at_a_box(clinic)
    prostate, rectum = clinic.organ().segmentId, clinic.organ("Rectum").segmentId
    for change in (
        lambda: clinic.click((56, 56, k)),
        lambda: clinic.paint(np.roll(clinic.mask(), 1, axis=2)),
        lambda: (clinic.work.undo(), clinic.work.redo()),
        lambda: (advisor.look(prostate, k + 1), advisor.look(prostate, k)),
        lambda: (advisor.look(rectum, k), advisor.look(prostate, k)),
        lambda: clinic.open(*phantom),
    ):
        advisor.propose()
        assert not arrived or proposed(clinic)
        change()
        assert advisor.proposal is None
        clinic.settle()
        assert proposed(clinic) is None
        with pytest.raises(BapmosError, match="No click is proposed"):
            advisor.answer()


def test_a_proposal_stays_while_the_neighbours_follow(clinic):
    advisor, k = look_at_a_box(clinic)
    clinic.drag(*corners_around(clinic.truth["Prostate"], 0), axis_ijk=0)
    clinic.settle()
    clinic.click((56, 56, k))
    advisor.propose()
    point = proposed(clinic)
    assert point
    assert clinic.organ().stale
    clinic.settle()
    assert advisor.proposal is point


def test_the_agent_says_when_there_is_no_more_to_gain_on_this_contour(clinic):
    advisor, k = look_at_a_box(clinic)
    assert not advisor.seesNoGain(clinic.organ())
    advisor.propose()
    while proposed(clinic) and not advisor.seesNoGain(clinic.organ()):
        advisor.skip()
    assert [advisor.seesNoGain(organ) for organ in clinic.case.state.organs] == [1, 0, 0, 0]
    for index in (k + 1, k):
        advisor.look(clinic.organ().segmentId, index)
        assert advisor.seesNoGain(clinic.organ()) == (index == k)
    clinic.paint(np.roll(clinic.mask(), 3, axis=2))
    assert not advisor.seesNoGain(clinic.organ())


def test_refine_keeps_the_engines_contour_and_is_one_step(clinic):
    advisor, k = look_at_a_box(clinic)
    clinic.paint(np.roll(clinic.mask(), 5, axis=2))
    shifted, before, answers = clinic.mask(), clinic.case.state, []
    request = Refine("Prostate", k, presentPrompts(clinic.organ(), k))
    clinic.workspace.client.send(request, answers.append)
    advisor.refine()
    clinic.settle()
    (expected,) = answers
    assert (clinic.mask()[k] == expected.contour.mask).all()
    assert clinic.organ().work[k].prompts == expected.points != ()
    truth = clinic.truth["Prostate"][k]
    assert dice(clinic.mask()[k], truth) > dice(shifted[k], truth)
    assert proposed(clinic) is None
    clinic.work.undo()
    assert clinic.case.state == before
    advisor.refine()
    clinic.work.undo()
    clinic.settle()
    assert clinic.case.state == before


def test_the_agent_needs_a_contour_that_it_may_change(clinic):
    advisor, k = look_at_a_box(clinic)
    clinic.work.lock(clinic.organ().segmentId, True)
    for name, index, cause in (
        ("Prostate", k, "locked"),
        ("Rectum", k, "no contour"),
        ("Rectum", None, "axial"),
    ):
        advisor.look(clinic.organ(name).segmentId, index)
        for action in (advisor.propose, advisor.refine):
            with pytest.raises(BapmosError, match=cause):
                action()


def test_a_closed_case_is_freed_without_a_collection(clinic, scene):
    advisor = weakref.ref(look_at_a_box(clinic)[0])
    advisor().propose()
    gc.disable()
    try:
        scene.Clear()
        assert advisor() is None
    finally:
        gc.enable()
