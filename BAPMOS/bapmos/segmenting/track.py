"""Where an organ runs through a volume: a box on each slice, from a prior bent to the prompts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bapmos.geometry.field import Rect
from bapmos.segmenting.guidance import Span

Steps = tuple[float, float, float]
# If it covers less than this of each of the user's boxes, the locator found something else.
_LEAST_AGREEMENT = 0.3
# A key slice is near an end if it is this narrow for the organ, and this narrow for its place.
_NARROW, _NARROWER = 0.6, 0.8
# A plane this far out, as a share of the half-width, only grazes the organ.
_GRAZING = 0.85


@dataclass(frozen=True, eq=False)
class Track:
    """Boxes on consecutive slices from `first`: `centres` and `sizes` are [N, (row, column)].

    `sources` [N] is the locator's slice whose shape each box takes; a geometric prior has none.
    `guided` [N] is how far each box is the user's, from 0 to 1.
    """

    first: int
    centres: np.ndarray
    sizes: np.ndarray
    guided: np.ndarray
    sources: np.ndarray | None = None

    @property
    def indices(self) -> np.ndarray:
        """The slices."""
        return self.first + np.arange(len(self.centres))

    @property
    def last(self) -> int:
        """The last slice."""
        return self.first + len(self.centres) - 1

    @property
    def widest(self) -> int:
        """The slice with the largest box."""
        return self.first + int(self.sizes.prod(1).argmax())

    @property
    def hull(self) -> Rect:
        """The box around all the boxes."""
        low, high = (self.centres - self.sizes / 2).min(0), (self.centres + self.sizes / 2).max(0)
        return Rect(*low.tolist(), *high.tolist())

    def box(self, index: int) -> Rect:
        """The box on a slice, or on the nearest one."""
        n = np.clip(index, self.first, self.last) - self.first
        return Rect.centred(self.centres[n], self.sizes[n])

    def radius(self, steps: Steps) -> float:
        """The widest box's mean half-extent."""
        return float(np.sqrt((self.sizes * steps[1:]).prod(1).max()) / 2)

    def reach(self, steps: Steps) -> float:
        """Over how many slices what is known of one slice fades."""
        return max(0.6 * self.radius(steps) / steps[0], 0.2 * len(self.centres), 1.5)

    def stretched(self, first: int, last: int) -> "Track":
        """Running from `first` to `last`, with its middle left in place if that is well inside."""
        old, new = [self.first - 0.5, self.last + 0.5], [first - 0.5, last + 0.5]
        middle = (self.first + self.last) / 2
        if abs(middle - (first + last) / 2) < (last - first) / 4:
            old.insert(1, middle)
            new.insert(1, middle)
        places = np.interp(np.arange(first, last + 1), new, old)
        nearest = np.clip(np.rint(places).astype(int) - self.first, 0, len(self.centres) - 1)
        return Track(
            first,
            _between(places, self.indices, self.centres),
            np.sqrt(_between(places, self.indices, self.sizes**2)),
            self.guided[nearest],
            None if self.sources is None else self.sources[nearest],
        )

    def moved(self, source: Rect, target: Rect) -> "Track":
        """Shifted and scaled in plane, at the user's word."""
        scale = target.size / source.size
        centres = target.centre + (self.centres - source.centre) * scale
        return replace(self, centres=centres, sizes=self.sizes * scale, guided=self.guided * 0 + 1)

    def section(self, span: Span) -> Span | None:
        """Where a flat span's plane cuts the ellipses in the boxes, or None if it hardly does."""
        assert span.axis is not None
        normal, along = span.axis - 1, 2 - span.axis
        offsets = (span.plane + 0.5 - self.centres[:, normal]) / self.sizes[:, normal] * 2
        cut = np.flatnonzero(np.abs(offsets) < 1)
        if np.abs(offsets).min() > _GRAZING:
            return None
        halves = self.sizes[cut, along] / 2 * np.sqrt(1 - offsets[cut] ** 2)
        edges = span.rect.edges
        edges[along] = (self.centres[cut, along] - halves).min()
        edges[along + 2] = (self.centres[cut, along] + halves).max()
        return Span(self.first + int(cut[0]), self.first + int(cut[-1]), Rect(*edges), span.axis)


def plan_track(
    located: Mapping[int, Rect],
    keys: Mapping[int, Rect | None],
    spans: Sequence[Span],
    open_ended: bool,
    steps: Steps,
    count: int,
) -> Track | None:
    """The track from the locator's boxes, the key slices' (None if empty) and the spans."""
    boxes = {index: box for index, box in sorted(keys.items()) if box is not None}
    spans = [span for span in spans if span.last >= span.first]
    track = _from_locator(located) if located else None
    if track is None or not _agrees(track, boxes, spans):
        if not boxes and not spans:
            return None
        track = _geometric(boxes, spans, open_ended, steps)
    # Each fit may undo the one before, so those that say most about the organ come last.
    centre = track.hull.centre
    for span in sorted(spans, key=lambda s: (s.axis is None, -abs(s.rect.centre - centre).sum())):
        track = _fit_span(track, span)
    first, last = _extent(track, boxes, bool(spans), open_ended, steps)
    inner = list(boxes) or [track.widest]
    empty = [index for index, box in keys.items() if box is None]
    first = max([first, 0, *(k + 1 for k in empty if k <= min(inner))])
    last = min([last, count - 1, *(k - 1 for k in empty if k > max(inner))])
    if first > last:
        return None
    # The locator's shapes belong to their slices, so a shorter organ is cut, not squeezed.
    whole = track.stretched(min(first, track.first), max(last, track.last))
    return _cropped(_through_keys(whole, boxes, steps) if boxes else whole, first, last)


def _extent(
    track: Track, boxes: Mapping[int, Rect], spanned: bool, open_ended: bool, steps: Steps
) -> tuple[int, int]:
    """The first and last slice: the track's, unless a key slice is beyond one or closes it."""
    if spanned or not boxes or track.sources is None:
        return min([track.first, *boxes]), max([track.last, *boxes])
    radii = dict(zip(boxes, _radii(boxes, steps), strict=True))
    low, high = _ends(boxes, max(track.radius(steps), *radii.values()), open_ended, steps)

    def closes(index: int) -> bool:
        (expected,) = _radii({index: track.box(index)}, steps)
        return radii[index] < min(_NARROW * track.radius(steps), _NARROWER * expected)

    first, last, lowest, highest = track.first, track.last, min(boxes), max(boxes)
    if lowest < first or (lowest < track.widest and closes(lowest)):
        first = low
    if highest > last or (highest > track.widest and closes(highest)):
        last = high
    return first, last


def fading(indices: np.ndarray, keys: Sequence[int], reach: float) -> np.ndarray:
    """How much each of the sorted `keys` says about each slice: [slices, keys].

    It is linear between neighbouring keys, and falls to nothing at twice `reach` from any.
    """
    distance = np.abs(indices[:, None] - keys).min(1)
    strength = np.clip(1 - (distance / (2 * reach)) ** 2, 0, 1) ** 2
    return _between(indices, np.array(keys), np.eye(len(keys))) * strength[:, None]


def _between(places: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(places, known, column) for column in values.T], 1)


def _cropped(track: Track, first: int, last: int) -> Track:
    part = slice(first - track.first, last + 1 - track.first)
    sources = None if track.sources is None else track.sources[part]
    return Track(first, track.centres[part], track.sizes[part], track.guided[part], sources)


def _from_locator(located: Mapping[int, Rect]) -> Track:
    known = np.array(sorted(located))
    indices = np.arange(known[0], known[-1] + 1)
    centres = _between(indices, known, np.array([located[k].centre for k in known]))
    sizes = _between(indices, known, np.array([located[k].size for k in known]))
    sources = known[np.abs(indices[:, None] - known).argmin(1)]
    return Track(int(known[0]), centres, sizes, np.zeros(len(indices)), sources)


def _agrees(track: Track, boxes: Mapping[int, Rect], spans: Sequence[Span]) -> bool:
    # A key slice at an end may lie beyond a stray tail of the track, so the hull is what counts.
    near = range(track.first - len(track.centres) // 2, track.last + len(track.centres) // 2 + 1)
    covered = [track.hull.share_of(box) * (index in near) for index, box in boxes.items()]
    for span in spans:
        shared = track.first <= span.last and span.first <= track.last
        covered.append(track.hull.share_of(span.rect) * shared)
    return max(covered, default=1) >= _LEAST_AGREEMENT


def _radii(boxes: Mapping[int, Rect], steps: Steps) -> list[float]:
    return [float(np.sqrt((box.size * steps[1:]).prod()) / 2) for box in boxes.values()]


def _ends(
    boxes: Mapping[int, Rect], widest: float, open_ended: bool, steps: Steps
) -> tuple[int, int]:
    """Where a ball of radius `widest` would close beyond the outermost key slices."""
    radii = _radii(boxes, steps)
    caps = [(widest - np.sqrt(widest**2 - r**2)) / steps[0] for r in (radii[0], radii[-1])]
    if open_ended and len(boxes) > 1:
        caps = [0, 0]
    return min(boxes) - int(caps[0]), max(boxes) + int(caps[1])


def _geometric(
    boxes: Mapping[int, Rect], spans: Sequence[Span], open_ended: bool, steps: Steps
) -> Track:
    """An ellipsoid around all the prompts; for an open-ended organ, nearer to a tube."""
    rects = [*boxes.values(), *(span.rect for span in spans)]
    hull = rects[0]
    for rect in rects:
        hull = hull.hull(rect)
    if spans:
        first, last = min(span.first for span in spans), max(span.last for span in spans)
    else:
        first, last = _ends(boxes, max(_radii(boxes, steps)), open_ended, steps)
    count = last + 1 - first
    # Sagittal or coronal boxes say little of the width across them, so a ball's is assumed.
    across = np.sqrt(count * steps[0] * max((r.size * steps[1:]).max() for r in rects)) / np.array(
        steps[1:]
    )
    unbounded = [not boxes and all(span.axis == axis for span in spans) for axis in (1, 2)]
    size = np.where(unbounded, np.maximum(1.5 * hull.size, across), hull.size)
    heights = np.abs((np.arange(count) + 0.5) / count * 2 - 1)
    profile = np.sqrt(1 - heights ** (8 if open_ended else 2.5))
    return Track(first, np.tile(hull.centre, (count, 1)), size * profile[:, None], np.ones(count))


def _fit_span(track: Track, span: Span) -> Track:
    if span.axis is None:
        track = track.stretched(span.first, span.last)
        return track.moved(track.hull, span.rect)
    if (cut := track.section(span)) is None:
        return track
    first, last = span.first - (cut.first - track.first), span.last + (track.last - cut.last)
    return track.stretched(first, last).moved(cut.rect, span.rect)


def _through_keys(track: Track, boxes: Mapping[int, Rect], steps: Steps) -> Track:
    keys = list(boxes)
    at_keys = np.array(keys) - track.first
    shares = fading(track.indices, keys, np.inf if track.sources is None else track.reach(steps))
    shifts = shares @ (np.array([box.centre for box in boxes.values()]) - track.centres[at_keys])
    # An ellipsoid's squared widths are what vary smoothly, even at its ends.
    squares = track.sizes**2
    growth = shares @ (np.array([box.size**2 for box in boxes.values()]) - squares[at_keys])
    for beyond, end in ((track.indices < keys[0], 0), (track.indices > keys[-1], -1)):
        growth[beyond] *= np.minimum(squares[beyond] / squares[at_keys[end]], 1)
    return replace(
        track,
        centres=track.centres + shifts,
        sizes=np.sqrt(np.maximum(squares + growth, np.maximum(0.05 * squares, 1))),
        guided=np.maximum(track.guided, shares.sum(1)),
    )
