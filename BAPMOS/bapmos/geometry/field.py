"""Smooth functions over a slice, and the rectangles that bound them.

Positions are continuous (row, column) coordinates in which pixel n covers n to n + 1.
"""

from dataclasses import dataclass

import numpy as np

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Rect:
    """A rectangle by its edges."""

    top: float
    left: float
    bottom: float
    right: float

    @classmethod
    def around(cls, mask: np.ndarray) -> "Rect":
        """The tight bounds of a mask that is not empty."""
        rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
        return cls(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)

    @classmethod
    def covering(cls, window: Window) -> "Rect":
        """The outer edges of a window's pixels."""
        return cls(window[0].start, window[1].start, window[0].stop, window[1].stop)

    @classmethod
    def centred(cls, centre: np.ndarray, size: np.ndarray) -> "Rect":
        """The rectangle with that (row, column) centre and size."""
        return cls(*(centre - size / 2).tolist(), *(centre + size / 2).tolist())

    @property
    def edges(self) -> np.ndarray:
        """Top, left, bottom, right."""
        return np.array([self.top, self.left, self.bottom, self.right], float)

    @property
    def size(self) -> np.ndarray:
        """Height and width."""
        return self.edges[2:] - self.edges[:2]

    @property
    def centre(self) -> np.ndarray:
        """Row and column."""
        return (self.edges[2:] + self.edges[:2]) / 2

    def grown(self, share: float, pixels: float = 0) -> "Rect":
        """With each side moved out by `share` of the extent, plus `pixels`."""
        return Rect.centred(self.centre, self.size * (1 + 2 * share) + 2 * pixels)

    def hull(self, other: "Rect") -> "Rect":
        """The smallest rectangle around both."""
        low, high = np.minimum(self.edges, other.edges), np.maximum(self.edges, other.edges)
        return Rect(*low[:2].tolist(), *high[2:].tolist())

    def share_of(self, other: "Rect") -> float:
        """How much of `other` it covers."""
        low, high = np.maximum(self.edges, other.edges), np.minimum(self.edges, other.edges)
        return float(np.maximum(high[2:] - low[:2], 0).prod() / max(other.size.prod(), 1e-9))

    def overlap(self, other: "Rect") -> float:
        """Intersection over union."""
        shared = self.share_of(other) * other.size.prod()
        return float(shared / max(self.size.prod() + other.size.prod() - shared, 1e-9))

    def window(self, shape: tuple[int, ...]) -> Window:
        """The pixels that it touches on a slice of `shape`; at least one."""
        top, left = np.clip(np.floor(self.edges[:2]), 0, np.subtract(shape, 1)).astype(int)
        bottom, right = np.clip(np.ceil(self.edges[2:]), (top + 1, left + 1), shape).astype(int)
        return slice(int(top), int(bottom)), slice(int(left), int(right))


def centres(window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a window's rows and columns."""
    rows, columns = (np.arange(s.start, s.stop, s.step, dtype=np.float32) + 0.5 for s in window)
    return rows, columns


def interpolate(values: np.ndarray, indices: np.ndarray, axis: int) -> np.ndarray:
    """`values` at fractional `indices` along `axis`: linear between samples, constant beyond."""
    last = values.shape[axis] - 1
    indices = np.clip(indices, 0, last)
    below = indices.astype(np.intp)
    shape = [-1 if n == axis % values.ndim else 1 for n in range(values.ndim)]
    share = (indices - below).astype(np.float32).reshape(shape)
    low = values.take(below, axis)
    return low + share * (values.take(np.minimum(below + 1, last), axis) - low)


@dataclass(frozen=True, eq=False)
class Field:
    """Samples [rows, columns] that tile `extent`, at a resolution of their own."""

    values: np.ndarray
    extent: Rect

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The bilinear values on the lattice of those positions."""
        density = np.divide(self.values.shape, self.extent.size)
        narrow = interpolate(self.values, (columns - self.extent.left) * density[1] - 0.5, 1)
        return interpolate(narrow, (rows - self.extent.top) * density[0] - 0.5, 0)

    def moved(self, source: Rect, target: Rect) -> "Field":
        """Shifted and stretched, so that what lay in `source` lies in `target`."""
        scale = target.size / source.size
        centre = target.centre + (self.extent.centre - source.centre) * scale
        return Field(self.values, Rect.centred(centre, self.extent.size * scale))
