"""A finished case, as requests to export it or to add it to a training set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.endings import DICOM, ending
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image
from bapmos.organs import Organ
from bapmos.worker.messages import AddCase, Contours, Export
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import OrganState
from BAPMOSLib.Translation import tr as _
from BAPMOSLib.Volumes import asStored


def contoured(case: Case) -> list[OrganState]:
    """The organs that an export holds."""
    case.takeEdits()
    if not (organs := [organ for organ in case.state.organs if organ.mask.count]):
        raise BapmosError(_("There are no contours yet. Segment an organ first."))
    return organs


def unaccepted(case: Case) -> list[str]:
    return [organ.name for organ in contoured(case) if not organ.accepted]


def hasDicomSource(case: Case) -> bool:
    return asStored(case.volume, case.image, case.digest).source is not None


def needsOriginals(case: Case, path: Path) -> bool:
    """A structure set refers to DICOM files, of which Slicer's own loaders keep too little."""
    return ending(path) == DICOM and not hasDicomSource(case)


def export(case: Case, path: Path, overwrite: bool, originals: Path | None = None) -> Export:
    """Under the user's names, and where the image's file has it, so that the two go together."""
    image = asStored(case.volume, case.image, case.digest)
    organs = contoured(case)
    contours = _contours(organs, [organ.name for organ in organs], image.grid)
    return Export(path, image, contours, overwrite, originals)


def trainable(case: Case) -> list[OrganState]:
    """The accepted organs. Margins are no anatomy to learn."""
    organs = [organ for organ in contoured(case) if organ.accepted and not organ.growth]
    if not organs:
        raise BapmosError(_("Only accepted organs go into a training set. Accept some first."))
    return organs


def addToTrainingSet(case: Case, folder: Path) -> AddCase:
    """Under the model's names, and at the spacing that the user sees."""
    organs = trainable(case)
    source = asStored(case.volume, case.image, case.digest).source
    contours = _contours(organs, [organ.organ.name for organ in organs], case.grid)
    return AddCase(folder, Image(case.image.pixels, case.grid, source), contours)


def _contours(organs: Sequence[OrganState], names: Sequence[str], grid: Grid) -> Contours:
    named = {organ.organ.name: name for organ, name in zip(organs, names, strict=True)}
    declared: list[Organ] = []
    for organ, name in zip(organs, names, strict=True):
        value = organ.organ.value
        if any(earlier.value == value for earlier in declared):
            value = 1 + max(each.value for each in (*declared, *(o.organ for o in organs)))
        inside = named.get(organ.organ.inside or "")
        declared.append(
            replace(organ.organ, name=name, value=value, inside=inside, color=organ.color)
        )
    masks = {name: organ.mask for organ, name in zip(organs, names, strict=True)}
    return Contours(tuple(declared), masks, grid)
