"""One organ through a whole volume."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy import ndimage

from bapmos.geometry.field import Rect
from bapmos.geometry.masks import largest, signed_depth, tidy
from bapmos.metrics.surface import bounds
from bapmos.organs import Organ
from bapmos.progress import Pause
from bapmos.prompts.geometry import Click
from bapmos.segmenting.evidence import OUTSIDE, Request
from bapmos.segmenting.guidance import Guidance, Span
from bapmos.segmenting.planning import plan_track
from bapmos.segmenting.scan import Scan
from bapmos.segmenting.slices import contour_slices, draw
from bapmos.segmenting.track import Track, fading

# Logits are smoothed along K over this share of the organ's radius.
_SMOOTHING = 0.1
_BATCH = 8
_PASSES = 2

OnSlice = Callable[[int, np.ndarray, float], None]
"""Takes a slice's index, its provisional mask, and the share of the organ that is done."""


def contour_frames(
    scan: Scan, organ: Organ, guidance: Guidance, pause: Pause, on_slice: OnSlice
) -> np.ndarray:
    """The organ's mask [K, J, I] on frames that have nothing to do with each other."""
    masks = np.zeros(scan.grid.shape, bool)
    for k in range(scan.count):
        if k in guidance.slices:
            place = organ.name, k
            masks[k] = contour_slices(scan, {place: guidance.slices[k]}, pause)[place]
        elif rough := scan.rough(organ.name, k, pause):
            (masks[k],) = draw(scan, [scan.suggested(organ.name, k, rough)], pause)
        on_slice(k, masks[k], (k + 1) / scan.count)
    return masks


def contour_volume(
    scan: Scan, organ: Organ, guidance: Guidance, pause: Pause, on_slice: OnSlice
) -> np.ndarray:
    """The organ's mask [K, J, I]: exact on key slices, and smooth between them."""
    name, spans = organ.name, guidance.spans
    located = {k: r.box for k in range(scan.count) if (r := scan.rough(name, k, pause))}

    def keyed(steps: Mapping[int, list]) -> dict[int, np.ndarray]:
        found = contour_slices(scan, {(name, k): listed for k, listed in steps.items()}, pause)
        return {k: mask for (_, k), mask in found.items()}

    def report(passes: int, index: int, mask: np.ndarray, share: float) -> None:
        on_slice(index, mask, (passes + share) / _PASSES)

    def solve(keys: Mapping[int, np.ndarray]) -> np.ndarray:
        boxes = {k: Rect.around(mask) if mask.any() else None for k, mask in keys.items()}
        # A contour lies a little inside its box, and would shrink again on the slices between.
        boxes |= {
            k: s[0] for k, s in guidance.slices.items() if len(s) == 1 and isinstance(s[0], Rect)
        }
        masks, prior, track = np.zeros(scan.grid.shape, bool), located, None
        # The first pass pulls the boxes towards the image's edges, so a second starts from it.
        for done in range(_PASSES):
            planned = plan_track(prior, boxes, spans, organ.open_ended, scan.steps, scan.count)
            if planned is None:
                break
            track = planned if track is None else planned.guided_as(track)
            masks[:] = False
            _decode_along(scan, name, track, masks, pause, partial(report, done))
            prior = {k: Rect.around(mask) for k, mask in enumerate(masks) if mask.any()}
        _impose(scan, name, masks, keys, spans, track.reach(scan.steps) if track else 1)
        return masks

    # Clicks on a slice with no box correct what the rest gives there, if the rest gives anything.
    clicked = {k: s for k, s in guidance.slices.items() if all(isinstance(c, Click) for c in s)}
    keys = keyed({k: steps for k, steps in guidance.slices.items() if k not in clicked})
    if not clicked:
        return solve(keys)
    if keys or spans:
        first = solve(keys)
        clicked = {k: [first[k], *steps] for k, steps in clicked.items()}
    # Negative clicks alone, on a slice where nothing was found, do not say that it is empty.
    found = {k: m for k, m in keyed(clicked).items() if m.any() or located or keys or spans}
    return solve(keys | found) if found else np.zeros(scan.grid.shape, bool)


def _decode_along(
    scan: Scan, organ: str, track: Track, masks: np.ndarray, pause: Pause, on_slice: OnSlice
) -> None:
    requests = [_request(scan, organ, track, n) for n in range(len(track.indices))]
    hull = requests[0].region
    for request in requests:
        hull = hull.hull(request.region)
    rows, columns = hull.window(scan.frame.shape)
    block = masks[track.first : track.last + 1, rows, columns]
    logits = np.full(block.shape, OUTSIDE, np.float32)
    for start in range(0, len(requests), _BATCH):
        found = scan.logits(requests[start : start + _BATCH], pause)
        for n, (window, values) in enumerate(found, start):
            top, left = window[0].start - rows.start, window[1].start - columns.start
            logits[n, top : top + values.shape[0], left : left + values.shape[1]] = values
            provisional = np.zeros(scan.frame.shape, bool)
            provisional[window] = values > 0
            on_slice(track.first + n, provisional, (n + 1) / len(requests))
    sigma = _SMOOTHING * track.radius(scan.steps) / scan.steps[0]
    logits = ndimage.gaussian_filter1d(logits, sigma, axis=0, mode="nearest", truncate=2.5)
    for plane, values in zip(block, logits, strict=True):
        pause()
        plane[:] = tidy(values > 0, scan.blend(organ).parts)


def _request(scan: Scan, organ: str, track: Track, n: int) -> Request:
    index = track.first + n
    box, rough, guided = track.box(index), scan.rough(organ, index), float(track.guided[n])
    if rough is None or guided > 0.5:
        return scan.drawn(organ, index, box)
    return scan.suggested(organ, index, rough.moved(box), guided)


def _impose(
    scan: Scan,
    organ: str,
    masks: np.ndarray,
    keys: Mapping[int, np.ndarray],
    spans: list[Span],
    reach: float,
) -> None:
    """Make `masks` agree with the user's planes, carry that to their neighbours, and tidy up."""
    steps, anchors = scan.steps, np.zeros(masks.shape, bool)
    exact: list[tuple[int, Mapping[int, np.ndarray]]] = []
    for axis in (1, 2):
        flat = [span for span in spans if span.axis == axis]
        planes = {span.plane: _plane(masks, span) for span in flat}
        _follow(masks, axis, planes, reach * steps[0] / steps[axis] / 2, steps)
        exact.append((axis, {span.plane: span.mask for span in flat if span.mask is not None}))
    _follow(masks, 0, keys, reach / 2, steps)
    exact.append((0, keys))
    for span in spans:
        if span.axis is None:
            held = [span.first, span.last, *(k for k, mask in keys.items() if mask.any())]
            masks[: min(held)] = masks[max(held) + 1 :] = False

    def stamp(target: np.ndarray) -> None:
        for axis, planes in exact:
            for index, plane in planes.items():
                target.swapaxes(0, axis)[index] = plane if axis < 2 else plane.T

    stamp(anchors)
    stamp(masks)
    if window := bounds(masks):
        # A thin organ can shift by more than its width between thick slices.
        shift = 2 * int(steps[0] / min(steps[1:]) / 2) + 1
        joined = ndimage.maximum_filter(masks[window], (3, shift, shift))
        masks[window] &= largest(joined, scan.blend(organ).parts, anchors[window])


def _plane(masks: np.ndarray, span: Span) -> np.ndarray:
    """What a flat span allows on its plane: its mask, or what lies within its box."""
    assert span.axis is not None
    if span.mask is not None:
        return span.mask
    within = slice(span.first, span.last + 1), span.rect.window(masks.shape[1:])[2 - span.axis]
    plane = np.zeros_like(masks.take(0, span.axis))
    plane[within] = masks.take(span.plane, span.axis)[within]
    return plane


def _follow(
    masks: np.ndarray,
    axis: int,
    planes: Mapping[int, np.ndarray],
    reach: float,
    steps: tuple[float, float, float],
) -> None:
    """Move the contours near each plane as the plane's own contour has to move, in place."""
    stack = np.moveaxis(masks, axis, 0)
    keys = sorted(k for k, plane in planes.items() if plane.any() and stack[k].any())
    if not any((planes[k] != stack[k]).any() for k in keys):
        return
    sampling = [step for n, step in enumerate(steps) if n != axis]
    used = np.logical_or.reduce([stack.any(0), *(planes[k] for k in keys)])
    window = Rect.around(used).grown(0.1, 2).window(used.shape)
    moves = [
        signed_depth(planes[k][window], sampling) - signed_depth(stack[k][window], sampling)
        for k in keys
    ]
    for plane, shares in zip(stack, fading(np.arange(len(stack)), keys, reach), strict=True):
        if shares.any() and plane.any():
            move = sum(share * each for share, each in zip(shares, moves, strict=True) if share)
            plane[window] = signed_depth(plane[window], sampling) + move > 0
