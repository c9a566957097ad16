"""Turns the mouse's presses, moves and releases in a slice view into edits of prompts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from bapmos.errors import BapmosError
from bapmos.prompts.drawn import Box, Point
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import Drawn, OrganState
from BAPMOSLib.Corrections import Edit
from BAPMOSLib.Marks import Mark, marksOn
from BAPMOSLib.SlicePlane import SlicePlane, cornersOf, toIndex
from BAPMOSLib.Translation import tr as _

_REACH_PIXELS = 7
_DRAG_PIXELS = 5


class Tool(Enum):
    """Each draws a box when dragged and a point when clicked."""

    DRAW = "draw"
    NEGATIVE = "negative"
    CUBE = "cube"


@dataclass(frozen=True)
class Grip:
    """The prompt under the pointer and, of a box, which `sides`: (0 low or 1 high, axis)."""

    mark: Mark
    sides: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, eq=False)
class _Press:
    plane: SlicePlane
    xy: np.ndarray
    organ: OrganState
    tool: Tool
    control: bool
    grip: Grip | None


class PromptTool:
    """With Ctrl held, a click is of the other sign, and a box's edge moves the whole box."""

    def __init__(self, case: Case, submit: Callable[[Edit], None]) -> None:
        self._case, self._submit = case, submit
        self._press: _Press | None = None
        self.grip: Grip | None = None
        self.draft: Edit | None = None
        """What releasing the button now would do, once it has been dragged."""

    @property
    def pressed(self) -> bool:
        return self._press is not None

    def hover(self, plane: SlicePlane, xy: np.ndarray, organ: OrganState | None) -> None:
        """Find the prompt under the pointer: a point before a box, `organ` before others."""
        marks = (mark for mark in marksOn(plane, self._case) if not mark.organ.locked)
        self.grip = min(
            filter(None, (_grip(plane, xy, mark) for mark in marks)),
            key=lambda grip: (bool(grip.sides), grip.mark.organ is not organ),
            default=None,
        )

    def press(
        self, plane: SlicePlane, xy: np.ndarray, organ: OrganState, tool: Tool, control: bool
    ) -> None:
        axial = plane.axis_ijk == self._case.empty.axis_ijk
        if not plane.inImage:
            raise BapmosError(_("This view is outside the image. Scroll back to it."))
        if not self._case.grid.is_volume and (tool is Tool.CUBE or not axial):
            raise BapmosError(
                _("This image is not a volume. Draw a flat box on one of its frames.")
            )
        self.hover(plane, xy, organ)
        self._press = _Press(plane, xy, organ, tool, control, self.grip)

    def drag(self, xy: np.ndarray) -> None:
        press = self._press
        if press and (self.draft or np.linalg.norm(xy - press.xy) >= _DRAG_PIXELS):
            if grip := press.grip:
                moved = self._moved(press, grip, xy)
                self.draft = Edit(grip.mark.organ.segmentId, grip.mark.prompt, moved)
            else:
                self.draft = Edit(press.organ.segmentId, None, self._box(press, xy))

    def release(self, xy: np.ndarray) -> None:
        self.drag(xy)
        press, edit = self._press, self.draft
        self.cancel()
        if not press:
            return
        if not edit:
            # A click on a box's edge is a point, since corrections belong near edges.
            if press.grip and not press.grip.sides:
                return
            ijk = press.plane.voxelAt(press.xy)
            if (self._clipped(ijk) != ijk).any():
                raise BapmosError(_("That point is outside the image. Click on the image."))
            positive = (press.tool is Tool.NEGATIVE) == press.control
            edit = Edit(press.organ.segmentId, None, Point("", toIndex(ijk), positive))
        if edit.new and not press.plane.shows(edit.new):
            raise BapmosError(_("That box is too thin, or outside the image. Draw it again."))
        if edit.new != edit.old:
            self._submit(replace(edit, across=press.plane.axis_ijk != self._case.empty.axis_ijk))

    def deleteGripped(self) -> None:
        if not (grip := self.grip):
            raise BapmosError(_("Hold the pointer over the point or the box's edge to delete."))
        self.cancel()
        self._submit(Edit(grip.mark.organ.segmentId, grip.mark.prompt, None))

    def cancel(self) -> None:
        self._press = self.draft = self.grip = None

    def _clipped(self, ijk: np.ndarray) -> np.ndarray:
        return np.clip(ijk, 0, np.subtract(self._case.grid.size_ijk, 1))

    def _between(self, corners: np.ndarray) -> Box:
        low, high = np.sort(self._clipped(corners), axis=0)
        return Box("", toIndex(low), toIndex(high))

    def _box(self, press: _Press, xy: np.ndarray) -> Box:
        plane = press.plane
        corners = self._clipped(np.array([plane.voxelAt(press.xy), plane.voxelAt(xy)]))
        if press.tool is Tool.CUBE:
            # About as deep as it is wide, until its edges are dragged in another view.
            steps = np.linalg.norm(self._case.ijkToWorld[:3, :3], axis=0)
            width = (np.ptp(corners, axis=0) * steps)[plane.axes_ijk].mean()
            half = max(1, round(width / 2 / steps[plane.axis_ijk]))
            corners[:, plane.axis_ijk] += [-half, half]
        return self._between(corners)

    def _moved(self, press: _Press, grip: Grip, xy: np.ndarray) -> Drawn:
        prompt = grip.mark.prompt
        shift = press.plane.voxelAt(xy) - press.plane.voxelAt(press.xy)
        if isinstance(prompt, Point):
            shift[self._case.empty.axis_ijk] = 0  # It belongs to its axial slice.
            return replace(prompt, ijk=toIndex(self._clipped(shift + prompt.ijk)))
        corners = cornersOf(prompt)
        if press.control:
            corners += shift
        else:
            for end, axis in grip.sides:
                corners[end, axis] += shift[axis]
        return replace(self._between(corners), organ=prompt.organ)


def _grip(plane: SlicePlane, xy: np.ndarray, mark: Mark) -> Grip | None:
    if isinstance(mark.prompt, Point):
        near = np.linalg.norm(plane.toXy(np.array(mark.prompt.ijk)) - xy) <= _REACH_PIXELS
        return Grip(mark) if near else None
    corners = plane.outline(mark.prompt)
    sides = []
    for axis, edge in zip(plane.axes_ijk, corners[[1, 3]] - corners[0], strict=True):
        length = np.linalg.norm(edge)
        along = (xy - corners[0]) @ edge / length
        if not -_REACH_PIXELS <= along <= length + _REACH_PIXELS:
            return None
        if min(along, length - along) <= _REACH_PIXELS:
            sides.append((int(along > length / 2), axis))
    return Grip(mark, tuple(sides)) if sides else None
