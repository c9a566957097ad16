"""What adding, moving or deleting a prompt asks of the engine."""

from dataclasses import dataclass, replace

from bapmos.errors import BapmosError
from bapmos.prompts.drawn import Box, Contour, Point, Prompt
from bapmos.segmenting.results import Refinement
from bapmos.worker.sparse import Patch
from BAPMOSLib.CaseState import Drawn, OrganState, SliceWork
from BAPMOSLib.Translation import tr as _


@dataclass(frozen=True)
class Edit:
    """Puts the prompt `new` in the place of `old`; either may be None.

    `across` says that it was made in a view that crosses the axial slices, where the user expects
    to see more than one of them change.
    """

    segmentId: str
    old: Drawn | None
    new: Drawn | None
    across: bool = False


@dataclass(frozen=True)
class Refining:
    """Lets the agent click on an axial slice."""

    segmentId: str
    index: int


@dataclass(frozen=True)
class SlicePlan:
    """Slice `index` gets `work`, and the contour of `prompts`; without any, it gets `patch`."""

    index: int
    work: SliceWork | None
    prompts: tuple[Prompt, ...] = ()
    patch: Patch | None = None


def flatAxes(box: Box) -> list[int]:
    """The axes along which `box` is one voxel thick: none for a 3D box."""
    return [axis for axis in range(3) if box.first_ijk[axis] == box.second_ijk[axis]]


def crossesSlices(organ: OrganState, edit: Edit) -> bool:
    """Whether `edit` is of a sagittal, coronal or 3D box."""
    if edit.old:
        return edit.old in organ.boxes
    return isinstance(edit.new, Box) and organ.mask.axis_ijk not in flatAxes(edit.new)


def withCrossingBox(organ: OrganState, edit: Edit) -> OrganState:
    """An organ has one 3D box at most, and one box on each sagittal or coronal slice."""

    def plane(box: Box) -> list[tuple[int, int]]:
        return [(axis, box.first_ijk[axis]) for axis in flatAxes(box)]

    boxes = [box for box in organ.boxes if box != edit.old]
    if isinstance(edit.new, Box):
        boxes = [*(box for box in boxes if plane(box) != plane(edit.new)), edit.new]
    return replace(organ, boxes=tuple(boxes), filled=True).corrected()


def planSlice(organ: OrganState, edit: Edit) -> SlicePlan | None:
    """The plan for an edit on one axial slice, or None if its prompt is no longer there."""
    prompt = edit.old or edit.new
    assert prompt
    index = (prompt.ijk if isinstance(prompt, Point) else prompt.first_ijk)[organ.mask.axis_ijk]
    current = organ.mask.patches[index]
    work = _workOn(organ, index)
    if edit.old and edit.old not in work.prompts:
        return None

    def contour(patch: Patch | None) -> list[Prompt]:
        return [_contour(organ, index, patch)] if patch else []

    kept = [each for each in work.prompts if each != edit.old]
    points = [each for each in kept if isinstance(each, Point)]
    match edit.old, edit.new:
        case None, Box() as box:
            drawn: list[Drawn] = [box]
            asked: list[Prompt] = [box]
        case None, Point() as point:
            if not point.positive and not current:
                raise BapmosError(_("There is no contour on this slice to take that point from."))
            drawn, asked = [*kept, point], [*contour(current), *points, point]
        case Box() as old, Box() as box if current:
            drawn, asked = [box, *points], [*contour(current), old, box, *points]
        case _:
            # A local correction cannot be taken back alone, so the rest are applied afresh.
            drawn = sorted(filter(None, [*kept, edit.new]), key=lambda p: isinstance(p, Point))
            if not any(isinstance(p, Box) or p.positive or work.base for p in drawn):
                return SlicePlan(index, SliceWork() if work.baseIsKey else None, patch=work.base)
            asked = [*([] if isinstance(drawn[0], Box) else contour(work.base)), *drawn]
    return SlicePlan(
        index,
        replace(work, prompts=tuple(drawn), suggested=False),
        tuple(replace(each, organ=organ.organ.name) for each in asked),
    )


def presentPrompts(organ: OrganState, index: int) -> tuple[Prompt, ...]:
    """A slice as it stands: its contour, and then the box and the clicks that it came from."""
    drawn = (replace(each, organ=organ.organ.name) for each in _workOn(organ, index).prompts)
    return _contour(organ, index, organ.mask.patches[index]), *drawn


def planRefinement(organ: OrganState, index: int, found: Refinement) -> SlicePlan:
    """The agent's contour as it is. Its clicks join the slice's, to be moved or deleted alike."""
    work = _workOn(organ, index)
    work = replace(work, prompts=(*work.prompts, *found.points), suggested=False)
    return SlicePlan(index, work, patch=Patch.of(found.contour.mask))


def _workOn(organ: OrganState, index: int) -> SliceWork:
    work = organ.work.get(index)
    if work and work.prompts:
        return work
    return SliceWork((), organ.mask.patches[index], baseIsKey=work is not None)


def _contour(organ: OrganState, index: int, patch: Patch | None) -> Contour:
    axis = organ.mask.axis_ijk
    plane = organ.mask.with_patches({index: patch}).plane(axis, index)
    return Contour(organ.organ.name, axis, index, plane)
