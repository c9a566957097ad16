"""A user's prompts, checked and sorted, in canonical coordinates."""

from dataclasses import dataclass, field

import numpy as np

from bapmos.errors import BapmosError
from bapmos.geometry.field import Rect
from bapmos.geometry.grid import Index
from bapmos.geometry.orientation import Orientation
from bapmos.prompts.drawn import Box, Contour, Point, Prompt
from bapmos.prompts.geometry import Click, SlicePrompt

Step = Rect | Click | np.ndarray
"""On an axial slice: a box, a click, or an exact mask."""


@dataclass(frozen=True, eq=False)
class Span:
    """A box through several axial slices: `rect` on those from `first` to `last`.

    A sagittal or coronal one has the array `axis` that it is flat along, and may have the exact
    `mask` [K, the other axis] of its plane. With no axis, it bounds the whole organ.
    """

    first: int
    last: int
    rect: Rect
    axis: int | None = None
    mask: np.ndarray | None = None

    @property
    def plane(self) -> int:
        """A flat span's index along its axis."""
        return int(self.rect.top if self.axis == 1 else self.rect.left)


@dataclass(eq=False)
class Guidance:
    """What the user has said of one organ: steps in order on each axial slice, and spans."""

    slices: dict[int, list[Step]] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)

    def add(self, prompt: Prompt, orientation: Orientation) -> None:
        """Take in a prompt given on the stored grid."""
        if isinstance(prompt, Point):
            i, j, k = orientation.index_to_canonical(prompt.ijk)
            self.slices.setdefault(k, []).append(Click(j, i, prompt.positive))
        elif isinstance(prompt, Box):
            corners = [orientation.index_to_canonical(prompt.first_ijk)]
            corners.append(orientation.index_to_canonical(prompt.second_ijk))
            self._add_box(np.min(corners, 0), np.max(corners, 0), orientation.grid.is_volume)
        else:
            self._add_contour(prompt, orientation)

    def _add_box(self, low_ijk: np.ndarray, high_ijk: np.ndarray, volume: bool) -> None:
        (left, top, first), (right, bottom, last) = low_ijk.tolist(), high_ijk.tolist()
        rect = Rect(top, left, bottom + 1, right + 1)
        if first == last or not volume:
            for k in range(first, last + 1):
                self.slices.setdefault(k, []).append(rect)
        else:
            axis = 2 if left == right else 1 if top == bottom else None
            # An organ has one extent, so several boxes around it add up.
            for other in [s for s in self.spans if s.axis is None and axis is None]:
                self.spans.remove(other)
                first, last = min(first, other.first), max(last, other.last)
                rect = rect.hull(other.rect)
            self.spans.append(Span(first, last, rect, axis))

    def _add_contour(self, contour: Contour, orientation: Orientation) -> None:
        slab = np.expand_dims(np.asarray(contour.mask, bool), 2 - contour.axis_ijk)
        along = orientation.axes_ijk.index(contour.axis_ijk)
        index = orientation.index_to_canonical(contour.origin_ijk)[along]
        mask = orientation.to_canonical(slab).squeeze(2 - along)
        if along == 2:
            self.slices.setdefault(index, []).append(mask)
            return
        if not orientation.grid.is_volume:
            raise BapmosError(
                f"The contour of {contour.organ} cuts across frames that are not a volume."
                " Draw it on one frame."
            )
        bounds = Rect.around(mask) if mask.any() else Rect(0, 0, 0, 0)
        rect = Rect(index, bounds.left, index + 1, bounds.right)
        if along == 0:
            rect = Rect(bounds.left, index, bounds.right, index + 1)
        self.spans.append(Span(int(bounds.top), int(bounds.bottom) - 1, rect, 2 - along, mask))


def stored_contour(organ: str, index: int, mask: np.ndarray, orientation: Orientation) -> Contour:
    """The mask of a canonical slice, on the stored grid."""
    axis = orientation.axes_ijk[2]
    stored = np.ascontiguousarray(orientation.to_stored(mask[None]).squeeze(2 - axis))
    return Contour(organ, axis, orientation.index_to_stored((0, 0, index))[axis], stored)


def stored_prompts(
    organ: str, index: int, prompt: SlicePrompt, orientation: Orientation
) -> tuple[Box | Point, ...]:
    """A prompt on a canonical slice, as the user would have drawn it on the stored grid."""

    def stored(row: float, column: float) -> Index:
        return orientation.index_to_stored((int(column), int(row), index))

    points = [Point(organ, stored(c.row, c.column), c.positive) for c in prompt.clicks]
    if (box := prompt.box) is None:
        return tuple(points)
    return (Box(organ, stored(box.top, box.left), stored(box.bottom - 1, box.right - 1)), *points)
