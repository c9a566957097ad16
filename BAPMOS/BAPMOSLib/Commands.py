"""What the panel's buttons and keys do to the case on screen."""

from functools import partial
from typing import TYPE_CHECKING

import qt
import slicer
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from bapmos.geometry.margins import Margin
from BAPMOSLib import Dialogs
from BAPMOSLib.Advisor import Advisor
from BAPMOSLib.CaseState import Growth
from BAPMOSLib.Keys import Action
from BAPMOSLib.OrganTable import Column
from BAPMOSLib.PromptTool import Tool
from BAPMOSLib.SlicePlane import toIndex
from BAPMOSLib.Volumes import Node
from BAPMOSLib.Work import Work

if TYPE_CHECKING:
    from BAPMOSLib.Panel import Panel


class Commands:
    def __init__(self, panel: "Panel") -> None:
        self._panel, self._ui, self._views = panel, panel.ui, panel.views
        ui, guarded = panel.ui, panel.guarded
        menu = qt.QMenu(ui.organsButton)
        for text, slot in (
            (_("Add an organ…"), self._addOrgan),
            (_("Rename…"), self._rename),
            (_("Colour…"), self._recolor),
            (_("Clear its contours"), lambda: self._work.clearOrgan(self._segmentId)),
            (_("Remove"), lambda: self._work.removeOrgan(self._segmentId)),
        ):
            menu.addAction(text).connect("triggered()", guarded(slot))
        ui.organsButton.setMenu(menu)
        ui.organTable.connect(
            "customContextMenuRequested(QPoint)", lambda _at: menu.popup(qt.QCursor.pos())
        )
        ui.referenceSelector.connect("nodeActivated(vtkMRMLNode*)", guarded(self._setReference))
        ui.marginButton.connect("clicked()", guarded(self._addMargin))
        ui.trainingButton.connect(
            "clicked()", guarded(lambda: Dialogs.addToTrainingSet(panel.workspace, self._work.case))
        )

    def actions(self) -> list[Action]:
        ui, panel = self._ui, self._panel
        rows = (
            ("D", _("Draw boxes and points"), partial(self._pick, Tool.DRAW), ui.drawButton),
            ("X", _("Exclude by clicking"), partial(self._pick, Tool.NEGATIVE), ui.negativeButton),
            ("C", _("Draw a 3D box"), partial(self._pick, Tool.CUBE), ui.cubeButton),
            ("Del Backspace", _("Delete the prompt under the pointer"), self._deletePrompt, None),
            ("Shift+X", _("The organ is not on this slice"), self._clearSlice, ui.clearSliceButton),
            ("Q", _("Previous organ"), partial(self._stepOrgan, -1), None),
            ("W", _("Next organ"), partial(self._stepOrgan, 1), None),
            ("S", _("Suggest on this slice"), self._suggest, ui.suggestButton),
            ("Shift+S", _("Segment volume"), self._segmentVolume, ui.volumeButton),
            ("P", _("Propose the next click"), lambda: self._advisor.propose(), ui.proposeButton),
            ("J", _("Accept the proposed click"), lambda: self._advisor.answer(), ui.agreeButton),
            ("L", _("Flip its sign"), lambda: self._advisor.answer(flip=True), ui.flipButton),
            ("M", _("Skip it"), lambda: self._advisor.skip(), ui.skipButton),
            ("Shift+P", _("Refine this slice"), lambda: self._advisor.refine(), ui.refineButton),
            ("N", _("Next most doubtful place"), self._nextPlace, ui.nextPlaceButton),
            ("K", _("Next key slice"), self._nextKeySlice, None),
            ("O", _("Show or hide the boundary error"), ui.errorCheckBox.toggle, None),
            ("A", _("Accept or reopen the organ"), self._toggleAccepted, ui.acceptButton),
            ("Shift+A", _("Accept all organs"), self._acceptAll, ui.acceptAllButton),
            ("E", _("Export"), self._export, ui.exportButton),
            ("Z Ctrl+Z", _("Undo"), lambda: self._work.undo(), ui.undoButton),
            ("Y Ctrl+Y", _("Redo"), lambda: self._work.redo(), ui.redoButton),
            ("Esc", _("Cancel, or put the tool down"), self.cancel, None),
        )
        return [Action(tuple(k.split()), text, panel.guarded(f), b) for k, text, f, b in rows]

    def cancel(self) -> None:
        work = self._panel.workspace.work
        if work and work.tool.pressed:
            work.tool.cancel()
        elif work and (work.filling.progress or work.prompting.busy):
            work.advisor.dismiss()
            work.prompting.cancel()
            work.filling.stop()
        elif not (work and work.advisor.dismiss()):
            self._pick(None)

    def onCellClicked(self, segmentId: str, column: Column) -> None:
        case = self._work.case
        if not (organ := case.state.get(segmentId)):
            return
        if column is Column.VISIBLE:
            case.setVisible(organ, not case.isVisible(organ))
        elif column is Column.LOCKED:
            self._work.lock(segmentId, not organ.locked)
        else:
            self._panel.parameters.segmentId = segmentId

    def onCellDoubleClicked(self, segmentId: str, column: Column) -> None:
        if column is Column.NAME:
            self._rename()
        elif column is Column.COLOR:
            self._recolor()
        else:
            self.onCellClicked(segmentId, column)

    @property
    def _work(self) -> Work:
        if not (work := self._panel.workspace.work):
            raise BapmosError(_("No volume is chosen. Choose one, or open a case."))
        return work

    @property
    def _advisor(self) -> Advisor:
        return self._work.advisor

    @property
    def _segmentId(self) -> str:
        return self._views.organ().segmentId

    def _pick(self, tool: Tool | None) -> None:
        self._panel.editor.putDown()
        self._views.tool = tool
        if tool:
            slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()

    def _deletePrompt(self) -> None:
        self._work.tool.deleteGripped()

    def _clearSlice(self) -> None:
        self._work.prompting.clearSlice(self._segmentId, self._views.axialIndex())

    def _stepOrgan(self, by: int) -> None:
        ids = [organ.segmentId for organ in self._work.case.state.organs]
        self._panel.parameters.segmentId = ids[(ids.index(self._segmentId) + by) % len(ids)]

    def _suggest(self) -> None:
        self._work.prompting.suggest(self._views.axialIndex())

    def _segmentVolume(self) -> None:
        self._work.filling.segmentVolume()

    def _nextPlace(self) -> None:
        inspector = self._work.inspector
        self._panel.parameters.showErrors = True
        if not (found := inspector.nextPlace()):
            waiting = _("The boundary error is still being worked out. Try again in a moment.")
            raise BapmosError(waiting if inspector.busy else _("No doubtful place is left to see."))
        organ, place = found
        self._panel.parameters.segmentId = organ.segmentId
        self._views.place = place.ijk
        self._views.jumpTo(place.ijk)

    def _nextKeySlice(self) -> None:
        organ, index = self._views.organ(), self._views.axialIndex()
        if not organ.keys:
            raise BapmosError(_("This organ has no key slice yet. Drawing on a slice makes one."))
        ijk = [(size - 1) / 2 for size in self._work.case.grid.size_ijk]
        ijk[organ.mask.axis_ijk] = next((key for key in organ.keys if key > index), organ.keys[0])
        self._views.jumpTo(toIndex(ijk), axialOnly=True)

    def _toggleAccepted(self) -> None:
        organ = self._views.organ()
        if organ.accepted:
            self._work.reopen(organ.segmentId)
        else:
            self._work.accept([organ.segmentId])

    def _acceptAll(self) -> None:
        self._work.accept([organ.segmentId for organ in self._work.case.state.organs])

    def _export(self) -> None:
        self._work.filling.checkFinished()
        Dialogs.export(self._panel.workspace, self._work)

    def _addOrgan(self) -> None:
        if (name := Dialogs.askName(_("Add an organ"))) is not None:
            self._panel.parameters.segmentId = self._work.addOrgan(name).segmentId

    def _rename(self) -> None:
        organ = self._views.organ()
        if (name := Dialogs.askName(_("Rename the organ"), organ.name)) is not None:
            self._work.rename(organ.segmentId, name)

    def _recolor(self) -> None:
        organ = self._views.organ()
        color = qt.QColorDialog.getColor(qt.QColor.fromRgbF(*organ.color), self._panel.widget)
        if color.isValid():
            self._work.recolor(organ.segmentId, (color.redF(), color.greenF(), color.blueF()))

    def _setReference(self, node: Node) -> None:
        self._work.case.reference = node

    def _addMargin(self) -> None:
        ui = self._ui
        sides = ("left", "right", "anterior", "posterior", "superior", "inferior")
        margin = Margin(**{side: getattr(ui, f"{side}Spin").value for side in sides})
        growth = Growth(self._segmentId, margin, ui.avoidSelector.currentData or None)
        self._work.margins.add(ui.marginNameEdit.text.strip(), growth)
