"""A light surface of a mask, for looking at. Nothing is measured on it."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from bapmos.worker.messages import MakeSurface, Surface

_CELLS_ACROSS = 48


def make_surface(request: MakeSurface) -> Surface:
    """The surface of a mask that is not empty."""
    mask = request.mask.dense()
    (window,) = ndimage.find_objects(mask.view(np.uint8))
    corner = np.array([part.start for part in window])
    crop = mask[window]
    steps = -(-np.array(crop.shape) // _CELLS_ACROSS)
    # Averaging blocks of voxels smooths the surface as well as thinning it.
    cells = -(-np.array(crop.shape) // steps)
    crop = np.pad(crop, [(0, extra) for extra in cells * steps - crop.shape])
    blocks = crop.reshape(np.stack([cells, steps], axis=1).ravel())
    shares = ndimage.gaussian_filter(np.pad(blocks.mean((1, 3, 5), np.float32), 2), 0.6)
    vertices, triangles, _, _ = marching_cubes(shares, shares.max() / 2)
    vertices_ijk = ((vertices - 2) * steps + (steps - 1) / 2 + corner)[:, ::-1]
    values = None
    if request.errors and len(request.errors.values):
        sampling = request.grid.sampling_kji[::-1]
        _, nearest = KDTree(request.errors.points_ijk * sampling).query(vertices_ijk * sampling)
        values = request.errors.values[nearest]
    return Surface(vertices_ijk.astype(np.float32), triangles, values)
