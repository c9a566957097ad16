"""The panel's choices, saved with the scene. The work itself is in each case's segmentation."""

from slicer import vtkMRMLScalarVolumeNode
from slicer.parameterNodeWrapper import parameterNodeWrapper


@parameterNodeWrapper
class BAPMOSParameterNode:
    """`model` is a site model's folder, or `Models.STOCK`; empty leaves the choice to the panel."""

    volume: vtkMRMLScalarVolumeNode
    model: str = ""
    segmentId: str = ""
    showErrors: bool = True
