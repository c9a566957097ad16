"""The top of the panel: the volume, the model, and what there is to say about the two."""

from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from bapmos.model.library import default_library
from BAPMOSLib import Dialogs, Models, Wording
from BAPMOSLib.Demo import Demo
from BAPMOSLib.Volumes import Node, setSpacing

if TYPE_CHECKING:
    from BAPMOSLib.Panel import Panel

_LAST_MODEL, _OTHER_MODELS = "BAPMOS/Model", "ModelFolder"


class CaseSection:
    def __init__(self, panel: "Panel", demoFolder: Path) -> None:
        self._panel, self._ui, self._workspace = panel, panel.ui, panel.workspace
        self.demo = Demo(demoFolder, panel.workspace, self.choose)
        self._models: list[Models.Model] = []
        self._abandoned: list[tuple[Path, str]] = []
        self._spacingShown: tuple | None = None
        ui, guarded = self._ui, panel.guarded
        self._spacingSpins = (ui.spacingISpin, ui.spacingJSpin, ui.spacingKSpin)
        menu = qt.QMenu(ui.openButton)
        menu.addAction(_("DICOM folder…")).connect("triggered()", guarded(self.openFolder))
        menu.addAction(_("Image file…")).connect("triggered()", guarded(self._openFile))
        ui.openButton.setMenu(menu)
        # Only what the user activates counts: a selector also moves on when its node is deleted.
        ui.volumeSelector.connect("nodeActivated(vtkMRMLNode*)", guarded(self.choose))
        ui.modelSelector.connect("activated(int)", guarded(self._onModelActivated))
        ui.demoButton.connect("clicked()", guarded(self.demo.start))
        ui.spacingButton.connect("clicked()", guarded(self._setSpacing))
        ui.recoverButton.connect("clicked()", guarded(self._recover))
        ui.discardButton.connect("clicked()", guarded(self._discard))

    def lookAround(self) -> None:
        """List the models, and the work that a crash left."""
        self._abandoned = self._workspace.autosave.abandoned()
        folders = [default_library(), self.demo.folder]
        if other := qt.QSettings().value(f"BAPMOS/{_OTHER_MODELS}"):
            folders += [Path(other), Path(other).parent]
        if (choice := self._panel.parameters.model) not in ("", Models.STOCK):
            folders.append(Path(choice).parent)
        self._models = Models.modelsIn(folders)
        selector = self._ui.modelSelector
        selector.clear()
        for path, card in self._models:
            name = _("Demo") if path.parent == self.demo.folder else path.name
            text = _("{name} (phantoms only)").format(name=name) if card.phantom else name
            selector.addItem(text, str(path))
        selector.addItem(_("None: stock SAM"), Models.STOCK)
        selector.addItem(_("From another folder…"), "")

    def model(self) -> Models.Model | None:
        """The chosen model. One that has gone is not replaced by another unasked."""
        parameters = self._panel.parameters
        if not parameters.model:
            parameters.model = Models.preselect(self._models, qt.QSettings().value(_LAST_MODEL))
        if parameters.model == Models.STOCK:
            return None
        if not Models.named(self._models, parameters.model):
            self.lookAround()
        if not (model := Models.named(self._models, parameters.model)):
            gone = _("The model {path} is not there, so stock SAM is used. Choose another.")
            self._workspace.say(gone.format(path=parameters.model))
            parameters.model = Models.STOCK
        return model

    def choose(self, volume: Node, model: Path | str | None = None) -> None:
        parameters, current = self._panel.parameters, self._workspace.model
        with slicer.util.NodeModify(parameters.parameterNode):
            if model:
                parameters.model = str(model)
            elif current and current[1].phantom and self._workspace.volume not in (None, volume):
                parameters.model = ""
            parameters.volume = volume
        self._panel.applyParameters()

    def openFolder(self) -> None:
        if folder := Dialogs.chooseFolder(_("Open a DICOM folder"), "CaseFolder"):
            self._workspace.openCase(folder, self.choose)

    def show(self) -> None:
        ui, work = self._ui, self._workspace.work
        ui.volumeSelector.setCurrentNode(self._workspace.volume)
        ui.modelSelector.currentIndex = ui.modelSelector.findData(self._panel.parameters.model)
        ui.warningLabel.text = (work and work.opened and work.opened.unfamiliar) or ""
        ui.warningLabel.visible = bool(ui.warningLabel.text)
        ui.recoveryFrame.visible = bool(self._abandoned)
        if self._abandoned:
            text = _("Slicer ended with unsaved contours, last changed {time}.")
            ui.recoveryLabel.text = text.format(time=self._abandoned[0][1])
        grid = work.case.grid if work else None
        unknown = grid is not None and None in grid.spacing_mm[: 2 + (grid.size_ijk[2] > 1)]
        ui.spacingFrame.visible = unknown
        if work and grid and (work.case.digest, grid) != self._spacingShown:
            self._spacingShown = work.case.digest, grid
            ui.spacingKSpin.visible = grid.size_ijk[2] > 1
            for spin, step in zip(self._spacingSpins, grid.spacing_mm, strict=True):
                spin.value = step or 0

    def showStatus(self) -> None:
        work = self._workspace.work
        self._ui.statusLabel.text = Wording.status(work) if work else ""
        self._ui.statusLabel.visible = work is not None
        self._ui.demoButton.enabled = self.demo.progress is None

    def _openFile(self) -> None:
        if file := Dialogs.chooseImage():
            self._workspace.openCase(file, self.choose)

    def _onModelActivated(self, index: int) -> None:
        if not (choice := self._ui.modelSelector.itemData(index)):
            folder = Dialogs.chooseFolder(_("Choose a model, or a folder of them"), _OTHER_MODELS)
            if not folder:
                return
            self.lookAround()
            found = [path for path, _card in self._models if folder in (path, path.parent)]
            if not found:
                raise BapmosError(_("That folder holds no site model. Choose another."))
            choice = str(found[0])
        model = Models.named(self._models, choice)
        if not model or not model[1].phantom:
            qt.QSettings().setValue(_LAST_MODEL, choice)
        self._panel.parameters.model = choice

    def _setSpacing(self) -> None:
        spacing = tuple(spin.value or None for spin in self._spacingSpins)
        if None in spacing[:2]:
            raise BapmosError(_("A pixel's width and height are both needed. Enter them."))
        setSpacing(self._workspace.volume, spacing)
        slicer.util.resetSliceViews()

    def _recover(self) -> None:
        self._workspace.recover(self._abandoned[0][0], self.choose)
        self._abandoned.pop(0)

    def _discard(self) -> None:
        if Dialogs.confirm(_("These contours cannot be brought back."), _("Discard")):
            self._workspace.autosave.discard(self._abandoned.pop(0)[0])
