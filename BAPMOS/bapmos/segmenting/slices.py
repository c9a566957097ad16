"""Contours on single slices, from the prompts on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bapmos.geometry.field import Rect, Window, centres
from bapmos.geometry.masks import largest, radius, signed_depth, tidy
from bapmos.progress import Pause, carry_on
from bapmos.prompts.geometry import Click, SlicePrompt
from bapmos.segmenting.corrections import (
    apply_click,
    honours,
    move_edges,
    moved_edges,
    nearest_edge,
)
from bapmos.segmenting.evidence import Request
from bapmos.segmenting.guidance import Step
from bapmos.segmenting.outlook import outlook
from bapmos.segmenting.refining import refined
from bapmos.segmenting.scan import Scan

Place = tuple[str, int]
"""An organ and a slice."""

# A box whose contour fills less of it than this gets its ellipse, since the user's word wins.
_LEAST_FILL = 0.08
_BATCH = 16
# A claim on a pixel is a depth, plus multiples of this, which no depth reaches.
_RANK = 1e5
_SWALLOWED = 0.6


def draw(scan: Scan, requests: Sequence[Request], pause: Pause = carry_on) -> list[np.ndarray]:
    """The mask of each request, after the agent's clicks if those are automatic."""
    masks = []
    for start in range(0, len(requests), _BATCH):
        batch = requests[start : start + _BATCH]
        for request, (window, logits) in zip(batch, scan.logits(batch, pause), strict=True):
            masks.append(mask_from(scan, request, window, logits))
    return masks


def mask_from(scan: Scan, request: Request, window: Window, logits: np.ndarray) -> np.ndarray:
    """What `draw` makes of one request's `logits` in `window`."""
    mask = np.zeros(scan.frame.shape, bool)
    mask[window] = tidy(logits > 0, scan.blend(request.organ).parts)
    if request.guided == 1 and mask[window].sum() < _LEAST_FILL * request.box.size.prod():
        mask[window] = _ellipse(request.box, window)
    elif scan.automatic_clicks and not request.firm and scan.number(request.organ) is not None:
        better, _ = refined(scan, outlook(scan, request, window, logits), mask)
        mask[window] = better[window]
    return mask


def contour_slices(
    scan: Scan, steps: Mapping[Place, Sequence[Step]], pause: Pause = carry_on
) -> dict[Place, np.ndarray]:
    """Each slice's mask after its steps. The boxes that start slices are decoded together."""
    ordered = {place: _box_first(listed) for place, listed in steps.items()}
    starts = {
        place: scan.drawn(*place, listed[0])
        for place, listed in ordered.items()
        if isinstance(listed[0], Rect)
    }
    drawn = dict(zip(starts, draw(scan, list(starts.values()), pause), strict=True))
    return {
        place: _follow_steps(scan, place, listed, drawn.get(place))
        for place, listed in ordered.items()
    }


def _box_first(steps: Sequence[Step]) -> list[Step]:
    """The steps from the last exact mask on; with none, the first box goes before any click."""
    exact = [n for n, step in enumerate(steps) if isinstance(step, np.ndarray)]
    if exact:
        return list(steps[exact[-1] :])
    first = next((n for n, step in enumerate(steps) if isinstance(step, Rect)), 0)
    return [steps[first], *steps[:first], *steps[first + 1 :]]


def _follow_steps(
    scan: Scan, place: Place, steps: Sequence[Step], mask: np.ndarray | None
) -> np.ndarray:
    every_click = [step for step in steps if isinstance(step, Click)]
    if isinstance(steps[0], np.ndarray):
        mask = steps[0].copy()
    elif mask is None:
        mask = _from_clicks_alone(scan, place, every_click)
    box: Rect | None = None
    clicks: list[Click] = []
    for n, step in enumerate(steps):
        if isinstance(step, Click):
            clicks = [c for c in clicks if (c.row, c.column) != (step.row, step.column)] + [step]
        elif isinstance(step, Rect):
            # The first box has been drawn already, and one right after an exact mask is history.
            history = n == 1 and isinstance(steps[0], np.ndarray) and mask.any()
            if n > 0 and not history:
                mask = _with_box(scan, place, mask, box, step)
            box = step
        for click in clicks:
            if not honours(mask, click):
                mask = _with_click(scan, place, mask, click, clicks)
    for click in clicks:
        mask[click.row, click.column] = click.positive
    return mask


def _from_clicks_alone(scan: Scan, place: Place, clicks: Sequence[Click]) -> np.ndarray:
    """The suggested contour if the clicks are near it, or else the decoder's answer to them."""
    positives = [click for click in clicks if click.positive]
    if rough := scan.rough(*place):
        (mask,) = draw(scan, [scan.suggested(*place, rough)])
        if mask.any() and (not positives or any(_near(scan, mask, c) for c in positives)):
            return mask
    return _pointed_at(scan, place, clicks)


def _pointed_at(scan: Scan, place: Place, clicks: Sequence[Click]) -> np.ndarray:
    anchors = np.zeros(scan.frame.shape, bool)
    for click in clicks:
        anchors[click.row, click.column] = click.positive
    if not anchors.any():
        return anchors
    (field,) = scan.decode([(*place, SlicePrompt(None, tuple(clicks)), None)])
    logits = field.at(*centres(Rect(0, 0, *anchors.shape).window(anchors.shape)))
    # Where the decoder sees nothing at any click, the level is lowered until it does.
    mask = largest(logits > min(0, logits[anchors].max() - 0.5), 0, anchors)
    return tidy(mask, len(clicks))


def _with_box(
    scan: Scan, place: Place, mask: np.ndarray, old: Rect | None, new: Rect
) -> np.ndarray:
    covered = np.zeros_like(mask)
    covered[new.window(mask.shape)] = True
    # A box over a contour is a correction, so its edges are meant. Other pieces are left alone.
    piece = largest(mask, 0, covered)
    (fresh,) = draw(scan, [replace(scan.drawn(*place, new), firm=bool(piece.any()))])
    if piece.any():
        old = old or Rect.around(piece)
        if moved_edges(old, new).sum() <= 2:
            fresh = move_edges(piece, old, new, fresh, scan.steps[1:])
    return mask & ~piece | fresh


def _with_click(
    scan: Scan, place: Place, mask: np.ndarray, click: Click, clicks: Sequence[Click]
) -> np.ndarray:
    if click.positive and not (mask.any() and _near(scan, mask, click)):
        return mask | _pointed_at(scan, place, [click, *(c for c in clicks if not c.positive)])
    (proposal,) = scan.decode([(*place, SlicePrompt(Rect.around(mask), tuple(clicks)), None)])
    return apply_click(mask, click, proposal, clicks, scan.steps[1:])


def _near(scan: Scan, mask: np.ndarray, click: Click) -> bool:
    """Whether a click is close enough to a mask to be about that mask."""
    sampling = scan.steps[1:]
    gap = 0 if mask[click.row, click.column] else np.hypot(*nearest_edge(mask, click, sampling))
    return bool(gap <= max(radius(mask, sampling), 3 * max(sampling)))


def _ellipse(box: Rect, window: Window) -> np.ndarray:
    rows, columns = centres(window)
    down, across = (rows - box.centre[0]) / box.size[0], (columns - box.centre[1]) / box.size[1]
    return np.hypot(down[:, None], across) <= 0.5


def separate(
    masks: Mapping[str, np.ndarray],
    rivals: Sequence[tuple[str, str]],
    steps: Mapping[str, Sequence[Step]],
    sampling: tuple[float, float],
) -> None:
    """On one slice, give each pixel that two `rivals` claim to one of them, in place.

    An exact mask wins, then a click, then any prompt, then an organ that the other would swallow,
    and else the organ that the pixel lies deeper in. Two exact masks are left as they were made.
    """
    for pair in rivals:
        first, second = (masks.get(name) for name in pair)
        if first is None or second is None or not (shared := first & second).any():
            continue
        window = Rect.around(shared).grown(0.1, 3).window(shared.shape)
        claims = [_claim(masks[name], steps.get(name, ()), window, sampling) for name in pair]
        smaller = int(second.sum() < first.sum())
        claims[smaller] += _RANK * (shared.sum() > _SWALLOWED * (first, second)[smaller].sum())
        shared = shared[window] & ~(np.isinf(claims[0]) & np.isinf(claims[1]))
        first[window] &= ~(shared & (claims[0] < claims[1]))
        second[window] &= ~(shared & (claims[0] >= claims[1]))


def _claim(
    mask: np.ndarray, steps: Sequence[Step], window: Window, sampling: tuple[float, float]
) -> np.ndarray:
    claim = signed_depth(mask[window], sampling).astype(float)
    size = radius(mask, sampling)
    rows, columns = centres(window)
    claim += 2 * _RANK * bool(steps)
    for step in steps:
        if isinstance(step, np.ndarray):
            claim[step[window]] = np.inf
        elif isinstance(step, Click) and step.positive:
            down, across = (rows - step.row - 0.5) * sampling[0], columns - step.column - 0.5
            apart = np.hypot(down[:, None], across * sampling[1])
            claim += _RANK * (4 * (apart < size / 4) + 1000 * (apart == 0))
    return claim
