"""Simulated readers: where in a lesion they put their points, and how many."""

import numpy as np
from scipy import ndimage

from bapmos.geometry.field import Rect

COUNTS = {"1": (1, 1), "2-4": (2, 4), "5-10": (5, 10)}
REGIONS = ("centre", "surface", "union")
_REACH_PIXELS = 5


def regions(lesion: np.ndarray) -> dict[str, np.ndarray]:
    """The pixels [N, (row, column)] of each region. Together they are the lesion, once each.

    The centre is around the centroid, or the deepest pixel if that lies outside. The surface is
    along the edge, and the union, as the paper calls it, is the rest.
    """
    window = Rect.around(lesion).window(lesion.shape)
    depth = ndimage.distance_transform_edt(np.pad(lesion[window], 1))[1:-1, 1:-1]
    pixels, depths = np.argwhere(depth), depth[depth > 0]
    centre = pixels.mean(0).round().astype(int)
    if not depth[tuple(centre)]:
        centre = pixels[depths.argmax()]
    central = np.hypot(*(pixels - centre).T) <= _REACH_PIXELS
    shallow = ~central & (depths <= _REACH_PIXELS)
    pixels = pixels + np.array([window[0].start, window[1].start])
    parts = pixels[central], pixels[shallow], pixels[~central & ~shallow]
    return dict(zip(REGIONS, parts, strict=True))


def draw_points(region: np.ndarray, group: str, rng: np.random.Generator) -> np.ndarray | None:
    """Distinct pixels of a region, as many as the `group` says; None if it is too small."""
    fewest, most = COUNTS[group]
    if len(region) < most:
        return None
    return rng.choice(region, rng.integers(fewest, most + 1), replace=False)
