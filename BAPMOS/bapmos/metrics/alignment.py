"""What scores and pictures share: matching organs, grids and axial slices."""

from dataclasses import replace

import numpy as np

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import Orientation


def mask_named(segmentation: Segmentation, name: str) -> np.ndarray:
    """The mask of the organ called `name` in any letter case; empty if there is none."""
    if name in segmentation.masks:
        return segmentation.masks[name]
    for other, mask in segmentation.masks.items():
        if other.casefold() == name.casefold():
            return mask
    return np.zeros(segmentation.grid.shape, bool)


def check_same_size(shape: tuple[int, ...], grid: Grid) -> None:
    """Refuse an array of `shape` that cannot be on `grid`."""
    if shape != grid.shape:
        raise BapmosError(
            f"The sizes {shape[::-1]} and {grid.size_ijk} differ. Use contours of the same image."
        )


def slice_grid(orientation: Orientation) -> Grid:
    """The canonical grid for distances within a slice, which need no spacing between slices."""
    return replace(orientation.grid, stack=True)


def stored_slice(orientation: Orientation, k: int) -> int:
    """The file's own index for the canonical slice `k`."""
    return orientation.index_to_stored((0, 0, k))[orientation.axes_ijk[2]]
