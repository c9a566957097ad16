"""The prompts that a view shows."""

from collections.abc import Iterable
from dataclasses import dataclass

from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import Drawn, OrganState
from BAPMOSLib.Corrections import Edit, Refining
from BAPMOSLib.SlicePlane import SlicePlane


@dataclass(frozen=True)
class Mark:
    """A prompt as it is to be shown."""

    organ: OrganState
    prompt: Drawn
    suggested: bool = False


def marksOn(plane: SlicePlane, case: Case, edits: Iterable[Edit | Refining] = ()) -> list[Mark]:
    """The visible organs' prompts on `plane`, with `edits` shown as if they were made."""
    marks = [Mark(o, *each) for o in case.state.organs for each in o.prompts()]
    for edit in (each for each in edits if isinstance(each, Edit)):
        marks = [m for m in marks if (m.organ.segmentId, m.prompt) != (edit.segmentId, edit.old)]
        if edit.new and (organ := case.state.get(edit.segmentId)):
            marks.append(Mark(organ, edit.new))
    return [mark for mark in marks if plane.shows(mark.prompt) and case.isVisible(mark.organ)]
