"""Between masks [J, I] and closed polygons [N, 2] of I, J, with pixel centres at whole numbers."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.measure import find_contours

# A centre this close to the path is on it, and so inside (DICOM PS3.3 C.8.8.6.3).
_ON_PATH = 0.004


def trace(mask: np.ndarray) -> list[np.ndarray]:
    """One polygon for each piece of `mask`, halfway between the centres inside and outside.

    A hole joins its outline by a channel of no width: DICOM's keyhole, which reads the same
    whether a reader adds a slice's contours or lets them cancel.
    """
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not rows.size:
        return []
    pieces, _ = ndimage.label(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    polygons = []
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        corner = columns[0] + box[1].start - 1, rows[0] + box[0].start - 1
        rings = [ring[:-1, ::-1] for ring in find_contours(np.pad(pieces[box] == number, 1), 0.5)]
        outline, *holes = sorted(rings, key=lambda ring: ring[:, 1].min())
        for hole in holes:
            outline = _join(outline, hole)
        polygons.append(_corners(outline) + corner)
    return polygons


def fill(polygons: Sequence[np.ndarray], mask: np.ndarray) -> None:
    """Set the pixels of `mask` inside an odd number of `polygons`, or on the path of one."""
    starts = np.concatenate(polygons)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    low = np.clip(np.floor(starts.min(axis=0)), 0, mask.shape[::-1]).astype(int)
    high = np.clip(np.ceil(starts.max(axis=0)) + 1, 0, mask.shape[::-1]).astype(int)
    window = mask[low[1] : high[1], low[0] : high[0]]
    on_centre = np.abs(starts - np.rint(starts)).max(axis=1) < _ON_PATH
    # Only a polygon drawn through centres has a path that runs along them.
    nudges = [(2, 1), (-2, -1), (1, -2), (-1, 2)] if on_centre.any() else [(0, 0)]
    for nudge in nudges:
        shift = low + _ON_PATH * np.array(nudge)
        window |= _odd_crossings(starts - shift, ends - shift, window.shape)
    i, j = np.rint(starts[on_centre & ((starts > low - 0.5) & (starts < high - 0.5)).all(axis=1)]).T
    mask[j.astype(int), i.astype(int)] = True


def _odd_crossings(starts: np.ndarray, ends: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    # By rows: scikit-image tests every pixel against every edge, which takes minutes a volume.
    first, last = np.sort(np.ceil([starts[:, 1], ends[:, 1]]), axis=0).clip(0, shape[0]).astype(int)
    counts = last - first
    edge = np.repeat(np.arange(len(starts)), counts)
    row = np.arange(counts.sum()) + (last - counts.cumsum())[edge]
    start, step = starts[edge], (ends - starts)[edge]
    crossing = start[:, 0] + (row - start[:, 1]) * step[:, 0] / step[:, 1]
    toggles = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(toggles, (row, np.ceil(crossing).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(toggles, axis=1)[:, :-1]


def _join(outline: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Holes come top first, so a channel that leads upwards meets none that is still apart."""
    hole = np.roll(hole, -hole[:, 1].argmin(), axis=0)
    distances = np.where(outline[:, 1] < hole[0, 1], np.hypot(*(outline - hole[0]).T), np.inf)
    at = distances.argmin()
    return np.concatenate([outline[: at + 1], hole, hole[:1], outline[at:]])


def _corners(polygon: np.ndarray) -> np.ndarray:
    before, after = polygon - np.roll(polygon, 1, axis=0), np.roll(polygon, -1, axis=0) - polygon
    return polygon[(before != after).any(axis=1)]
