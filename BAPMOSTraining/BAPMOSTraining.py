"""The Slicer module that trains a site model."""

import tempfile
import time
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class BAPMOSTraining(ScriptedLoadableModule):
    """What Slicer lists."""

    def __init__(self, parent: qt.QObject) -> None:
        super().__init__(parent)
        self.parent.title = _("BAPMOS Training")
        self.parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        self.parent.dependencies = ["BAPMOS"]
        self.parent.contributors = ["The BAPMOS contributors"]
        self.parent.helpText = _(
            "Trains a model on your site's contoured ultrasound scans, on this computer. Check "
            "the cases under Data, then Train, or Search for better settings. The model appears "
            "in the BAPMOS module, and under Models with its scores and its report."
        )
        self.parent.acknowledgementText = _("Built on Meta AI's Segment Anything Model.")


class BAPMOSTrainingWidget(ScriptedLoadableModuleWidget):
    """Holds the panel."""

    def setup(self) -> None:
        # Not at the top: BAPMOSLib is importable only once Slicer has found the BAPMOS module.
        from BAPMOSTrainingLib.TrainingPanel import TrainingPanel

        super().setup()
        self.panel = TrainingPanel(self.resourcePath("UI/BAPMOSTraining.ui"))
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        self.panel.enter()

    def cleanup(self) -> None:
        self.panel.close()


class BAPMOSTrainingTest(ScriptedLoadableModuleTest):
    """Trains briefly on phantoms. It installs nothing, and leaves the model library alone."""

    def runTest(self) -> None:
        self.test_trainsOnPhantoms()

    def test_trainsOnPhantoms(self) -> None:
        if not slicer.util.getModuleWidget("BAPMOSTraining").panel.setup.ready:
            self.skipTest("Install the engine from the panel first.")

        from bapmos.model.library import list_models
        from bapmos.phantom.dataset import write_phantom_dataset
        from BAPMOSLib.EngineCommand import EngineCommand, Outcome
        from BAPMOSTrainingLib.TrainingRun import TrainingRun

        with tempfile.TemporaryDirectory() as scratch:
            dataset, library = Path(scratch, "dataset"), Path(scratch, "models")
            write_phantom_dataset(dataset, 1, (64, 64, 8))
            config = Path(scratch, "brief.toml")
            config.write_text(
                "input_size = 112\nepochs = 1\ncopies = 0\nlocator_steps = 0\n", "utf-8"
            )
            run = TrainingRun(str(dataset), "Self-test", config=str(config), agent=False)
            arguments = run.arguments(library)
            outcomes: list[Outcome] = []
            command = EngineCommand(arguments, lambda _progress: None, outcomes.append)
            command.start()
            while not outcomes:
                slicer.app.processEvents()
                time.sleep(0.02)
            assert outcomes[0].succeeded, outcomes[0].error
            assert [path.name for path, _card in list_models(library)] == ["Self-test"]
