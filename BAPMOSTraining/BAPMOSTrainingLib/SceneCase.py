"""A volume and a segmentation of the scene, as a case to add to a training set."""

from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.geometry.image import Image
from bapmos.geometry.orientation import Orientation
from bapmos.organs import declare
from bapmos.worker.messages import AddCase, Contours
from BAPMOSLib import Handover
from BAPMOSLib.Case import Case, findCaseNode
from BAPMOSLib.Segments import Segments
from BAPMOSLib.Translation import tr as _
from BAPMOSLib.Volumes import Node, asStored, imageOf


def toAdd(folder: Path, volume: Node, segmentation: Node, onScreen: Case | None) -> AddCase:
    """Of a case in the BAPMOS module (`onScreen`), only accepted organs are taken.

    A model's unchecked suggestions must not become the next model's truth.
    """
    if not (volume and segmentation):
        raise BapmosError(_("A case is a volume and its contours. Choose both."))
    if onScreen and (onScreen.volume, onScreen.node) == (volume, segmentation):
        return Handover.addToTrainingSet(onScreen, folder)
    image = imageOf(volume)
    if findCaseNode(volume, image.digest) == segmentation:
        raise BapmosError(
            _("Only accepted organs are added. First choose this volume in the BAPMOS module.")
        )
    owner = segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())
    if owner and owner != volume:
        raise BapmosError(_("These contours were drawn on another volume. Choose that one."))
    grid = image.grid
    reader = Segments(segmentation, volume, grid.shape, Orientation.of(grid).axes_ijk[2])
    segments = [segment for segment in reader.read() if segment.mask.count]
    if not segments:
        raise BapmosError(_("No contour lies within this volume. Choose the two that belong."))
    if len({segment.name.casefold() for segment in segments}) < len(segments):
        raise BapmosError(_("Two segments have the same name. Rename or join them."))
    masks = {segment.name: segment.mask for segment in segments}
    source = asStored(volume, image, image.digest).source
    contours = Contours(declare(list(masks)), masks, grid)
    return AddCase(folder, Image(image.pixels, grid, source), contours)
