"""Joins the widgets, the views and the parameter node to the workspace."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from bapmos.errors import explain
from bapmos.progress import Progress
from BAPMOSLib import Wording
from BAPMOSLib.CaseSection import CaseSection
from BAPMOSLib.CaseState import CaseState
from BAPMOSLib.Commands import Commands
from BAPMOSLib.HandEditor import HandEditor
from BAPMOSLib.Keys import Keys
from BAPMOSLib.OrganTable import OrganTable
from BAPMOSLib.ParameterNode import BAPMOSParameterNode
from BAPMOSLib.ProgressRow import ProgressRow
from BAPMOSLib.PromptTool import Tool
from BAPMOSLib.SetupWidget import SetupWidget
from BAPMOSLib.Views import Views
from BAPMOSLib.Volumes import Node
from BAPMOSLib.WorkerProcess import WorkerProcess
from BAPMOSLib.Workspace import Workspace

_TICK_MS = 50
_HEAD_START_MS = 40
_PATIENCE_MS = 120
_FILE_SAVED = "fileSaved(qSlicerIO::IOProperties)"


class Panel(VTKObservationMixin):
    """The workspace goes on while another module is shown, so that edits there are kept too."""

    def __init__(self, uiFile: str, parameterNode: Callable[[], Node]) -> None:
        super().__init__()
        self.widget = slicer.util.loadUI(uiFile)
        self.ui = ui = slicer.util.childWidgetVariables(self.widget)
        self._parameterNode = parameterNode
        self.parameters: Any = None
        self._entered = self._applying = False
        self._drawnState: CaseState | None = None
        self._avoidable: list[tuple[str, str]] = []
        data = Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.AppLocalDataLocation))
        self.workspace = Workspace(WorkerProcess, data / "BAPMOS" / "Unsaved")
        self.views = Views(self.workspace)
        self.setup = SetupWidget(onReady=self._onReady)
        self.widget.layout().insertWidget(0, self.setup)
        self.caseSection = CaseSection(self, data / "BAPMOS" / "Demo")
        self.commands = commands = Commands(self)
        self.table = OrganTable(
            ui.organTable,
            *map(self.guarded, (commands.onCellClicked, commands.onCellDoubleClicked)),
        )
        self.editor = HandEditor(ui.editorSection, self._showSoon)
        self.keys = Keys(commands.actions(), ui.keysLabel)
        self.progressRow = ProgressRow(self.guarded(self._cancelProgress))
        ui.progressWidget.layout().addWidget(self.progressRow)
        ui.errorCheckBox.connect(
            "toggled(bool)", lambda on: setattr(self.parameters, "showErrors", on)
        )
        ui.volumeSelector.hideChildNodeTypes = ["vtkMRMLLabelMapVolumeNode"]
        ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        ui.referenceSelector.setMRMLScene(slicer.mrmlScene)

        # However many changes one event brings, they are shown once.
        self._showTimer, self._tickTimer = qt.QTimer(), qt.QTimer()
        self._showTimer.setSingleShot(True)
        self._showTimer.connect("timeout()", self._show)
        self._tickTimer.connect("timeout()", self._tick)
        self._tickTimer.start(_TICK_MS)
        self.workspace.onChanged = self._showSoon
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, lambda *_event: self.editor.release())
        self.addObserver(scene, scene.EndCloseEvent, self._onNewScene)
        self.addObserver(scene, scene.EndImportEvent, self._onNewScene)
        slicer.app.coreIOManager().connect(_FILE_SAVED, self._onFileSaved)
        self._onNewScene()

    def enter(self) -> None:
        self._entered = True
        self.setup.refresh()
        self._onReady()
        self.views.attach()
        self.keys.install()

    def exit(self) -> None:
        self._entered = False
        self.keys.uninstall()
        self.views.detach()
        self.editor.release()

    def close(self) -> None:
        for timer in (self._showTimer, self._tickTimer):
            timer.stop()
        self.workspace.onChanged = lambda: None
        self.removeObservers()
        slicer.app.coreIOManager().disconnect(_FILE_SAVED, self._onFileSaved)
        self.exit()
        self.caseSection.demo.close()
        self.workspace.close()
        WorkerProcess.waitForAll()

    def guarded(self, slot: Callable[..., None]) -> Callable[..., None]:
        """`slot`, with what the user can put right shown in the panel."""

        def run(*arguments: Any) -> None:
            self.workspace.say("")
            try:
                slot(*arguments)
            except Exception as error:
                if (message := explain(error)) is None:
                    raise
                self.workspace.say(message)

        return run

    def applyParameters(self, *_event: Any) -> None:
        """Turn to the chosen volume and model. Nothing starts until a volume is chosen."""
        idle = self._applying or slicer.mrmlScene.IsBatchProcessing()
        if idle or not (self._entered and self.setup.ready):
            return
        self._applying = True
        try:
            workspace, before = self.workspace, self.workspace.volume
            workspace.select(self.parameters.volume, self.caseSection.model())
            self.parameters.volume = workspace.volume
            if workspace.volume != before:
                self.editor.release()
                self.views.showVolume()
        finally:
            self._applying = False
        self._follow()
        self._showSoon()

    def _onReady(self) -> None:
        if self.setup.ready:
            self.caseSection.lookAround()
            self.applyParameters()
        self._show()

    def _onNewScene(self, *_event: Any) -> None:
        self.removeObservers(self.applyParameters)
        self.parameters = BAPMOSParameterNode(self._parameterNode())  # type: ignore[call-arg]
        self.addObserver(self.parameters.parameterNode, "ModifiedEvent", self.applyParameters)
        qt.QTimer.singleShot(0, self.applyParameters)

    def _onFileSaved(self, properties: dict[str, Any]) -> None:
        if str(properties.get("fileName")).lower().endswith(".mrb"):
            self.workspace.onBundleSaved()

    def _follow(self) -> None:
        """Keep the choices valid as cases and organs come and go."""
        parameters, work = self.parameters, self.workspace.work
        if work:
            work.inspector.showErrors = parameters.showErrors
            organs = work.case.state.organs
            if organs and not work.case.state.get(parameters.segmentId):
                parameters.segmentId = organs[0].segmentId
        self.views.select(parameters.segmentId)

    def _tick(self) -> None:
        before = self.workspace.volume
        self.workspace.tick()
        if before and not self.workspace.volume:
            self.parameters.volume = None
        if self._entered:
            if self.views.tool and self.editor.active:
                self.views.tool = None
                self._showSoon()
            self._showProgress()

    def _showSoon(self) -> None:
        # New contours are about to be rendered, and must not appear under their old overlay.
        work = self.workspace.work
        state = work.case.state if work else None
        if state is not self._drawnState:
            self._drawnState = state
            self.views.drawTouchedFirst()
            self._showTimer.start(_HEAD_START_MS)
        elif not self._showTimer.isActive():
            # A prompt is shown without its contour only if that is slow to come.
            self._showTimer.start(_PATIENCE_MS if work and work.prompting.waiting else 0)

    def _show(self) -> None:
        if not self._entered:
            return
        if slicer.mrmlScene.IsBatchProcessing():
            self._showTimer.start(_TICK_MS)
            return
        self._follow()
        ui, work = self.ui, self.workspace.work
        self.views.revealProposal()
        self.views.draw()
        ui.mainWidget.visible = self.setup.ready
        ui.workWidget.visible = ui.moreWidget.visible = work is not None
        self.caseSection.show()
        self.table.show(work, self.parameters.segmentId)
        self.editor.show(work, self.parameters.segmentId)
        self._showProgress()
        ui.errorCheckBox.checked = self.parameters.showErrors
        for tool, button in zip(
            Tool, (ui.drawButton, ui.negativeButton, ui.cubeButton), strict=True
        ):
            button.checked = self.views.tool is tool
        if not work:
            return
        case = work.case
        organ = case.state.get(self.parameters.segmentId)
        ui.acceptButton.text = _("Reopen") if organ and organ.accepted else _("Accept")
        ui.undoButton.enabled = case.history.canStep(-1) or work.busy
        ui.redoButton.enabled = case.history.canStep(1)
        ui.refineButton.enabled = work.advisor.canRefine
        for button in (ui.agreeButton, ui.flipButton, ui.skipButton):
            button.enabled = work.advisor.proposal is not None
        ui.cubeButton.enabled = case.grid.is_volume
        ui.referenceSelector.sortFilterProxyModel().hiddenNodeIDs = [case.node.GetID()]
        ui.referenceSelector.setCurrentNode(case.reference)
        ui.scoresLabel.text = Wording.scores(work)
        self._showAvoidable([(each.name, each.segmentId) for each in case.state.organs])

    def _showAvoidable(self, organs: list[tuple[str, str]]) -> None:
        if organs != self._avoidable:
            self._avoidable, selector = organs, self.ui.avoidSelector
            chosen = selector.currentData
            selector.clear()
            for name, segmentId in [(_("Nothing"), ""), *organs]:
                selector.addItem(name, segmentId)
            selector.currentIndex = max(0, selector.findData(chosen))

    def _showProgress(self) -> None:
        workspace, work = self.workspace, self.workspace.work
        cancellable = (work.filling.progress if work else None) or self.caseSection.demo.progress
        chore = next((Progress(doing, 0, 0) for doing in workspace.chores.values()), None)
        self.progressRow.display(cancellable or chore)
        self.progressRow.cancelButton.visible = cancellable is not None
        self.caseSection.showStatus()
        handsFree = work and not (self.views.tool or self.editor.active or work.advisor.proposal)
        hint = _("Press Draw to give prompts.") if handsFree else Wording.nextStep(work)
        label, text = self.ui.messageLabel, workspace.message or hint
        if label.text != text:
            label.text = text
            label.styleSheet = "font-weight: bold" if workspace.message else ""
            slicer.util.showStatusMessage(workspace.message, 10_000)

    def _cancelProgress(self) -> None:
        if (work := self.workspace.work) and work.filling.progress:
            work.filling.stop()
        else:
            self.caseSection.demo.cancel()
