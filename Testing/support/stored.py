"""Canonical masks, stored in other axis orders and directions."""

from dataclasses import replace

import numpy as np

from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import Orientation
from bapmos.organs import declare


def segmentation_of(spacing_mm=(0.5, 0.25, 2.0), stack=False, **masks):
    shape = next(iter(masks.values())).shape
    return Segmentation(declare(list(masks)), masks, Grid(shape[::-1], spacing_mm, stack=stack))


def block(k, j=slice(4, 14), i=slice(4, 14), shape=(21, 20, 22)):
    mask = np.zeros(shape, bool)
    mask[k, j, i] = True
    return mask


def stored_otherwise(segmentation, seed):
    rng = np.random.default_rng(seed)
    order, grid = rng.permutation(3), segmentation.grid
    stored = replace(
        grid,
        size_ijk=tuple(grid.size_ijk[axis] for axis in order),
        spacing_mm=tuple(grid.spacing_mm[axis] for axis in order),
        direction_lps=tuple((np.eye(3)[:, order] * rng.choice([-1, 1], 3)).ravel()),
    )
    stored = replace(stored, origin_lps=tuple(-np.array(Orientation.of(stored).grid.origin_lps)))
    to_stored = Orientation.of(stored).to_stored
    masks = {name: to_stored(mask).copy() for name, mask in segmentation.masks.items()}
    return Segmentation(segmentation.organs, masks, stored)
