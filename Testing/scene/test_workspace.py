"""Work stays with its image, and survives whatever happens around it."""

import gc
import os
import shutil
import time
import weakref
from dataclasses import replace

import numpy as np
import pytest
import slicer

from bapmos.geometry.image import Image
from bapmos.worker.messages import Contours
from BAPMOSLib import Models
from BAPMOSLib.Autosave import INTERVAL_SECONDS, Autosave
from BAPMOSLib.Workspace import Workspace, addReference
from support.scene import Clinic, corners_around, dice, put_under
from support.worker import Workers


def test_a_late_answer_never_lands_on_the_next_scan(clinic, phantom):
    first = clinic.case
    clinic.box("Rectum")
    clinic.drag(*corners_around(clinic.truth["Prostate"]))
    clinic.open(Image(phantom[0].pixels[::-1].copy(), phantom[0].grid), phantom[1])
    clinic.box("Bladder")
    assert [bool(organ.mask.count) for organ in clinic.case.state.organs] == [0, 0, 0, 1]
    assert not first.node.GetDisplayNode().GetVisibility()
    clinic.select(first.volume)
    assert [bool(organ.mask.count) for organ in clinic.case.state.organs] == [0, 0, 1, 0]
    assert clinic.case.history.canStep(-1)


def test_changed_pixels_set_the_contours_aside_until_they_are_back(clinic):
    clinic.box()
    contoured, volume = clinic.mask(), clinic.case.volume
    for expected in (np.zeros_like(contoured), contoured):
        pixels = slicer.util.arrayFromVolume(volume)
        pixels[:] = 255 - pixels
        slicer.util.arrayFromVolumeModified(volume)
        clinic.workspace.tick()
        assert (clinic.mask() == expected).all()
    slicer.util.updateVolumeFromArray(volume, np.zeros((3, 8, 8), "u1"))
    clinic.workspace.tick()
    assert clinic.case.grid.size_ijk == (8, 8, 3)
    assert "pixels have changed" in clinic.workspace.message


@pytest.mark.parametrize("ending", ["scene", "volume", "segmentation"])
def test_closing_in_mid_request_leaves_nothing_behind(clinic, scene, phantom, ending):
    clinic.box()
    clinic.work.filling.segmentVolume()
    clinic.drag(*corners_around(clinic.truth["Rectum"]), "Rectum")
    gone = weakref.ref(clinic.case)
    if ending == "scene":
        scene.Clear()
    else:
        scene.RemoveNode(clinic.case.volume if ending == "volume" else clinic.case.node)
    clinic.workspace.tick()
    assert clinic.work is None
    clinic.open(*phantom)
    clinic.box("Bladder")
    assert [bool(organ.mask.count) for organ in clinic.case.state.organs] == [0, 0, 0, 1]
    gc.collect()
    assert gone() is None


def test_the_case_goes_on_when_the_worker_is_killed_in_mid_request(clinic):
    clinic.work.filling.segmentVolume()
    clinic.run_until(lambda: clinic.organ().mask.count)
    started = len(clinic.workers.children)
    clinic.workers.children[-1].process.kill()
    clinic.box("Rectum")
    assert len(clinic.workers.children) == started + 1
    assert clinic.organ("Rectum").keys
    assert clinic.organ("Bladder").filled
    assert dice(clinic.mask(), clinic.truth["Prostate"]) > 0.7
    clinic.run_until(lambda: not clinic.work.encoding)


def test_a_reopened_scene_goes_on_where_it_stopped(clinic, scene, tmp_path):
    (left, top, k), (_right, bottom, _k) = clinic.box()
    clinic.settle(inspector=True)
    boxed = clinic.mask()
    assert scene.WriteToMRB(str(tmp_path / "case.mrb"))
    scene.Clear()
    assert scene.ReadFromMRB(str(tmp_path / "case.mrb"))
    assert not scene.GetFirstNodeByClass("vtkMRMLModelNode")
    clinic.select(scene.GetFirstNodeByClass("vtkMRMLScalarVolumeNode"))
    assert (clinic.mask() == boxed).all()
    row = (top + bottom) // 2
    clinic.drag((left, row, k), (left + 8, row, k))
    clinic.settle()
    assert not clinic.mask()[k, :, : left + 6].any()
    assert dice(clinic.mask(), boxed) > 0.8


def test_autosave_recovers_a_crash_and_is_cleared_by_saving_or_closing(
    clinic, scene, phantom, tmp_path
):
    unsaved, crashed = tmp_path / "unsaved", tmp_path / "crashed"
    clinic.workspace.select(None, None)
    workers = Workers()
    workspace = Workspace(workers.launch, unsaved)
    clinic = Clinic(workspace, workers, clinic.model)

    def copies(later=0):
        if workspace.work:
            workspace.autosave.tick(clinic.case, time.monotonic() + later * INTERVAL_SECONDS)
        workspace.autosave.flush()
        return list(unsaved.glob("*"))

    clinic.open(*phantom)
    put_under(clinic.case.volume, np.diag([2, 2, 1, 1]))
    clinic.paint(clinic.truth["Prostate"])
    clinic.work.accept([clinic.organ().segmentId])
    copies(later=1)
    clinic.case.reference = addReference(clinic.case.volume, Contours.of(phantom[1]))
    (copy,) = copies(later=2)
    assert not Autosave(unsaved, print).abandoned(), "a second Slicer must leave it alone"
    assert os.name == "nt" or copy.stat().st_mode & 0o077 == 0
    shutil.copytree(copy, crashed)
    state, grid = clinic.case.state, clinic.case.grid
    assert scene.WriteToMRB(str(tmp_path / "case.mrb"))
    assert not copies(later=4)
    clinic.paint(clinic.truth["Rectum"], "Rectum")
    assert copies(later=6)
    scene.Clear()
    assert not copies()

    crashed.rename(unsaved / "crashed")
    ((found, _time),) = workspace.autosave.abandoned()
    workspace.recover(found, clinic.select)
    assert (clinic.case.state, clinic.case.grid) == (state, grid)
    assert (clinic.mask() == clinic.truth["Prostate"]).all()
    reference = {each.name: each.mask.dense() for each in clinic.case.referenceSegments()}
    np.testing.assert_equal(reference, dict(clinic.truth))
    assert copies() == [unsaved / "crashed"]
    workspace.close()
    assert not copies()


def test_a_model_of_other_images_says_so(clinic, phantom):
    clinic.open(Image(phantom[0].pixels, replace(phantom[0].grid, spacing_mm=(9.0, 9.0, 9.0))))
    clinic.run_until(lambda: clinic.work.opened)
    assert clinic.work.opened.unfamiliar


def test_a_phantoms_model_is_never_preselected(clinic):
    path, card = clinic.model
    phantom = path, replace(card, phantom=True)
    site = path.with_name("site"), replace(card, phantom=False)
    assert Models.preselect([phantom], str(path)) == Models.STOCK
    assert Models.preselect([phantom, site], str(path)) == str(site[0])
    assert Models.preselect([phantom, site], Models.STOCK) == Models.STOCK
