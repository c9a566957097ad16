"""What is drawn over a slice: boundary error, key slices and prompts."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from bapmos.geometry.grid import Index
from bapmos.metrics.error_map import ErrorMap
from bapmos.prompts.drawn import Box, Point
from bapmos.worker.messages import Inspection
from bapmos.worker.sparse import SparseMask
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import OrganState
from BAPMOSLib.ErrorColors import ADDED, MISSED, Scale, scaled
from BAPMOSLib.Marks import Mark, marksOn
from BAPMOSLib.SlicePlane import SlicePlane
from BAPMOSLib.Strokes import Strokes
from BAPMOSLib.Translation import tr as _
from BAPMOSLib.Work import Work

_WHITE = (255, 255, 255)
_DOT_SPACING = 9
_REGION_ALPHA = 80


def drawWork(
    strokes: Strokes, plane: SlicePlane, work: Work, selectedId: str, place: Index | None
) -> None:
    """Error is drawn all round the selected organ, and on the others only where it is notable."""
    for organ, inspection in work.inspector.inspections():
        _drawInspection(strokes, plane, inspection, whole=organ.segmentId == selectedId)
    for organ in filter(work.case.isVisible, work.case.state.organs):
        _drawKeySlices(strokes, plane, organ)
    gripped = work.tool.grip.mark.prompt if work.tool.grip else None
    for mark in marksOn(plane, work.case, filter(None, [*work.prompting.waiting, work.tool.draft])):
        _drawMark(strokes, plane, mark, highlighted=mark.prompt is gripped)
    if place:
        _drawPlace(strokes, plane, place)
    if (proposal := work.advisor.proposal) and plane.shows(proposal):
        _drawProposal(strokes, plane, proposal)


def caption(plane: SlicePlane, case: Case) -> str:
    """Names the organs of which this is a key slice, or that have a suggestion on it."""
    if plane.axis_ijk != case.empty.axis_ijk:
        return ""

    def lines() -> Iterator[str]:
        worked = [organ for organ in case.state.organs if plane.index in organ.work]
        for suggested, text in (
            (False, _("Key slice: {organs}")),
            (True, _("Suggested: {organs}")),
        ):
            if names := [o.name for o in worked if o.work[plane.index].suggested == suggested]:
                yield text.format(organs=", ".join(names))

    return "\n".join(lines())


def _drawMark(strokes: Strokes, plane: SlicePlane, mark: Mark, highlighted: bool) -> None:
    """A box, a plus or a minus in the organ's colour; dashed while it is only a suggestion."""
    color = _WHITE if highlighted else np.multiply(mark.organ.color, 255)
    if isinstance(mark.prompt, Box):
        corners = plane.outline(mark.prompt)
        strokes.loop(corners, 1.2, color, mark.suggested)
        strokes.dots(corners, 5, color)
        return
    centre = plane.toXy(np.array(mark.prompt.ijk))
    _drawSign(strokes, centre, mark.prompt.positive, color)
    if mark.suggested:
        strokes.dots(centre + 7 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]), 2, color)


def _drawSign(strokes: Strokes, centre: np.ndarray, positive: bool, color: ArrayLike) -> None:
    arms = np.array([[4, 0], [0, 4]][: 1 + positive])
    strokes.lines(centre - arms, centre + arms, 2.5, color)


def _drawProposal(strokes: Strokes, plane: SlicePlane, point: Point) -> None:
    """A white plus or minus in a diamond."""
    centre = plane.toXy(np.array(point.ijk))
    _drawSign(strokes, centre, point.positive, _WHITE)
    diamond = 14 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
    strokes.loop(centre + diamond, 1.5, _WHITE, dashed=False)


def _drawKeySlices(strokes: Strokes, plane: SlicePlane, organ: OrganState) -> None:
    """In a view across the axial slices, a tick on each side of the image at every key slice."""
    axial = organ.mask.axis_ijk
    if plane.axis_ijk == axial or not organ.keys:
        return
    (along,) = set(plane.axes_ijk) - {axial}
    last = plane.size_ijk[along] - 1
    for start, end in ((0, 0.04 * last), (0.96 * last, last)):
        ijk = np.zeros((2, len(organ.keys), 3))
        ijk[..., axial], ijk[0, :, along], ijk[1, :, along] = organ.keys, start, end
        starts, ends = plane.toXy(ijk)
        strokes.lines(starts, ends, 2, np.multiply(organ.color, 255))


def _drawPlace(strokes: Strokes, plane: SlicePlane, ijk: Index) -> None:
    """A ring around the place that the user was taken to."""
    if ijk[plane.axis_ijk] == plane.index:
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        ring = 16 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        strokes.loop(plane.toXy(np.array(ijk)) + ring, 1.5, _WHITE, dashed=False)


def _drawInspection(
    strokes: Strokes, plane: SlicePlane, inspection: Inspection, whole: bool
) -> None:
    if measurement := inspection.measurement:
        _drawRegion(strokes, plane, measurement.missed, MISSED)
        _drawRegion(strokes, plane, measurement.added, ADDED)
    _drawErrors(strokes, plane, inspection.errors, whole)


def _drawErrors(strokes: Strokes, plane: SlicePlane, errors: ErrorMap, whole: bool) -> None:
    here = np.flatnonzero(errors.points_ijk[:, plane.axis_ijk] == plane.index)
    values = scaled(errors, errors.values[here])
    scale = Scale.of(errors)
    kept = np.argsort(np.abs(values))
    if not whole:
        kept = kept[np.abs(values[kept]) > scale.notable]
    centres, colors = plane.toXy(errors.points_ijk[here[kept]]), scale.colors(values[kept])
    if scale.measured:
        # Each stroke is as long as its voxel, so that the line is solid across thick slices too.
        sides = plane.toXy(np.eye(3)[plane.axes_ijk]) - plane.toXy(np.zeros(3))
        short, long = sorted(sides, key=np.linalg.norm)
        width = max(2.5, float(np.linalg.norm(short)))
        half = long / 2 * max(0.0, 1 - width / float(np.linalg.norm(long)))
        strokes.lines(centres - half, centres + half, width, colors)
    else:
        # One dot for each few pixels of the view, with the worst value there.
        worst = -1 - np.unique(centres[::-1] // _DOT_SPACING, axis=0, return_index=True)[1]
        strokes.dots(centres[worst], 3.5, colors[worst])


def _drawRegion(strokes: Strokes, plane: SlicePlane, mask: SparseMask, color: tuple) -> None:
    """One rectangle for each run of pixels in a row."""
    pixels = mask.plane(plane.axis_ijk, plane.index)
    rows, columns = np.nonzero(np.diff(pixels, axis=1, prepend=False, append=False))
    corners = np.zeros((len(rows) // 2, 4, 3))
    columnAxis, rowAxis = plane.axes_ijk
    corners[..., columnAxis] = columns.reshape(-1, 2)[:, [0, 1, 1, 0]] - 0.5
    corners[..., rowAxis] = rows[::2, None] + np.array([-0.5, -0.5, 0.5, 0.5])
    strokes.quads(plane.toXy(corners), color, _REGION_ALPHA)
