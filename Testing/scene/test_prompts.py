"""From the mouse in a slice view to the voxels of a segment, through the real worker."""

from dataclasses import replace

import numpy as np
import pytest
import slicer

from bapmos.errors import BapmosError
from bapmos.geometry.image import Image
from bapmos.geometry.orientation import Orientation
from bapmos.prompts.drawn import Box
from BAPMOSLib.CaseState import Review
from BAPMOSLib.Marks import marksOn
from BAPMOSLib.PromptTool import Tool
from BAPMOSLib.SliceDrawing import caption
from BAPMOSLib.SlicePlane import SlicePlane
from BAPMOSLib.Volumes import addVolume
from support.scene import corners_around, dice, put_under, slice_node, view_xy


def prompts(clinic, name="Prostate"):
    return [prompt for prompt, _suggested in clinic.organ(name).prompts()]


def just_outside(plane, row):
    return int(np.flatnonzero(plane[row]).max()) + 4


def test_a_box_before_the_model_has_loaded_waits_and_then_contours_its_slice(clinic):
    low, high = corners_around(clinic.truth["Prostate"])
    clinic.drag(low, high)
    assert not clinic.work.opened
    assert len(marksOn(clinic.plane(2, low[2]), clinic.case, clinic.work.prompting.waiting)) == 1
    clinic.settle()
    assert np.flatnonzero(clinic.mask().any(axis=(1, 2))).tolist() == [low[2]]
    assert dice(clinic.mask()[low[2]], clinic.truth["Prostate"][low[2]]) > 0.85
    assert caption(clinic.plane(2, low[2]), clinic.case) == "Key slice: Prostate"
    clinic.run_until(lambda: not clinic.work.encoding)
    clinic.work.undo()
    assert not clinic.mask().any()
    assert not prompts(clinic)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_any_corner_storage_and_transform_give_the_same_contour(clinic, phantom, order):
    clinic.box()
    expected, (image, truth) = clinic.mask(), phantom
    grid = replace(
        image.grid,
        size_ijk=tuple(image.grid.size_ijk[axis] for axis in order),
        spacing_mm=tuple(image.grid.spacing_mm[axis] for axis in order),
        direction_lps=tuple((np.eye(3)[:, order] * [-1, 1, -1]).ravel()),
    )
    stored = Orientation.of(grid).to_stored
    volume = addVolume(Image(stored(image.pixels).copy(), grid), "Turned")
    put_under(volume, [[0.96, -0.28, 0, 30], [0.28, 0.96, 0, -8], [0, 0, 1, 5], [0, 0, 0, 1]])
    clinic.select(volume)
    axial = order.index(2)
    low, high = corners_around(stored(truth.masks["Prostate"]), axial)
    clinic.drag(high, low, axis_ijk=axial)
    clinic.settle()
    assert (clinic.mask() == stored(expected)).all()


@pytest.mark.parametrize("position", [-0.4, 0, 4.49, 4.5, 5.5, 11, 11.4])
def test_a_prompt_lands_on_the_slice_whose_labels_the_view_shows(clinic, position):
    volume = clinic.case.volume
    numbers = np.broadcast_to(np.arange(1, 13, dtype="u1")[:, None, None], (12, 112, 112))
    labels = slicer.modules.volumes.logic().CreateAndAddLabelVolume(volume, "Numbers")
    slicer.util.updateVolumeFromArray(labels, numbers.copy())
    node, layer = slice_node(volume, 2, position), slicer.vtkMRMLSliceLayerLogic()
    layer.SetMRMLScene(slicer.mrmlScene)
    layer.IsLabelLayerOn()
    layer.SetSliceNode(node)
    layer.SetVolumeNode(labels)
    layer.GetReslice().Update()
    seen = layer.GetReslice().GetOutput().GetScalarComponentAsDouble(250, 250, 0, 0) - 1
    assert SlicePlane.of(node, clinic.case).index == seen


def test_a_tilted_view_is_not_taken_for_a_slice(clinic):
    node = slice_node(clinic.case.volume, 2, 5)
    put_under(
        clinic.case.volume, [[1, 0, 0, 0], [0, 0.96, -0.28, 0], [0, 0.28, 0.96, 0], [0, 0, 0, 1]]
    )
    clinic.workspace.tick()
    assert SlicePlane.of(node, clinic.case) is None


def test_quick_clicks_all_count_and_each_is_one_step(clinic):
    (left, top, k), (right, bottom, _k) = clinic.box()
    boxed, row = clinic.mask(), (top + bottom) // 2
    added, removed = (just_outside(boxed[k], row), row, k), ((left + right) // 2, top + 4, k)
    clinic.click(added)
    clinic.click(removed, control=True)
    clinic.settle()
    assert clinic.mask()[added[::-1]]
    assert not clinic.mask()[removed[::-1]]
    clinic.work.undo()
    assert clinic.mask()[added[::-1]]
    assert clinic.mask()[removed[::-1]]
    clinic.work.undo()
    assert (clinic.mask() == boxed).all()


def test_points_and_edges_can_be_moved_and_deleted(clinic):
    (left, top, k), (right, bottom, _k) = clinic.box()
    boxed, row = clinic.mask(), (top + bottom) // 2
    clinic.click((left + 6, row, k), tool=Tool.NEGATIVE)
    clinic.settle()
    clinic.drag((left + 6, row, k), (right - 6, row, k))
    clinic.settle()
    assert clinic.mask()[k, row, left + 6]
    assert not clinic.mask()[k, row, right - 6]

    def delete_at(ijk):
        xy = view_xy(slice_node(clinic.case.volume, 2, k), clinic.case.volume, ijk)
        clinic.work.tool.hover(clinic.plane(2, k), xy, clinic.organ())
        clinic.work.tool.deleteGripped()
        clinic.settle()

    delete_at((right - 6, row, k))
    assert (clinic.mask() == boxed).all()
    clinic.drag((right, row, k), (right - 9, row, k))
    clinic.settle()
    assert [(p.first_ijk, p.second_ijk) for p in prompts(clinic)] == [
        ((left, top, k), (right - 9, bottom, k))
    ]
    assert not clinic.mask()[k, :, right - 6 :].any()
    assert (clinic.mask()[k, :, : left + 10] == boxed[k, :, : left + 10]).all()
    delete_at((left, row, k))
    assert not clinic.mask().any()
    assert not clinic.organ().keys


def test_one_organ_never_changes_another_and_a_locked_one_stays(clinic):
    low, high = clinic.box()
    prostate = clinic.mask()
    clinic.drag(np.add(low, [5, 5, 0]), np.add(high, [5, 5, 0]), "Rectum")
    clinic.settle()
    assert (clinic.mask("Rectum") & prostate).any()
    clinic.work.lock(clinic.organ().segmentId, True)
    clinic.click((10, 50, low[2]))
    clinic.segment_volume()
    assert "Prostate is locked" in clinic.workspace.message
    assert (clinic.mask() == prostate).all()


@pytest.mark.parametrize("axis_ijk", [0, 1])
def test_a_sagittal_or_coronal_box_gives_the_whole_organ_in_one_step(clinic, axis_ijk):
    clinic.box(axis_ijk=axis_ijk)
    assert dice(clinic.mask(), clinic.truth["Prostate"]) > 0.75
    clinic.work.undo()
    assert not clinic.mask().any()


def test_a_3d_box_is_drawn_in_one_view_and_deepened_in_another(clinic):
    low, high = corners_around(clinic.truth["Prostate"])
    clinic.drag(low, high, tool=Tool.CUBE)
    clinic.settle()
    (box,) = prompts(clinic)
    middle = np.add(low, high) // 2
    clinic.drag((*middle[:2], box.second_ijk[2] + 0.5), (*middle[:2], low[2] + 1.4), axis_ijk=0)
    clinic.settle()
    (box,) = prompts(clinic)
    slices = np.flatnonzero(clinic.mask().any(axis=(1, 2)))
    assert box.first_ijk[2] <= slices[0] < slices[-1] <= box.second_ijk[2] <= low[2] + 1


def test_suggestions_stay_suggestions_until_touched_or_accepted(clinic):
    k = corners_around(clinic.truth["Prostate"])[0][2]
    clinic.box("Rectum")
    clinic.work.prompting.clearSlice(clinic.organ("Rectum").segmentId, k)
    clinic.work.prompting.suggest(k)
    clinic.settle()
    assert dice(clinic.mask()[k], clinic.truth["Prostate"][k]) > 0.7
    assert clinic.organ().review is Review.SUGGESTED
    assert not clinic.mask("Rectum")[k].any()
    assert all(mark.suggested for mark in marksOn(clinic.plane(2, k), clinic.case))
    assert any(isinstance(prompt, Box) for prompt in prompts(clinic)) == (
        clinic.model[1].preferences["Prostate"].arm.label != "point"
    )
    clinic.work.accept([clinic.organ().segmentId])
    assert (clinic.organ().review, clinic.organ().keys) == (Review.ACCEPTED, (k,))


def test_a_single_image_of_16_bits_works(clinic, phantom):
    image, truth = phantom
    k = corners_around(truth.masks["Prostate"])[0][2]
    grid = replace(image.grid, size_ijk=(112, 112, 1))
    clinic.open(Image(image.pixels[k : k + 1].astype("u2") * 200, grid))
    clinic.truth = {"Prostate": truth.masks["Prostate"][k : k + 1]}
    clinic.box()
    assert dice(clinic.mask(), clinic.truth["Prostate"]) > 0.8
    with pytest.raises(BapmosError, match="not a volume"):
        clinic.drag((5, 5, 0), (50, 50, 0), tool=Tool.CUBE)


def test_prompts_off_the_image_are_refused_and_change_nothing(clinic):
    with pytest.raises(BapmosError, match="outside the image"):
        clinic.click((-5, 40, 5))
    with pytest.raises(BapmosError, match="outside the image"):
        clinic.drag((-8, 10, 5), (-3, 60, 5))
    with pytest.raises(BapmosError, match="outside the image"):
        clinic.click((40, 40, 13))
    clinic.click((40, 40, 5), control=True)
    assert "no contour on this slice" in clinic.workspace.message
    assert not clinic.case.history.canStep(-1)
