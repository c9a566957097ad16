"""A clinician's day, by mouse and keys. Each check goes on from the one before."""

import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
import qt
import slicer
from qt import Qt

from bapmos.files.export import write_segmentation
from bapmos.files.images import write_image
from bapmos.phantom.scan import make_phantom
from BAPMOSLib.OrganTable import Column
from BAPMOSLib.WorkerProcess import WorkerProcess
from support import clinic_panel as clinic
from support import inside
from support.scene import corners_around, dice, edit_by_hand

FOLDER, MODEL = Path(inside.settings["folder"]), Path(inside.settings["model"])
TRUTH = dict(np.load(FOLDER / "truth.npz"))
(LEFT, TOP, K), (RIGHT, BOTTOM, _K) = corners_around(TRUTH["Prostate"])
ROW = (TOP + BOTTOM) // 2


def ui():
    return clinic.panel().ui


def cell(row, column):
    inside.wait_until(lambda: not clinic.panel()._showTimer.isActive())
    return ui().organTable.item(row, column).text()


def answer_name(name):
    def answer(dialog):
        dialog.findChild(qt.QLineEdit).text = name
        dialog.accept()

    return answer


def check_opening_the_panel_starts_nothing_and_preselects_no_phantom_model():
    slicer.util.addVolumeFromArray(np.zeros((2, 8, 8), np.uint8), name="Other")
    slicer.util.selectModule("BAPMOS")
    inside.wait(0.3)
    assert ui().modelSelector.currentText == "None: stock SAM"
    assert len(inside.processes()) == 1
    assert "Shift+S" in ui().keysLabel.text


def check_a_dicom_folder_opens_with_its_reference():
    clinic.open_folder(FOLDER / "series", MODEL.name)
    assert ui().volumeSelector.currentNode().GetImageData().GetDimensions() == (128, 128, 12)
    assert ui().referenceSelector.currentNode().GetSegmentation().GetNumberOfSegments() == 4
    assert cell(0, Column.PROMPT) in ("Box", "Point", "Both")
    assert len(cell(0, Column.SCORES).split()) == 3


def check_a_dragged_box_becomes_the_segments_voxels():
    clinic.drag((RIGHT, TOP, K), (LEFT, BOTTOM, K))
    clinic.settle()
    assert np.flatnonzero(clinic.mask().any(axis=(1, 2))).tolist() == [K]
    assert dice(clinic.mask()[K], TRUTH["Prostate"][K]) > 0.85
    assert cell(0, Column.REVIEW) == "Edited"
    assert ui().statusLabel.text.startswith(("CPU", "GPU"))
    assert "torch" not in sys.modules


def check_clicks_correct_and_keys_delete_undo_and_redo():
    boxed, inner = clinic.mask(), (LEFT + 12, ROW, K)
    clinic.drag(inner, inner, modifiers=Qt.ControlModifier)
    clinic.settle()
    assert boxed[inner[::-1]]
    assert not clinic.mask()[inner[::-1]]
    inside.hover(*clinic.show(inner))
    inside.press(Qt.Key_Delete)
    clinic.settle()
    assert (clinic.mask() == boxed).all()
    inside.press(Qt.Key_Z, Qt.ControlModifier)
    assert not clinic.mask()[inner[::-1]]
    inside.press(Qt.Key_Y)
    assert (clinic.mask() == boxed).all()


def check_proposed_clicks_are_accepted_flipped_and_skipped_by_key():
    boxed, advisor = clinic.work().case.state, clinic.work().advisor
    inside.click(ui().proposeButton)
    places = [clinic.proposal().ijk]
    assert "J: yes" in clinic.message()
    for key, flipped in ((Qt.Key_J, False), (Qt.Key_L, True)):
        point = advisor.proposal
        inside.press(key)
        places.append(clinic.proposal().ijk)
        assert clinic.mask()[point.ijk[::-1]] == (point.positive != flipped)
    while advisor.proposal and not cell(0, Column.AGENT):
        inside.press(Qt.Key_M)
        inside.wait_until(lambda: not advisor.busy)
    assert cell(0, Column.AGENT) == "No gain"
    assert not ui().organTable.isColumnHidden(Column.AGENT)
    assert len(set(places)) == 3
    for leave in (
        lambda: clinic.show((LEFT, ROW, K + 1)),
        lambda: (inside.press(Qt.Key_W), inside.press(Qt.Key_Q)),
        lambda: inside.press(Qt.Key_Escape),
        lambda: inside.press(Qt.Key_Z),
    ):
        for index in (K + 1, K):  # Leaving the slice forgets what was skipped.
            clinic.show((LEFT, ROW, index))
        inside.press(Qt.Key_P)
        clinic.proposal()
        leave()
        inside.wait(0.1)
        assert not advisor.proposal
        assert not ui().agreeButton.enabled
    inside.press(Qt.Key_Z)
    assert clinic.work().case.state == boxed


def check_refine_is_one_step():
    boxed = clinic.work().case.state
    shifted = np.roll(clinic.mask(), 6, axis=2)
    edit_by_hand(
        clinic.work().case.node, clinic.work().case.volume, boxed.organs[0].segmentId, shifted
    )
    inside.press(Qt.Key_P, Qt.ShiftModifier)
    clinic.settle()
    assert (clinic.mask() != shifted).any(), clinic.message()
    inside.press(Qt.Key_Z)
    assert (clinic.mask() == shifted).all()
    inside.press(Qt.Key_Z)
    assert clinic.work().case.state == boxed


def check_a_sagittal_box_fills_the_next_organ():
    inside.press(Qt.Key_Q)
    clinic.box(TRUTH["Bladder"], "Yellow")
    assert len(clinic.organ("Bladder").mask.slices) > 1
    assert dice(clinic.mask("Bladder"), TRUTH["Bladder"]) > 0.5
    inside.press(Qt.Key_Z)
    assert not clinic.mask("Bladder").any()
    inside.press(Qt.Key_W)


def check_the_other_tools_and_their_keys():
    boxed, inner = clinic.mask(), (RIGHT - 12, ROW, K)
    inside.press(Qt.Key_X)
    clinic.drag(inner, inner)
    clinic.settle()
    assert not clinic.mask()[inner[::-1]]
    inside.press(Qt.Key_C)
    clinic.drag((LEFT - 8, TOP - 8, K + 1), (RIGHT + 8, BOTTOM + 8, K + 1))
    clinic.settle()
    assert len(clinic.organ().mask.slices) > 2
    assert ui().drawButton.checked
    inside.press(Qt.Key_X, Qt.ShiftModifier)
    assert not clinic.mask()[K + 1].any()
    inside.press(Qt.Key_K)
    assert clinic.panel().views.axialIndex() == K
    for _step in range(3):
        inside.press(Qt.Key_Z)
    inside.press(Qt.Key_S, Qt.ShiftModifier)
    inside.press(Qt.Key_Escape)
    clinic.settle()
    assert (clinic.mask() == boxed).all()


def check_suggest_and_segment_volume_outlive_a_killed_worker():
    clinic.show((LEFT, ROW, K + 1))
    inside.press(Qt.Key_S)
    clinic.settle()
    assert clinic.organ().work[K + 1].suggested
    (worker,), children = WorkerProcess._alive, psutil.Process().children(recursive=True)
    children[-1].suspend()  # So that it cannot finish first.
    inside.press(Qt.Key_S, Qt.ShiftModifier)
    try:
        inside.wait_until(lambda: clinic.panel().progressRow.cancelButton.visible)
    finally:
        children[-1].kill()
    clinic.settle()
    assert worker not in WorkerProcess._alive
    assert dice(clinic.mask(), TRUTH["Prostate"]) > 0.7


def check_the_overlay_is_measured_or_predicted_and_a_key_goes_to_the_worst():
    for reference, kind in (("series reference", "MEASURED"), ("None", "PREDICTED")):
        ui().errorSection.collapsed = False
        clinic.pick(ui().referenceSelector, reference)
        clinic.settle(overlay=True)
        assert clinic.panel().views.scale.title.startswith(kind)
        assert ("Prostate: Dice" in ui().scoresLabel.text) == (kind == "MEASURED")
    found = clinic.work().inspector.inspections()
    worst = max(
        (place for _o, each in found for place in each.errors.places), key=lambda p: p.error
    )
    inside.press(Qt.Key_N)
    assert clinic.panel().views.axialIndex() == worst.ijk[2]
    inside.press(Qt.Key_O)
    inside.wait(0.1)
    assert clinic.panel().views.scale is None


def check_a_stroke_of_the_embedded_editor_is_a_key_slice_that_undo_takes_back():
    clinic.click_cell("Prostate", Column.NAME)
    before, others = clinic.mask(), clinic.mask("Urethra")
    ui().editorSection.collapsed = False
    inside.wait(0.1)
    clinic.panel().editor.widget.setActiveEffectByName("Paint")
    inside.wait(0.1)
    clinic.drag((64, ROW, K - 1), (RIGHT + 12, ROW, K - 1))
    clinic.settle()
    assert clinic.mask()[K - 1, ROW, RIGHT + 12]
    assert clinic.organ().keys == (K - 1, K)
    assert (clinic.mask("Urethra") == others).all()
    inside.press(Qt.Key_Z)
    assert (clinic.mask() == before).all()
    inside.press(Qt.Key_D)
    assert not clinic.panel().editor.active


def check_the_table_locks_hides_and_renames():
    clinic.click_cell("Prostate", Column.LOCKED)
    clinic.drag((LEFT, TOP, K + 2), (RIGHT, BOTTOM, K + 2))
    clinic.settle()
    assert "locked" in clinic.message()
    clinic.click_cell("Prostate", Column.LOCKED)
    clinic.click_cell("Rectum", Column.VISIBLE)
    assert not clinic.work().case.isVisible(clinic.organ("Rectum"))
    with inside.answering(answer_name("<b>target")):
        clinic.menu_item(ui().organsButton, "Rename")
    assert cell(0, Column.NAME) == "<b>target"
    inside.press(Qt.Key_Z)


def check_a_margin_and_an_export_that_asks_about_unaccepted_organs():
    inside.press(Qt.Key_A)
    ui().marginSection.collapsed = False
    inside.wait(0.05)
    inside.click(ui().marginButton)
    clinic.settle()
    assert (clinic.mask("CTV") >= clinic.mask()).all()
    assert clinic.mask("CTV").sum() > clinic.mask().sum()
    question = clinic.agreeing("Not accepted yet: Urethra, Rectum, Bladder, CTV.")
    with inside.answering(clinic.typing(FOLDER / "draft.seg.nrrd"), question):
        inside.press(Qt.Key_E)
    clinic.settle()
    assert (FOLDER / "draft.seg.nrrd").exists(), clinic.message()
    ui().trainingSection.collapsed = False
    (FOLDER / "training").mkdir()
    for questions in ((), (clinic.agreeing("already has this scan"),)):
        with inside.answering(clinic.typing(FOLDER / "training"), *questions):
            inside.click(ui().trainingButton)
        clinic.settle()
        assert clinic.message().startswith("Added Prostate to the training set")


def check_keys_and_mouse_are_slicers_own_in_other_modules():
    state = clinic.work().case.state
    slicer.util.selectModule("Data")
    inside.press(Qt.Key_A, Qt.ShiftModifier)
    clinic.drag((LEFT, TOP, K + 2), (RIGHT, BOTTOM, K + 2))
    clinic.settle()
    slicer.util.selectModule("BAPMOS")
    assert clinic.work().case.state == state


def check_a_saved_scene_reopens_with_its_prompts_and_review():
    state = clinic.work().case.state
    assert slicer.util.saveScene(str(FOLDER / "case.mrb"))
    inside.wait(0.2)
    clinic.panel().workspace.autosave.flush()
    assert not list(Path(inside.settings["home"]).rglob("Unsaved/*"))
    slicer.mrmlScene.Clear()
    inside.wait(0.1)
    assert clinic.work() is None
    slicer.util.loadScene(str(FOLDER / "case.mrb"))
    clinic.settle()
    assert clinic.work().case.model == MODEL
    for old, new in zip(state.organs, clinic.work().case.state.organs, strict=True):
        assert (new.mask, new.work, new.review) == (old.mask, old.work, old.review)


def check_three_keys_make_four_accepted_and_exported_organs():
    slicer.mrmlScene.Clear()
    clinic.open_folder(FOLDER / "series", MODEL.name)
    inside.press(Qt.Key_S, Qt.ShiftModifier)
    clinic.settle()
    inside.press(Qt.Key_A, Qt.ShiftModifier)
    with inside.answering(clinic.typing(FOLDER / "plan")):
        inside.press(Qt.Key_E)
    clinic.settle()
    assert [cell(row, Column.REVIEW) for row in range(4)] == ["Accepted"] * 4
    assert clinic.message() == f"Exported to {FOLDER / 'plan.dcm'}"
    np.savez(FOLDER / "shown.npz", **{name: clinic.mask(name) for name in TRUTH})


def check_unknown_spacing_is_asked_for():
    volume = slicer.util.addVolumeFromArray(clinic.work().case.image.pixels, name="Bare")
    clinic.pick(ui().volumeSelector, "Bare")
    assert ui().modelSelector.currentText == "None: stock SAM"
    ui().spacingISpin.value, ui().spacingJSpin.value, ui().spacingKSpin.value = 0.2, 0.2, 5
    inside.click(ui().spacingButton)
    inside.wait(0.2)
    assert volume.GetSpacing() == (0.2, 0.2, 5)
    assert not ui().spacingFrame.visible
    slicer.mrmlScene.RemoveNode(volume)
    inside.wait(0.2)
    assert clinic.work() is None


def check_the_demo_loads_once_it_has_been_made():
    folder, (image, truth) = clinic.panel().caseSection.demo.folder, make_phantom(7, (96, 96, 8))
    shutil.copytree(MODEL, folder / "model")
    write_image(image, folder / "phantom.nrrd")
    write_segmentation(truth, folder / "reference.seg.nrrd", image)
    inside.click(ui().demoButton)
    clinic.settle()
    assert ui().modelSelector.currentText == "Demo (phantoms only)"
    assert clinic.message().startswith("Next: Suggest")


def check_sample_data_gives_the_demos_phantom():
    samples = slicer.modules.sampledata.widgetRepresentation()
    slicer.util.findChild(samples, "BAPMOSPhantomPushButton").click()
    assert slicer.util.array("BAPMOSPhantom").shape == (24, 192, 192)
    reference = slicer.util.getNode("BAPMOSPhantom reference")
    assert reference.GetSegmentation().GetNumberOfSegments() == 4


def check_twenty_cases_leave_no_nodes_and_no_memory_behind():
    counts, memory = [], []
    # Large enough that keeping one array of each case would show.
    pixels = np.kron(TRUTH["Prostate"][[K] * 12], np.full((1, 6, 6), 99, np.uint8))
    for _case in range(20):
        slicer.mrmlScene.Clear()
        counts.append(slicer.mrmlScene.GetNumberOfNodes())
        volume = slicer.util.addVolumeFromArray(pixels)
        clinic.panel().caseSection.choose(volume, MODEL)
        clinic.drag((LEFT * 6, TOP * 6, K), (RIGHT * 6, BOTTOM * 6, K))
        clinic.settle()
        assert clinic.organ().mask.count
        memory.append(inside.processes()[0][1])
    assert counts[-1] == counts[2]
    assert min(memory[-5:]) - min(memory[3:8]) < 6 * pixels.nbytes / 2**20, memory
    return memory


def check_the_self_test():
    import BAPMOS

    slicer.mrmlScene.Clear()
    BAPMOS.BAPMOSTest().runTest()
    assert clinic.organ().mask.count
