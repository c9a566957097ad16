"""The BAPMOS panel, as checks inside Slicer use it: by mouse and keys."""

import numpy as np
import qt
import slicer

from support import inside
from support.scene import corners_around, view_xy, voxels


def panel():
    return slicer.util.getModuleWidget("BAPMOS").panel


def work():
    return panel().workspace.work


def organ(name="Prostate"):
    return next(each for each in work().case.state.organs if each.name == name)


def mask(name="Prostate"):
    return voxels(work().case, organ(name))


def message():
    return panel().ui.messageLabel.text


def settle(overlay=False):
    """Wait until no contour is still to change, and perhaps for the overlay."""

    def settled():
        busy = work() and (work().busy or (overlay and work().inspector.busy))
        return not busy and not panel().workspace.chores

    inside.wait(0.1)
    inside.wait_until(settled, explain=message)
    inside.wait(0.06)


def proposal():
    """Wait until the agent's next click is on screen."""
    inside.wait_until(lambda: not work().advisor.busy)
    assert work().advisor.proposal, message()
    inside.wait_until(lambda: panel().ui.agreeButton.enabled)
    return work().advisor.proposal


def pick(combo, text):
    """Open a combo box's list and click the entry that starts with `text`."""
    combo = combo if combo.inherits("QComboBox") else combo.findChild(qt.QComboBox)
    (row,) = (n for n in range(combo.count) if combo.itemText(n).startswith(text))
    combo.showPopup()
    view = combo.view()
    view.setCurrentIndex(combo.model().index(row, 0, combo.rootModelIndex()))
    qt.QApplication.sendEvent(view, qt.QKeyEvent(qt.QEvent.KeyPress, qt.Qt.Key_Enter, 0))
    inside.wait(0.1)


def click_cell(name, column):
    table = panel().ui.organTable
    row = [each.name for each in work().case.state.organs].index(name)
    centre = table.visualItemRect(table.item(row, column)).center()
    inside.click(table.viewport(), (centre.x(), centre.y()))
    inside.wait(0.02)


def menu_item(button, text):
    (action,) = (each for each in button.menu().actions() if each.text.startswith(text))
    action.trigger()


def typing(path):
    """An answer to a file dialog."""

    def answer(dialog):
        dialog.findChild(qt.QLineEdit, "fileNameEdit").text = str(path)
        dialog.accept()

    return answer


def agreeing(text):
    """An answer to a question that must say `text`."""

    def answer(box):
        assert text in box.text, box.text
        inside.click(box.button(qt.QMessageBox.Ok))

    return answer


def open_folder(folder, model):
    """Open a DICOM folder, and choose the model whose name starts with `model`."""
    with inside.answering(typing(folder)):
        menu_item(panel().ui.openButton, "DICOM folder")
    settle()
    pick(panel().ui.modelSelector, model)


def show(ijk, view="Red"):
    """Scroll `view` to a voxel. Returns the view's widget, and where the voxel is in it."""
    widget, volume = slicer.app.layoutManager().sliceWidget(view), work().case.volume
    node, target = widget.mrmlSliceNode(), widget.sliceView().VTKWidget()
    inside.wait(0.02)
    # A view hears of a new size only some time after the panel has changed its own.
    inside.wait_until(
        lambda: abs(node.GetDimensions()[0] - target.width * target.devicePixelRatioF()) < 1
    )
    node.JumpSliceByOffsetting(*(work().case.ijkToWorld @ [*ijk, 1])[:3])
    x, y = view_xy(node, volume, ijk)
    return target, np.array([x, node.GetDimensions()[1] - 1 - y]) / target.devicePixelRatioF()


def drag(start_ijk, end_ijk, view="Red", modifiers=qt.Qt.NoModifier):
    (widget, start), (_widget, end) = show(start_ijk, view), show(end_ijk, view)
    inside.drag(widget, start, end, modifiers)


def box(truth, view="Red"):
    """Box `truth` on its fullest slice, wait for the contour, and return the corners."""
    corners = corners_around(truth, {"Red": 2, "Green": 1, "Yellow": 0}[view])
    drag(*corners, view)
    settle()
    return corners
