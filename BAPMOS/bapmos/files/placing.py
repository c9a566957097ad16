"""Bringing labels onto the grid of their image, and noticing when it is not their image."""

from dataclasses import replace
from itertools import product

import numpy as np
import SimpleITK as sitk

from bapmos.errors import BapmosError
from bapmos.files.itk import to_itk
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import Orientation

# Headers round positions; a twentieth of a voxel cannot move a label.
_SAME_VOXEL = 0.05


def place(
    segmentation: Segmentation, grid: Grid, what: str = "The labels", same_image: bool = False
) -> Segmentation:
    """`segmentation` on `grid`: by position where both have one, else voxel for voxel.

    `what` is the plural subject of the message that refuses labels of another image. Labels
    known to be of the `same_image` keep to its voxels, even if its spacing was since corrected.
    """
    own = segmentation.grid
    source, target = Orientation.of(own), Orientation.of(grid)
    measured = all(g.unit == "mm" and not g.stack for g in (own, grid))
    alike = source.grid.size_ijk == target.grid.size_ijk
    if same_voxels(own, grid) or (same_image and alike):
        masks = _reoriented(segmentation, grid)
    elif own.size_ijk == grid.size_ijk and _unplaced(own, grid):
        masks = dict(segmentation.masks)
    elif not measured and alike:
        masks = _reoriented(segmentation, grid)
    elif _same_field(source.grid, target.grid) or _may_be_part(own, grid, measured):
        return resample(segmentation, grid, what)
    else:
        raise BapmosError(
            f"{what} ({_describe(own)}) do not fit the image ({_describe(grid)}). "
            "Give the image that they were drawn on."
        )
    return replace(segmentation, masks=masks, grid=grid)


def resample(segmentation: Segmentation, grid: Grid, what: str) -> Segmentation:
    """`segmentation` on `grid` by position alone, each voxel from its nearest."""
    own = segmentation.grid
    masks = {name: _resample(mask, own, grid) for name, mask in segmentation.masks.items()}
    placed = replace(segmentation, masks=masks, grid=grid)
    if _amount(placed) < _amount(segmentation) / 2:
        raise outside(what)
    return placed


def outside(what: str) -> BapmosError:
    """The error for labels whose positions are not those of the image."""
    return BapmosError(
        f"{what} lie mostly outside the image. Give the image that they were drawn on."
    )


def same_voxels(first: Grid, second: Grid) -> bool:
    """Whether two grids are the same points in space, in whatever order."""
    first, second = Orientation.of(first).grid, Orientation.of(second).grid
    corners = _corners(first, margin=0)
    return first.size_ijk == second.size_ijk and np.allclose(
        _to_indices(first, second) @ corners, corners, rtol=0, atol=_SAME_VOXEL
    )


def _reoriented(segmentation: Segmentation, grid: Grid) -> dict[str, np.ndarray]:
    source, target = Orientation.of(segmentation.grid), Orientation.of(grid)
    return {
        name: np.ascontiguousarray(target.to_stored(source.to_canonical(mask)))
        for name, mask in segmentation.masks.items()
    }


def _unplaced(own: Grid, grid: Grid) -> bool:
    """Whether one of the two files never had a position, like a PNG or a bare array."""
    for bare, other in ((own, grid), (grid, own)):
        if bare == Grid(bare.size_ijk, bare.spacing_mm, stack=bare.stack):
            steps = bare.sampling_kji[1:], other.sampling_kji[1:]
            if bare.unit == "px" or (not bare.is_volume and np.allclose(*steps, rtol=1e-3)):
                return True
    return False


def _same_field(own: Grid, grid: Grid) -> bool:
    """Whether the two cover the same region, to within a voxel of the coarser."""
    if np.allclose(own.ijk_to_lps[:3, :3], grid.ijk_to_lps[:3, :3]):
        return False  # With equal voxels, a row more or less is a mismatch, not a resolution.
    matrix = _to_indices(own, grid)
    gap = np.abs(matrix @ _corners(own, margin=0.5) - _corners(grid, margin=0.5))
    return bool((np.maximum(1, np.abs(matrix[:3, :3]).sum(axis=1)) + 1e-3 >= gap[:3].T).all())


def _may_be_part(own: Grid, grid: Grid, measured: bool) -> bool:
    """Whether positions can be trusted to relate grids that cover different regions."""
    if not any(own.origin_lps) and not any(grid.origin_lps):
        return False  # Unrelated files all start at zero.
    # Without millimetres, only a crop of the image's own lattice has a meaning.
    matrix = _to_indices(own, grid)
    return measured or (
        own.spacing_mm == grid.spacing_mm and np.allclose(matrix, np.rint(matrix), atol=1e-3)
    )


def _resample(mask: np.ndarray, own: Grid, grid: Grid) -> np.ndarray:
    resampled = sitk.Resample(
        to_itk(mask[..., None].view(np.uint8), own),
        size=grid.size_ijk,
        interpolator=sitk.sitkNearestNeighbor,
        outputOrigin=grid.origin_lps,
        outputSpacing=[step or 1.0 for step in grid.spacing_mm],
        outputDirection=grid.direction_lps,
    )
    return sitk.GetArrayFromImage(resampled).view(bool)


def _amount(segmentation: Segmentation) -> float:
    """The labelled volume, in the units of the grid's matrix."""
    voxels = sum(np.count_nonzero(mask) for mask in segmentation.masks.values())
    return float(voxels * abs(np.linalg.det(segmentation.grid.ijk_to_lps)))


def _to_indices(own: Grid, grid: Grid) -> np.ndarray:
    return np.linalg.solve(grid.ijk_to_lps, own.ijk_to_lps)


def _corners(grid: Grid, margin: float) -> np.ndarray:
    """Homogeneous indices [4, 8]."""
    ends = [(-margin, side - 1 + margin) for side in grid.size_ijk]
    return np.array([(*corner, 1) for corner in product(*ends)]).T


def _describe(grid: Grid) -> str:
    size = " x ".join(map(str, grid.size_ijk))
    steps = " x ".join(f"{step:.4g}" for step in grid.spacing_mm if step)
    return f"{size} voxels of {steps} mm" if steps else f"{size} voxels"
