"""A box on each slice that an organ runs through, and the ways to bend that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bapmos.geometry.field import Rect
from bapmos.segmenting.guidance import Span

Steps = tuple[float, float, float]
# A plane this far out, as a share of the half-width, only grazes the organ.
_GRAZING = 0.85


@dataclass(frozen=True, eq=False)
class Track:
    """Boxes on consecutive slices from `first`: `centres` and `sizes` are [N, (row, column)].

    `guided` [N] is how far each box is the user's, from 0 to 1.
    """

    first: int
    centres: np.ndarray
    sizes: np.ndarray
    guided: np.ndarray

    @classmethod
    def through(cls, boxes: Mapping[int, Rect]) -> "Track":
        """The track of the locator's boxes, with any gaps bridged."""
        known = np.array(sorted(boxes))
        indices = np.arange(known[0], known[-1] + 1)
        centres = _between(indices, known, np.array([boxes[k].centre for k in known]))
        sizes = _between(indices, known, np.array([boxes[k].size for k in known]))
        return cls(int(known[0]), centres, sizes, np.zeros(len(indices)))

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
        return half_width(self.box(self.widest), steps)

    def reach(self, steps: Steps) -> float:
        """Over how many slices what is known of one slice fades."""
        return max(0.6 * self.radius(steps) / steps[0], 0.2 * len(self.centres), 1.5)

    def overlap(self, other: "Track") -> float:
        """Intersection over union of the two stacks of boxes."""
        both = range(max(self.first, other.first), min(self.last, other.last) + 1)
        shared = sum(other.box(k).share_of(self.box(k)) * self.box(k).size.prod() for k in both)
        return float(shared / (self.sizes.prod(1).sum() + other.sizes.prod(1).sum() - shared))

    def cropped(self, first: int, last: int) -> "Track":
        """The part from `first` to `last`."""
        part = slice(first - self.first, last + 1 - self.first)
        return Track(first, self.centres[part], self.sizes[part], self.guided[part])

    def stretched(self, first: int, last: int) -> "Track":
        """Running from `first` to `last`, with its middle left in place if that is well inside."""
        old, new = [self.first - 0.5, self.last + 0.5], [first - 0.5, last + 0.5]
        middle = (self.first + self.last) / 2
        if abs(middle - (first + last) / 2) < (last - first) / 4:
            old.insert(1, middle)
            new.insert(1, middle)
        places = np.interp(np.arange(first, last + 1), new, old)
        return Track(
            first,
            _between(places, self.indices, self.centres),
            np.sqrt(_between(places, self.indices, self.sizes**2)),
            np.interp(places, self.indices, self.guided),
        )

    def mixed(self, other: "Track", share: float) -> "Track":
        """The track that is `share` of the way to `other`."""
        ends = np.rint((1 - share) * self.indices[[0, -1]] + share * other.indices[[0, -1]])
        a, b = (track.stretched(int(ends[0]), int(ends[1])) for track in (self, other))
        pairs = (a.centres, b.centres), (a.sizes, b.sizes), (a.guided, b.guided)
        return Track(a.first, *(start + share * (end - start) for start, end in pairs))

    def guided_as(self, other: "Track") -> "Track":
        """As much the user's as `other` is, on the same slices."""
        return replace(self, guided=np.interp(self.indices, other.indices, other.guided))

    def fitted(self, span: Span) -> "Track":
        """Stretched until it fills a 3D box, or its section fills a sagittal or coronal one."""
        if span.axis is None:
            track = self.stretched(span.first, span.last)
            return track._moved(track.hull, span.rect)
        if (cut := self._section(span)) is None:
            return self
        first, last = span.first - (cut.first - self.first), span.last + (self.last - cut.last)
        return self.stretched(first, last)._moved(cut.rect, span.rect)

    def keyed(self, boxes: Mapping[int, Rect], reach: float) -> "Track":
        """Bent through the boxes of sorted key slices, the less the further from them."""
        keys = list(boxes)
        at_keys, shares = np.array(keys) - self.first, fading(self.indices, keys, reach)
        shifts = np.array([box.centre for box in boxes.values()]) - self.centres[at_keys]
        # An ellipsoid's squared widths are what vary smoothly, even at its ends.
        squares = self.sizes**2
        growth = shares @ (np.array([box.size**2 for box in boxes.values()]) - squares[at_keys])
        for beyond, end in ((self.indices < keys[0], 0), (self.indices > keys[-1], -1)):
            growth[beyond] *= np.minimum(squares[beyond] / squares[at_keys[end]], 1)
        sizes = np.sqrt(np.maximum(squares + growth, np.maximum(0.05 * squares, 1)))
        guided = np.maximum(self.guided, shares.sum(1))
        return Track(self.first, self.centres + shares @ shifts, sizes, guided)

    def _moved(self, source: Rect, target: Rect) -> "Track":
        scale = target.size / source.size
        centres = target.centre + (self.centres - source.centre) * scale
        return Track(self.first, centres, self.sizes * scale, np.ones_like(self.guided))

    def _section(self, span: Span) -> Span | None:
        """Where a flat span's plane cuts the ellipses in the boxes, or None if it hardly does."""
        assert span.axis is not None
        normal, along = span.axis - 1, 2 - span.axis
        offsets = (span.plane + 0.5 - self.centres[:, normal]) / self.sizes[:, normal] * 2
        if np.abs(offsets).min() > _GRAZING:
            return None
        cut = np.flatnonzero(np.abs(offsets) < 1)
        halves = self.sizes[cut, along] / 2 * np.sqrt(1 - offsets[cut] ** 2)
        edges = span.rect.edges
        edges[along] = (self.centres[cut, along] - halves).min()
        edges[along + 2] = (self.centres[cut, along] + halves).max()
        first, last = (self.first + cut[[0, -1]]).tolist()
        return replace(span, first=first, last=last, rect=Rect(*edges))


def half_width(box: Rect, steps: Steps) -> float:
    """Half the geometric mean of a box's sides."""
    return float(np.sqrt((box.size * steps[1:]).prod()) / 2)


def fading(indices: np.ndarray, keys: Sequence[int], reach: float) -> np.ndarray:
    """How much each of the sorted `keys` says about each slice: [slices, keys].

    It is linear between neighbouring keys, and falls to nothing at twice `reach` from any.
    """
    distance = np.abs(indices[:, None] - keys).min(1)
    strength = np.clip(1 - (distance / (2 * reach)) ** 2, 0, 1) ** 2
    return _between(indices, np.array(keys), np.eye(len(keys))) * strength[:, None]


def _between(places: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(places, known, column) for column in values.T], 1)
