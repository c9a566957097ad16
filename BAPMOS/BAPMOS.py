"""The Slicer module in which a clinician contours a case."""

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class BAPMOS(ScriptedLoadableModule):
    """What Slicer lists."""

    def __init__(self, parent: qt.QObject) -> None:
        super().__init__(parent)
        self.parent.title = _("BAPMOS")
        self.parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        self.parent.dependencies = ["Models", "SampleData", "Segmentations"]
        self.parent.contributors = ["The BAPMOS contributors"]
        self.parent.helpText = _(
            "Contours the prostate, urethra, rectum and bladder on ultrasound, from suggested or "
            "drawn prompts, and shows where the boundary is doubtful. Nothing leaves this "
            "computer. Try the demo to be walked through a case."
        )
        self.parent.acknowledgementText = _("Built on Meta AI's Segment Anything Model.")
        slicer.app.connect("startupCompleted()", _registerSamples)


def _registerSamples() -> None:
    from BAPMOSLib import Samples

    Samples.register()


class BAPMOSWidget(ScriptedLoadableModuleWidget):
    """Holds the panel, whose logic is `panel.workspace`."""

    def setup(self) -> None:
        from BAPMOSLib.Panel import Panel  # Not at the top, which would slow Slicer's start.

        super().setup()
        logic = ScriptedLoadableModuleLogic()
        logic.moduleName = self.moduleName
        self.panel = Panel(self.resourcePath("UI/BAPMOS.ui"), logic.getParameterNode)
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.close()


class BAPMOSTest(ScriptedLoadableModuleTest):
    """Contours a phantom's prostate from a box, with stock SAM. It installs nothing."""

    def runTest(self) -> None:
        self.test_boxBecomesSegment()

    def test_boxBecomesSegment(self) -> None:
        slicer.util.selectModule("BAPMOS")
        panel = slicer.util.getModuleWidget("BAPMOS").panel
        if not panel.setup.ready:
            self.skipTest("Install the engine from the panel first.")

        import numpy as np

        from bapmos.phantom.scan import make_phantom
        from bapmos.prompts.drawn import Box
        from BAPMOSLib.Corrections import Edit
        from BAPMOSLib.Models import STOCK
        from BAPMOSLib.Volumes import addVolume

        image, truth = make_phantom(0, (128, 128, 8))
        prostate = truth.masks["Prostate"]
        k = int(prostate.sum(axis=(1, 2)).argmax())
        rows, columns = np.nonzero(prostate[k])
        volume = addVolume(image, "Self-test phantom")
        panel.caseSection.choose(volume, STOCK)
        work = panel.workspace.work
        segmentId = work.case.state.organs[0].segmentId
        box = Box("", (columns.min(), rows.min(), k), (columns.max(), rows.max(), k))
        work.prompting.edit(Edit(segmentId, None, box))
        while work.prompting.busy:
            slicer.app.processEvents(qt.QEventLoop.WaitForMoreEvents)

        segment = slicer.util.arrayFromSegmentBinaryLabelmap(work.case.node, segmentId, volume) > 0
        assert np.flatnonzero(segment.any(axis=(1, 2))).tolist() == [k], panel.workspace.message
        dice = 2 * (segment[k] & prostate[k]).sum() / (segment[k].sum() + prostate[k].sum())
        assert dice > 0.7, dice
