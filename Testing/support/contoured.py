"""A small contoured scan of plain shapes, and ways to compare what files make of it."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from bapmos.geometry.orientation import Orientation
from bapmos.organs import DEFAULT_NAMES, declare

GRID = Grid((40, 36, 8), (0.4, 0.5, 2.5), (-8.0, -9.0, 30.0))


def contoured(seed=0, grid=GRID, names=DEFAULT_NAMES):
    """Noise, with a urethra that runs through a prostate and beyond, a rectum and a bladder."""
    k, j, i = np.meshgrid(*((np.arange(n) + 0.5) / n for n in grid.shape), indexing="ij")
    shapes = (
        ((i - 0.5) / 0.33) ** 2 + ((j - 0.42) / 0.3) ** 2 + ((k - 0.4) / 0.33) ** 2 < 1,
        (np.hypot(i - 0.48, j - 0.4) < 0.06) & (k < 0.75),
        np.hypot((i - 0.45) / 2, j - 0.92) < 0.12,
        (np.hypot(i - 0.6, j - 0.25) < 0.2) & (k > 0.75),
    )
    pixels = np.random.default_rng(seed).integers(0, 256, grid.shape, np.uint8)
    masks = dict(zip(names, shapes, strict=False))
    return Image(pixels, grid), Segmentation(declare(names), masks, grid)


def stored_as(image, segmentation, seed, in_plane=False):
    """The same voxels in the same places, with the axes in a random order and direction."""
    rng = np.random.default_rng(seed)
    order = (*rng.permutation(2).tolist(), 2) if in_plane else tuple(rng.permutation(3).tolist())
    storing = Orientation(image.grid, order, tuple(rng.choice([False, True], 3).tolist()))
    masks = {name: storing.to_canonical(mask).copy() for name, mask in segmentation.masks.items()}
    stored = Image(storing.to_canonical(image.pixels).copy(), storing.grid)
    return stored, Segmentation(segmentation.organs, masks, storing.grid)


def oblique(grid, seed):
    direction = Rotation.random(None, np.random.default_rng(seed)).as_matrix()
    return replace(grid, direction_lps=tuple(direction.ravel().tolist()))


def assert_same_in_space(found, expected):
    """Each organ has the same voxel centres, however the two are stored."""
    assert list(found.masks) == list(expected.masks)
    for name in expected.masks:
        points = []
        for each in (found, expected):
            ijk = np.argwhere(each.masks[name])[:, ::-1]
            lps = ijk @ each.grid.ijk_to_lps[:3, :3].T + each.grid.origin_lps
            indices = np.linalg.solve(
                expected.grid.ijk_to_lps[:3, :3], (lps - expected.grid.origin_lps).T
            )
            points.append(sorted(map(tuple, indices.T.round(2))))
        assert points[0] == points[1], name


def assert_same_masks(found, expected):
    assert list(found.masks) == list(expected.masks)
    for name, mask in expected.masks.items():
        assert np.array_equal(found.masks[name], mask), name


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (first.sum() + second.sum())
