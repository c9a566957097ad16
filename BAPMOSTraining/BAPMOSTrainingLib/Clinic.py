"""What the training panel asks of the views and of the BAPMOS module."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from bapmos.worker.messages import LoadedCase
from BAPMOSLib import Dialogs
from BAPMOSLib.Volumes import Node, addVolume
from BAPMOSLib.Workspace import addReference
from BAPMOSTrainingLib import SceneCase

_FROM_DATASET = "BAPMOS.TrainingCase"


def showCase(loaded: LoadedCase, name: str) -> None:
    """Put a case and its contours in the views, on the middle of its largest organ."""
    volume, contours = _add(loaded, name)
    contours.GetDisplayNode().SetVisibility(True)
    slicer.util.setSliceViewerLayers(background=volume, fit=True, rotateToVolumePlane=True)
    assert loaded.reference
    sizes = [loaded.reference.masks[organ.name].count for organ in loaded.reference.organs]
    largest = contours.GetSegmentation().GetNthSegmentID(sizes.index(max(sizes)))
    middle = contours.GetSegmentCenterRAS(largest)
    for node in slicer.util.getNodesByClass("vtkMRMLSliceNode") if middle else ():
        node.JumpSliceByOffsetting(*middle)
        if logic := slicer.app.applicationLogic().GetSliceLogic(node):
            logic.SnapSliceOffsetToIJK()


def showErrors(loaded: LoadedCase, name: str, model: Path) -> None:
    """Have `model` segment a case in the BAPMOS module, measured against the case's contours."""
    slicer.util.selectModule("BAPMOS")
    panel = _panel()
    volume, contours = _add(loaded, name)
    panel.caseSection.choose(volume, model)
    if (work := panel.workspace.work) and work.case.volume == volume:
        work.case.reference = contours
        panel.parameters.showErrors = True
        if work.model and work.model[1].has_locator:
            work.filling.segmentVolume()
        else:
            panel.workspace.say(_("This model needs prompts. Drag a box to see its error."))


def addCase(
    folder: Path,
    volume: Node,
    segmentation: Node,
    onAdded: Callable[[str], None],
    onFailure: Callable[[str], None],
) -> None:
    """The BAPMOS module's worker writes the case. `onAdded` gets the name that it is given."""
    workspace, doing = _panel().workspace, _("Adding to the training set")
    onScreen = workspace.work.case if workspace.work else None
    request = SceneCase.toAdd(folder, volume, segmentation, onScreen)

    def askToReplace(message: str) -> None:
        if "--force" not in message:
            onFailure(message)
        elif Dialogs.confirm(_("The folder already has this scan."), _("Replace its contours")):
            workspace.run(replace(request, overwrite=True), doing, onAdded, onFailure)
        else:
            onFailure(_("The case was not added."))

    workspace.run(request, doing, onAdded, askToReplace)


def listModelsAgain() -> None:
    """The BAPMOS module looks at the library when it is entered, but may be on screen now."""
    if slicer.util.selectedModule() == "BAPMOS":
        _panel().caseSection.lookAround()
        _panel().workspace.onChanged()


def _panel() -> Any:
    return slicer.util.getModuleWidget("BAPMOS").panel


def _add(loaded: LoadedCase, name: str) -> tuple[Node, Node]:
    # Scans share their coordinates, so an earlier case's contours would lie on this one.
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if node.GetAttribute(_FROM_DATASET) and node.GetDisplayNode():
            node.GetDisplayNode().SetVisibility(False)
    assert loaded.reference
    volume = addVolume(loaded.image, name)
    contours = addReference(volume, loaded.reference)
    contours.SetAttribute(_FROM_DATASET, "1")
    return volume, contours
