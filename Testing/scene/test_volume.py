"""Whole volumes, the corrections that they follow, margins, and the boundary overlay."""

import numpy as np
import pytest
from scipy import ndimage
from vtk.util.numpy_support import vtk_to_numpy

from bapmos.errors import BapmosError
from bapmos.geometry.margins import Margin, expand
from bapmos.metrics.surface import compare
from bapmos.worker.messages import Contours
from BAPMOSLib import SliceDrawing, Wording
from BAPMOSLib.CaseState import Growth, Review
from BAPMOSLib.ErrorColors import Scale
from BAPMOSLib.Strokes import Strokes
from BAPMOSLib.Workspace import addReference
from support.scene import corners_around, dice, edit_by_hand, put_under


def test_the_volume_fills_in_as_it_goes_and_is_one_step(clinic):
    clinic.work.filling.segmentVolume()
    counts = set()
    clinic.run_until(lambda: counts.add(clinic.organ().mask.count) or not clinic.work.busy)
    assert len(counts) > 2
    assert dice(clinic.mask(), clinic.truth["Prostate"]) > 0.7
    assert clinic.case.volume_cc(clinic.organ()) == pytest.approx(
        clinic.mask().sum() * np.prod(clinic.case.grid.spacing_mm) / 1000
    )
    clinic.work.undo()
    assert not any(organ.mask.count for organ in clinic.case.state.organs)


def test_after_cancelling_nothing_more_arrives(clinic):
    clinic.work.filling.segmentVolume()
    clinic.run_until(lambda: clinic.organ().mask.count)
    clinic.work.filling.stop()
    stopped = clinic.case.state
    clinic.work.prompting.suggest(5)  # Its answer comes after any that was on its way.
    clinic.settle()
    clinic.work.undo()
    assert clinic.case.state == stopped
    assert not clinic.organ("Bladder").filled


def test_an_edit_by_hand_is_kept_its_neighbours_follow_and_one_undo_takes_back_both(clinic):
    clinic.segment_volume()
    before, others = clinic.mask(), clinic.case.state.organs[1:]
    k, edited = corners_around(before)[0][2], before.copy()
    edited[k] = ndimage.binary_erosion(before[k], iterations=5)
    clinic.paint(edited)
    clinic.settle()
    assert (clinic.mask()[k] == edited[k]).all()
    assert clinic.mask()[k + 1].sum() < before[k + 1].sum()
    assert clinic.case.state.organs[1:] == others
    clinic.segment_volume()
    assert (clinic.mask()[k] == edited[k]).all()
    while clinic.organ().keys:
        clinic.work.undo()
    assert (clinic.mask() == before).all()


def test_not_here_ends_the_organ_and_an_accepted_organ_stays(clinic):
    clinic.segment_volume()
    last = clinic.organ().mask.slices[-1]
    clinic.work.prompting.clearSlice(clinic.organ().segmentId, last - 1)
    clinic.settle()
    assert clinic.organ().mask.slices[-1] < last - 1
    clinic.work.prompting.clearSlice(clinic.organ().segmentId, clinic.organ().mask.slices[0] + 1)
    clinic.work.accept([clinic.organ().segmentId])
    accepted = clinic.mask()
    clinic.segment_volume()
    assert (clinic.mask() == accepted).all()


def test_a_renamed_organ_is_still_the_models_and_an_added_one_takes_prompts(clinic):
    clinic.work.rename(clinic.organ().segmentId, "target")
    clinic.work.addOrgan("Lesion")
    with pytest.raises(BapmosError, match="already a"):
        clinic.work.addOrgan("lesion")
    clinic.drag((40, 58, 5), (64, 76, 5), "Lesion")
    clinic.settle()
    clinic.segment_volume()
    assert dice(clinic.mask("target"), clinic.truth["Prostate"]) > 0.6
    assert clinic.mask("Lesion")[5, 67, 52]


def test_a_margin_follows_its_organ_and_needs_accepting_again(clinic):
    prostate, rectum = clinic.truth["Prostate"], clinic.truth["Rectum"]
    clinic.paint(prostate)
    clinic.paint(rectum, "Rectum")
    margin = Margin(left=4, anterior=2, posterior=9)
    growth = Growth(clinic.organ().segmentId, margin, clinic.organ("Rectum").segmentId)
    clinic.work.margins.add("CTV", growth)
    clinic.settle()
    assert (clinic.mask("CTV") == expand(prostate, clinic.case.grid, margin) & ~rectum).all()
    clinic.work.accept([clinic.organ("CTV").segmentId])
    smaller = prostate & (np.arange(112) < 58)
    clinic.paint(smaller)
    clinic.settle()
    assert (clinic.mask("CTV") == expand(smaller, clinic.case.grid, margin) & ~rectum).all()
    assert clinic.organ("CTV").review is not Review.ACCEPTED
    with pytest.raises(BapmosError, match="from itself"):
        clinic.work.margins.add("CTV", Growth(clinic.organ("CTV").segmentId, margin))


def drawn_colors(clinic, k):
    strokes = Strokes()
    SliceDrawing.drawWork(strokes, clinic.plane(2, k), clinic.work, clinic.organ().segmentId, None)
    return {tuple(color) for color in vtk_to_numpy(strokes.mesh().GetPointData().GetScalars())}


def test_error_is_predicted_until_there_is_a_reference_and_is_never_stale(clinic, phantom):
    inspector, truth = clinic.work.inspector, clinic.truth["Prostate"]
    inspector.showErrors = True
    clinic.segment_volume()
    for organ in clinic.case.state.organs[1:]:
        clinic.case.setVisible(organ, False)
    clinic.settle(inspector=True)
    ((_organ, predicted),) = inspector.inspections()
    k = corners_around(truth)[0][2]
    assert Scale.of(predicted.errors).title.startswith("PREDICTED")
    assert len(drawn_colors(clinic, k)) > 2
    places = [inspector.nextPlace()[1] for _place in range(3)]
    assert tuple(places) == predicted.errors.places[:3]

    clinic.case.reference = addReference(clinic.case.volume, Contours.of(phantom[1]))
    clinic.workspace.tick()
    assert not inspector.inspections()
    shifted = np.roll(truth, 3, axis=2)
    clinic.paint(shifted)
    clinic.work.accept([clinic.organ().segmentId])
    clinic.settle(inspector=True)
    ((organ, measured),) = inspector.inspections()
    score = compare(shifted, truth, clinic.case.grid.sampling_kji)
    assert Scale.of(measured.errors).title == "MEASURED error (mm)"
    assert f"Dice {score.dice:.3f}, MSD {score.msd:.2f} mm" in Wording.scores(clinic.work)
    assert (measured.measurement.missed.dense() == truth & ~shifted).all()
    assert (measured.measurement.added.dense() == shifted & ~truth).all()
    model, bounds, expected = clinic.work.surfaces.models[organ.segmentId], [0] * 6, [0] * 6
    assert model.GetDisplayNode().GetScalarVisibility()
    model.GetRASBounds(bounds)
    ras = (
        clinic.case.ijkToWorld[:3] @ np.c_[np.argwhere(shifted)[:, ::-1], np.ones(shifted.sum())].T
    )
    expected = np.stack([ras.min(axis=1), ras.max(axis=1)], axis=1).ravel()
    assert np.allclose(bounds, expected, atol=max(clinic.case.grid.spacing_mm))

    edit_by_hand(clinic.case.reference, clinic.case.volume, "Segment_1", shifted)
    clinic.workspace.tick()
    assert not inspector.inspections()
    clinic.settle(inspector=True)
    assert inspector.inspections()[0][1].measurement.dice == 1
    put_under(clinic.case.reference, np.eye(4) + 4 * np.eye(4, k=3))
    clinic.settle(inspector=True)
    assert 0.7 < inspector.inspections()[0][1].measurement.dice < 0.95
    clinic.paint(truth)
    assert not drawn_colors(clinic, k)
    assert not model.GetDisplayNode().GetScalarVisibility()
