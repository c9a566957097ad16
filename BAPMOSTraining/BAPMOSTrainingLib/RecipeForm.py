"""The choices that a training and a search have in common."""

from pathlib import Path
from typing import TYPE_CHECKING

import qt
from slicer.i18n import tr as _

from BAPMOSLib.EngineCommand import Outcome
from BAPMOSTrainingLib.TrainingRun import TrainingRun

if TYPE_CHECKING:
    from BAPMOSTrainingLib.TrainingPanel import TrainingPanel

_FROM_FILE = "?"
_INPUT_SIZES = (112, 224, 336, 448, 672, 1024)


class RecipeForm:
    """One form, which moves to whichever of the two tabs is shown."""

    def __init__(self, panel: "TrainingPanel") -> None:
        self._panel, self._ui = panel, panel.ui
        ui = panel.ui
        ui.presetBox.addItem(_("Default"), "default")
        ui.presetBox.addItem(_("As published (needs far longer)"), "paper")
        ui.deviceBox.addItem(_("Graphics card if there is one"), "auto")
        ui.deviceBox.addItem(_("Processor"), "cpu")
        ui.deviceBox.addItem(_("Graphics card"), "cuda")
        ui.inputSizeBox.addItem(_("As the preset"), 0)
        for size in _INPUT_SIZES:
            ui.inputSizeBox.addItem(_("{size} pixels").format(size=size), size)
        ui.policyBox.addItem("")
        ui.optionsGroup.connect("toggled(bool)", self._listPolicies)
        ui.policyBox.lineEdit().placeholderText = _("As the preset")
        ui.backboneBox.connect("activated(int)", panel.guarded(self._onBackbone))
        self.listBackbones()
        for box in (ui.presetBox, ui.backboneBox, ui.deviceBox, ui.inputSizeBox, ui.policyBox):
            box.connect("currentTextChanged(QString)", panel.refresh)
        for spin in (ui.epochsSpin, ui.seedSpin):
            spin.connect("valueChanged(int)", panel.refresh)
        ui.configEdit.connect("currentPathChanged(QString)", panel.refresh)
        ui.agentCheckBox.connect("toggled(bool)", panel.refresh)

    def chosen(self) -> TrainingRun:
        ui = self._ui
        return TrainingRun(
            dataset=ui.datasetEdit.text.strip(),
            name=ui.nameEdit.text.strip(),
            preset=ui.presetBox.currentData,
            backbone=ui.backboneBox.currentData,
            device=ui.deviceBox.currentData,
            policy=ui.policyBox.currentText.strip(),
            epochs=ui.epochsSpin.value or None,
            inputSize=ui.inputSizeBox.currentData or None,
            seed=ui.seedSpin.value if ui.seedSpin.value >= 0 else None,
            config=ui.configEdit.currentPath,
            agent=ui.agentCheckBox.checked,
        )

    def fill(self, run: TrainingRun) -> None:
        ui = self._ui
        ui.datasetEdit.text, ui.nameEdit.text = run.dataset, run.name
        self.listBackbones(run.backbone)
        ui.presetBox.currentIndex = ui.presetBox.findData(run.preset)
        ui.deviceBox.currentIndex = ui.deviceBox.findData(run.device)
        ui.inputSizeBox.currentIndex = ui.inputSizeBox.findData(run.inputSize or 0)
        ui.policyBox.setEditText(run.policy)
        ui.epochsSpin.value = run.epochs or 0
        ui.seedSpin.value = -1 if run.seed is None else run.seed
        ui.configEdit.currentPath, ui.agentCheckBox.checked = run.config, run.agent

    def listBackbones(self, chosen: str = "") -> None:
        """Stock SAM and the imported weights. The BAPMOS module finds no others."""
        box = self._ui.backboneBox
        box.clear()
        box.addItem(_("SAM ViT-B"), "")
        if self._panel.setup.ready:
            from bapmos.model.weights import DEFAULT_BACKBONE, imported_weights

            for path in imported_weights():
                if path.stem != DEFAULT_BACKBONE:
                    box.addItem(_("Imported: {name}").format(name=path.stem[:12]), str(path))
        box.addItem(_("Import from a file, such as MedSAM's…"), _FROM_FILE)
        box.currentIndex = max(0, box.findData(chosen))

    def _listPolicies(self, _unfolded: bool) -> None:
        from bapmos.policy.catalogue import POLICY_NAMES  # Not while the panel opens.

        if self._ui.policyBox.count == 1:
            self._ui.policyBox.addItems(list(POLICY_NAMES))

    def _onBackbone(self, index: int) -> None:
        def finish(outcome: Outcome) -> None:
            self.listBackbones(outcome.result.get("weights", ""))
            self._panel.say(outcome.error or "")

        if self._ui.backboneBox.itemData(index) != _FROM_FILE:
            return
        self._ui.backboneBox.currentIndex = 0
        kinds = _("SAM ViT-B weights") + " (*.safetensors *.pth)"
        if file := qt.QFileDialog.getOpenFileName(self._panel.widget, _("Backbone"), "", kinds):
            self._panel.job.start(_("Importing weights"), ["weights", str(Path(file))], finish)
