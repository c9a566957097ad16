"""The contours of a structure set, as masks on an image."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.dicom.polygons import fill
from bapmos.files.dicom.source import Source
from bapmos.files.dicom.structures import Structures
from bapmos.files.limits import check_size
from bapmos.files.placing import outside, place, resample
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation

# Contours closer than this are on one plane; files round their coordinates.
_SAME_PLANE_MM = 0.05


def contour_masks(structures: Structures, image: Image, path: Path) -> Segmentation:
    """Each organ of a structure set on the grid of `image`."""
    what = f"The contours in {path}"
    source = Source.of(image)
    grid, positions = image.grid, None
    if source is not None and source.positions_lps is not None:
        grid, positions = source.grid, source.positions_lps
    elif source is not None or grid.unit != "mm" or grid.stack:
        raise BapmosError(
            f"{what} are in millimetres, and the image has no known position or spacing. "
            "Give the series that they were drawn on, or the image's spacing (--spacing)."
        )
    contours = [points for parts in structures.contours_lps.values() for points in parts]
    normal = np.reshape(grid.direction_lps, (3, 3))[:, 2]
    tilt_mm = max((np.ptp(points @ normal) for points in contours), default=0)
    if tilt_mm <= (grid.spacing_mm[2] or 1) / 2:
        drawn = _draw(structures, grid, positions)
        if contours and not any(_mostly_inside(c, grid, positions) for c in _by_organ(structures)):
            raise outside(what)
    else:
        own = _own_grid(contours, grid, path)
        drawn = resample(_draw(structures, own, None), grid, what)
    if source is None or source.shares_indices(image):
        return Segmentation(drawn.organs, drawn.masks, image.grid)
    return place(drawn, image.grid, what)


def _draw(structures: Structures, grid: Grid, positions_lps: np.ndarray | None) -> Segmentation:
    """Give each slice the plane of contours nearest to it, of those nearer to it than to others."""
    axes, corners = _slices(grid, positions_lps)
    masks = {}
    for name, contours in structures.contours_lps.items():
        masks[name] = np.zeros(grid.shape, bool)
        near: dict[int, list[tuple[float, np.ndarray]]] = defaultdict(list)
        # A repeated contour would cancel itself.
        for points in {points.tobytes(): points for points in contours}.values():
            local = points @ axes
            offsets = local[:, 2].mean() - corners[:, 2]
            k = int(np.abs(offsets - 1e-6).argmin())  # Halfway goes the same way every time.
            if abs(offsets[k]) <= _reach_mm(grid, corners):
                near[k].append((offsets[k], (local - corners[k])[:, :2] / grid.spacing_mm[:2]))
        for k, candidates in near.items():
            plane = min((offset for offset, _ in candidates), key=abs)
            chosen = [ij for offset, ij in candidates if abs(offset - plane) <= _SAME_PLANE_MM]
            fill(chosen, masks[name][k])
    return Segmentation(structures.organs, masks, grid)


def _slices(grid: Grid, positions_lps: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that takes rows of points to the grid's axes, and each slice's corner on them."""
    if positions_lps is None:
        positions_lps = grid.origin_lps + np.outer(range(grid.shape[0]), grid.ijk_to_lps[:3, 2])
    axes = np.linalg.inv(np.reshape(grid.direction_lps, (3, 3))).T
    return axes, positions_lps @ axes


def _reach_mm(grid: Grid, corners: np.ndarray) -> float:
    steps = np.diff(corners[:, 2])
    return float(grid.spacing_mm[2] or (steps.min() if steps.size else 1)) / 2 + 1e-3


def _by_organ(structures: Structures) -> list[np.ndarray]:
    return [np.concatenate(parts) for parts in structures.contours_lps.values() if parts]


def _mostly_inside(points_lps: np.ndarray, grid: Grid, positions_lps: np.ndarray | None) -> bool:
    """A few slices may be all that was kept of a scan, so only points within them count."""
    axes, corners = _slices(grid, positions_lps)
    local, reach = points_lps @ axes - corners[0], _reach_mm(grid, corners)
    within = (local[:, 2] >= -reach) & (local[:, 2] <= np.ptp(corners[:, 2]) + reach)
    ij = local[within, :2] / grid.spacing_mm[:2]
    return bool(within.any() and ((ij >= -1) & (ij <= grid.size_ijk[:2])).all(axis=1).mean() >= 0.5)


def _own_grid(contours: Sequence[np.ndarray], grid: Grid, path: Path) -> Grid:
    """A grid whose slices are the planes of contours that cut across those of `grid`."""
    centred = np.concatenate([points - points.mean(axis=0) for points in contours])
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    if np.abs(centred @ normal).max() > 5 * _SAME_PLANE_MM or grid.unit != "mm":
        raise BapmosError(
            f"The contours in {path} do not lie on parallel planes that this image can take. "
            "Export them on the image's own slices."
        )
    # Along the image's own axes where possible, so that pixels coincide.
    columns = np.reshape(grid.direction_lps, (3, 3)).T
    first, second, _ = np.argsort(np.abs(columns @ normal))
    across = columns[first] - normal * (columns[first] @ normal)
    across /= np.linalg.norm(across)
    axes = np.column_stack([across, np.cross(normal, across), normal])
    gaps = np.diff(np.sort([(points @ normal).mean() for points in contours]))
    gaps = gaps[gaps > _SAME_PLANE_MM]
    finest = min(step for step in grid.spacing_mm if step)
    steps = np.array([grid.spacing_mm[axis] or finest for axis in (first, second)] + [finest])
    steps[2] = gaps.min() if gaps.size else finest
    local = (np.concatenate(contours) - grid.origin_lps) @ axes
    low = local.min(axis=0)
    low[:2] = np.floor(low[:2] / steps[:2]) * steps[:2]
    i, j, k = (np.ceil((local.max(axis=0) - low) / steps).astype(int) + 1).tolist()
    check_size(path, (i, j, k), 1)
    origin = grid.origin_lps + axes @ low
    spacing = float(steps[0]), float(steps[1]), float(steps[2])
    return Grid((i, j, k), spacing, tuple(origin.tolist()), tuple(axes.ravel().tolist()))
