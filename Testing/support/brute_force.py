"""Boundaries and distances straight from their definitions, and random masks to try them on."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist


def random_mask(rng, shape):
    """Blobs with holes and islands that often touch the border; neither empty nor full."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0.3, 2))
    return field > np.quantile(field, rng.uniform(0.2, 0.97))


def boundary_points(mask, labelled=None):
    """Pixels of the mask with a neighbour that is in the image, labelled, and not in the mask."""
    known = np.ones(mask.shape, bool)
    if labelled is not None:
        known[~labelled] = False
    outside = known & ~mask
    points = [
        point
        for point in np.argwhere(mask & known)
        if outside[tuple(slice(max(n - 1, 0), n + 2) for n in point)].any()
    ]
    return np.reshape(points, (-1, mask.ndim))


def msd_and_hd95(first_points, second_points, sampling):
    table = cdist(first_points * sampling, second_points * sampling)
    pooled = np.concatenate([table.min(axis=0), table.min(axis=1)])
    return pooled.mean(), np.percentile(pooled, 95)
