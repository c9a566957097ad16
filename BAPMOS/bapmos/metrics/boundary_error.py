"""Where contours are wrong, and by how much. Arrays and indices are as the image stores them."""

import numpy as np

from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import Orientation, canonical_segmentation
from bapmos.metrics.alignment import check_same_size, mask_named
from bapmos.metrics.distances import distances_to
from bapmos.metrics.error_map import ErrorMap, Place
from bapmos.metrics.surface import Window, boundary, bounds, erode_along
from bapmos.organs import find

# Places are apart by these shares of the organ's diagonal and of the image's longest side. The
# second keeps a small organ from being all places.
_ORGAN_SHARE, _IMAGE_SHARE = 0.15, 0.05


def outline(mask: np.ndarray) -> np.ndarray:
    """The boundary of each slice of a canonical [K, J, I] mask."""
    edge = np.zeros(mask.shape, bool)
    for k in np.flatnonzero(mask.any(axis=(1, 2))):
        edge[k] = boundary(mask[k])
    return edge


def outline_points(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """The I, J, K [N, 3] of the outline's pixels on every axial slice, in canonical order."""
    orientation = Orientation.of(grid)
    canonical = orientation.to_canonical(mask)
    window = bounds(canonical)
    if window is None:
        return np.zeros((0, 3), int)
    return _stored_points(outline(np.ascontiguousarray(canonical[window])), window, orientation)


def measure_error(organ_name: str, mask: np.ndarray, reference: Segmentation) -> ErrorMap:
    """The signed distance from `mask`'s outline to the reference's organ, in 3D for a volume.

    The points are those of `outline_points`, in order, on the slices that the reference labels.
    """
    orientation = Orientation.of(reference.grid)
    grid = orientation.grid
    predicted, truth, labelled = _canonical(organ_name, mask, reference)
    points, values = np.zeros((0, 3), int), np.zeros(0)
    window = bounds(predicted, truth)
    if window is not None and labelled.any():
        predicted, truth = (np.ascontiguousarray(each[window]) for each in (predicted, truth))
        labelled = labelled[window[0]]
        edge = outline(predicted & labelled[:, None, None])
        points = _stored_points(edge, window, orientation)
        whole = [slice(None)]
        parts = whole if grid.is_volume else [slice(k, k + 1) for k in np.flatnonzero(labelled)]
        values = np.concatenate(
            [_signed_distances(edge[part], truth[part], labelled[part], grid) for part in parts]
        )
    places = rank_places(organ_name, points, values, reference.grid)
    return ErrorMap(organ_name, "measured", grid.unit, points, values, places)


def missed_and_added(
    organ_name: str, mask: np.ndarray, reference: Segmentation
) -> tuple[np.ndarray, np.ndarray]:
    """What only the reference has, and what only `mask` has, on the labelled slices."""
    orientation = Orientation.of(reference.grid)
    predicted, truth, labelled = _canonical(organ_name, mask, reference)
    added = predicted & ~truth
    added[~labelled] = False
    return orientation.to_stored(truth & ~predicted), orientation.to_stored(added)


def rank_places(
    organ: str, points_ijk: np.ndarray, values: np.ndarray, grid: Grid, count: int = 10
) -> tuple[Place, ...]:
    """Up to `count` well-separated points whose `values` are largest in size, worst first."""
    if not len(values):
        return ()
    steps = np.array(grid.sampling_kji[::-1])
    positions = np.ascontiguousarray((points_ijk * steps).T)
    spatial = slice(2 if grid.stack else 3)
    separation = max(
        _ORGAN_SHARE * np.linalg.norm(np.ptp(positions[spatial], axis=1)),
        _IMAGE_SHARE * (steps * grid.size_ijk)[spatial].max(),
    )
    if grid.stack:
        positions[2] = points_ijk[:, 2] * 2 * separation
    sizes = np.abs(values).astype(float)
    places: list[Place] = []
    while len(places) < count and sizes[worst := sizes.argmax()] > 0:
        i, j, k = points_ijk[worst].tolist()
        places.append(Place(organ, (i, j, k), float(values[worst])))
        sizes[((positions - positions[:, worst, None]) ** 2).sum(axis=0) < separation**2] = 0
    return tuple(places)


def _canonical(
    organ_name: str, mask: np.ndarray, reference: Segmentation
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`mask`, the reference's mask and its labelled slices, in the canonical orientation."""
    check_same_size(mask.shape, reference.grid)
    organ = find(reference.organs, organ_name)
    canonical = canonical_segmentation(reference)
    return (
        Orientation.of(reference.grid).to_canonical(np.asarray(mask, bool)),
        mask_named(canonical, organ.name),
        canonical.labelled_slices(organ),
    )


def _signed_distances(
    edge: np.ndarray, truth: np.ndarray, labelled: np.ndarray, grid: Grid
) -> np.ndarray:
    # From inside, the way out along K ends on the slice past the organ. Ending it on the organ's
    # last slice would report no error anywhere on that slice, however small the contour.
    past_ends = ~erode_along(~truth, axis=0) & ~truth & labelled[:, None, None]
    inside = truth[edge]
    values = np.zeros(inside.size)
    values[inside] -= distances_to(outline(truth) | past_ends, edge & truth, grid.sampling_kji)
    values[~inside] = distances_to(boundary(truth, labelled), edge & ~truth, grid.sampling_kji)
    return values


def _stored_points(edge: np.ndarray, window: Window, orientation: Orientation) -> np.ndarray:
    """The stored I, J, K of the true pixels in a `window` of the canonical array."""
    kji = np.unravel_index(np.flatnonzero(edge), edge.shape)
    points = np.empty((kji[0].size, 3), int)
    for n, (axis, flip) in enumerate(zip(orientation.axes_ijk, orientation.flips_ijk, strict=True)):
        index = kji[2 - n] + window[2 - n].start
        points[:, axis] = orientation.stored.size_ijk[axis] - 1 - index if flip else index
    return points
