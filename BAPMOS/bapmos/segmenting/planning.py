"""Decides an organ's track: the locator's, a plain shape's or a mix, bent to the prompts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bapmos.geometry.field import Rect
from bapmos.segmenting.guidance import Span
from bapmos.segmenting.track import Steps, Track, half_width

# If it covers less than this of each of the user's boxes, the locator found something else.
_LEAST_AGREEMENT = 0.3
# Between these overlaps with what the prompts made of it, the locator goes from doubted to trusted.
_TRUST = (0.65, 0.9)
# A key slice is near an end if it is this narrow for the organ, and this narrow for its place.
_NARROW, _NARROWER = 0.6, 0.8
# Exponents of the plain shape's profile along K: nearly an ellipsoid, and nearly a tube.
_ROUND, _TUBULAR = 2.2, 8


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
    # A key slice that lies beside the whole organ's box is kept, but says nothing of the rest.
    for whole in (span.rect for span in spans if span.axis is None):
        boxes = {index: box for index, box in boxes.items() if whole.share_of(box)}
    hints = _Hints(boxes, [span for span in spans if span.last >= span.first], open_ended, steps)
    prior = Track.through(located) if located else None
    if prior is not None and hints.agree_with(prior):
        track = hints.bend(prior)
        # A tube can wind, so no plain shape describes it better than the locator does.
        if hints.outline(track) and not open_ended:
            doubt = float(np.interp(prior.overlap(track), _TRUST, (1, 0)))
            track = track.mixed(hints.plain_track(), doubt)
    elif hints.boxes or hints.spans:
        track = hints.plain_track()
    else:
        return None
    inner = list(boxes) or [track.widest]
    empty = [index for index, box in keys.items() if box is None]
    first = max([track.first, 0, *(k + 1 for k in empty if k <= min(inner))])
    last = min([track.last, count - 1, *(k - 1 for k in empty if k > max(inner))])
    return track.cropped(first, last) if first <= last else None


@dataclass(frozen=True, eq=False)
class _Hints:
    """The boxes of the key slices, in order, and the spans."""

    boxes: Mapping[int, Rect]
    spans: Sequence[Span]
    open_ended: bool
    steps: Steps

    def agree_with(self, track: Track) -> bool:
        """Whether the track is about the thing that was prompted."""
        margin = len(track.centres) // 2
        near = range(track.first - margin, track.last + margin + 1)
        covered = [track.hull.share_of(box) * (k in near) for k, box in self.boxes.items()]
        for span in self.spans:
            shared = track.first <= span.last and span.first <= track.last
            covered.append(track.hull.share_of(span.rect) * shared)
        return max(covered, default=1) >= _LEAST_AGREEMENT

    def outline(self, track: Track) -> bool:
        """Whether the prompts alone say where the organ runs, from end to end."""
        keys = list(self.boxes)
        spread = len(keys) > 2 and keys[-1] - keys[0] >= 0.75 * (track.last - track.first)
        return bool(self.spans) or spread

    def bend(self, track: Track, reach: float | None = None) -> Track:
        """The track fitted to the spans, and then through the key slices."""
        # Each fit may undo the one before, so those that say most about the organ come last.
        centre = track.hull.centre
        for span in sorted(
            self.spans, key=lambda s: (s.axis is None, -abs(s.rect.centre - centre).sum())
        ):
            track = track.fitted(span)
        if not self.boxes:
            return track
        first, last = self._extent(track)
        # The locator's boxes belong to their slices, so a shorter organ is cut, not squeezed.
        track = track.stretched(min(first, track.first), max(last, track.last))
        return track.keyed(self.boxes, reach or track.reach(self.steps)).cropped(first, last)

    def plain_track(self) -> Track:
        """An ellipsoid through the prompts; for an open-ended organ, nearer to a tube."""
        spans, in_plane = self.spans, np.array(self.steps[1:])
        rects = [*self.boxes.values(), *(span.rect for span in spans)]
        hull = reduce(Rect.hull, rects)
        if spans:
            first, last = min(span.first for span in spans), max(span.last for span in spans)
        else:
            first, last = self._ball_ends(0)
        count = last + 1 - first
        # Sagittal or coronal boxes say little of the width across them, so a ball's is assumed.
        ball = np.sqrt(count * self.steps[0] * max((r.size * in_plane).max() for r in rects))
        unbounded = [not self.boxes and all(s.axis == axis for s in spans) for axis in (1, 2)]
        size = np.where(unbounded, np.maximum(1.5 * hull.size, ball / in_plane), hull.size)
        heights = np.abs((np.arange(count) + 0.5) / count * 2 - 1)
        profile = np.sqrt(1 - heights ** (_TUBULAR if self.open_ended else _ROUND))
        centres = np.tile(hull.centre, (count, 1))
        return self.bend(Track(first, centres, size * profile[:, None], np.ones(count)), np.inf)

    def _extent(self, track: Track) -> tuple[int, int]:
        """The first and last slice: the track's, unless a key slice is beyond one or closes it."""
        first, last, lowest, highest = track.first, track.last, min(self.boxes), max(self.boxes)
        if self.spans:
            return min(first, lowest), max(last, highest)
        low, high = self._ball_ends(track.radius(self.steps))

        def closes(index: int) -> bool:
            expected = half_width(track.box(index), self.steps)
            limit = min(_NARROW * track.radius(self.steps), _NARROWER * expected)
            return half_width(self.boxes[index], self.steps) < limit

        if lowest < first or (lowest < track.widest and closes(lowest)):
            first = low
        if highest > last or (highest > track.widest and closes(highest)):
            last = high
        return first, last

    def _ball_ends(self, radius: float) -> tuple[int, int]:
        """Where a ball of at least that radius would close beyond the outermost key slices."""
        radii = np.array([half_width(box, self.steps) for box in self.boxes.values()])
        radius = max(radius, radii.max())
        caps = (radius - np.sqrt(radius**2 - radii[[0, -1]] ** 2)) / self.steps[0]
        if self.open_ended and len(radii) > 1:
            caps *= 0
        return min(self.boxes) - int(caps[0]), max(self.boxes) + int(caps[1])
