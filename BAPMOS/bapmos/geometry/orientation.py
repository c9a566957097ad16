"""One canonical orientation, whatever order and direction a file stores its axes in."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from bapmos.geometry.grid import Grid, Index
from bapmos.geometry.image import Image, Segmentation


@dataclass(frozen=True)
class Orientation:
    """The flips and axis swaps that bring I, J, K nearest to left, posterior, superior.

    Canonical axis n is the stored axis `axes_ijk[n]`, reversed if `flips_ijk[n]`. Nothing is
    resampled. The frames of a stack, and a single slice, always end up along K.
    """

    stored: Grid
    axes_ijk: tuple[int, ...]
    flips_ijk: tuple[bool, ...]

    @classmethod
    def of(cls, grid: Grid) -> "Orientation":
        """The orientation of `grid`."""
        direction = np.reshape(grid.direction_lps, (3, 3))
        axes = max(permutations(range(3)), key=lambda p: np.abs(direction[range(3), p]).sum())
        flipped = {axis: bool(direction[n, axis] < 0) for n, axis in enumerate(axes)}
        flat = [2] if grid.stack else [axis for axis in range(3) if grid.size_ijk[axis] == 1]
        if flat:
            axes = (*(axis for axis in axes if axis != flat[-1]), flat[-1])
            flipped[flat[-1]] = False
        return cls(grid, axes, tuple(flipped[axis] for axis in axes))

    @property
    def grid(self) -> Grid:
        """The canonical grid, which covers the same voxels in space."""
        i, j, k = self.axes_ijk
        size, spacing = self.stored.size_ijk, self.stored.spacing_mm
        direction = np.reshape(self.stored.direction_lps, (3, 3))[:, self.axes_ijk]
        origin = self.stored.ijk_to_lps @ [*self.index_to_stored((0, 0, 0)), 1]
        return replace(
            self.stored,
            size_ijk=(size[i], size[j], size[k]),
            spacing_mm=(spacing[i], spacing[j], spacing[k]),
            origin_lps=tuple(origin[:3].tolist()),
            direction_lps=tuple((direction * np.where(self.flips_ijk, -1, 1)).ravel().tolist()),
        )

    def to_canonical(self, array: np.ndarray) -> np.ndarray:
        """A canonical view of a stored [K, J, I] array."""
        return np.flip(array.transpose(self._array_axes), self._flipped_array_axes)

    def to_stored(self, array: np.ndarray) -> np.ndarray:
        """A stored view of a canonical [K, J, I] array."""
        return np.flip(array, self._flipped_array_axes).transpose(np.argsort(self._array_axes))

    def index_to_canonical(self, ijk: Index) -> Index:
        """The canonical indices of a stored voxel."""
        i, j, k = (self._mirror(n, ijk[axis]) for n, axis in enumerate(self.axes_ijk))
        return i, j, k

    def index_to_stored(self, ijk: Index) -> Index:
        """The stored indices of a canonical voxel."""
        i, j, k = (self._mirror(n, ijk[n]) for n in np.argsort(self.axes_ijk))
        return i, j, k

    def _mirror(self, n: int, index: int) -> int:
        last = self.stored.size_ijk[self.axes_ijk[n]] - 1
        return int(last - index if self.flips_ijk[n] else index)

    @property
    def _array_axes(self) -> list[int]:
        return [2 - axis for axis in reversed(self.axes_ijk)]

    @property
    def _flipped_array_axes(self) -> tuple[int, ...]:
        return tuple(2 - n for n in range(3) if self.flips_ijk[n])


def canonical_image(image: Image) -> Image:
    """`image` in the canonical orientation, sharing its memory."""
    orientation = Orientation.of(image.grid)
    return Image(orientation.to_canonical(image.pixels), orientation.grid)


def canonical_segmentation(segmentation: Segmentation) -> Segmentation:
    """`segmentation` in the canonical orientation, sharing its memory."""
    orientation = Orientation.of(segmentation.grid)
    masks = {name: orientation.to_canonical(mask) for name, mask in segmentation.masks.items()}
    return Segmentation(segmentation.organs, masks, orientation.grid)
