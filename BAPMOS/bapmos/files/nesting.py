"""Organs inside organs, in formats where a voxel has only one label."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import ndimage

from bapmos.errors import BapmosError
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import Orientation
from bapmos.organs import Organ


def fill_parents(segmentation: Segmentation) -> Segmentation:
    """Give each parent the voxels of its child that it encloses on an axial slice."""
    orientation = Orientation.of(segmentation.grid)
    masks = dict(segmentation.masks)
    for organ in reversed(_outermost_first(segmentation)):
        if organ.inside not in masks:
            continue
        child = orientation.to_canonical(masks[organ.name])
        parent = orientation.to_canonical(masks[organ.inside])
        uncovered = [k for k in range(len(child)) if (child[k] > parent[k]).any()]
        if uncovered:
            masks[organ.inside] = masks[organ.inside].copy()
            parent = orientation.to_canonical(masks[organ.inside])
        for k in uncovered:
            for box in ndimage.find_objects(parent[k].view(np.uint8)):
                parent[k][box] |= child[k][box] & _enclosed(parent[k][box])
    return replace(segmentation, masks=masks)


def flatten(segmentation: Segmentation) -> np.ndarray:
    """A value for each voxel [K, J, I]. A child wins over its parent; other overlap is refused."""
    organs = _outermost_first(segmentation)
    for outer, inner in combinations(organs, 2):
        masks = segmentation.masks[outer.name], segmentation.masks[inner.name]
        if outer.name not in _ancestors(inner, segmentation) and overlap(*masks):
            raise BapmosError(
                f"{outer.name} and {inner.name} overlap, which a label map cannot hold. "
                "Save as .seg.nrrd."
            )
    values = [organ.value for organ in organs]
    if len(set(values)) < len(values) or min(values, default=1) < 1:
        raise BapmosError("Each organ of a label map needs its own value above 0. Renumber them.")
    flat = np.zeros(segmentation.grid.shape, np.min_scalar_type(max(values, default=1)))
    for organ in organs:
        flat[segmentation.masks[organ.name]] = organ.value
    return flat


def overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two arrays [K, J, I] are both set anywhere."""
    return any(np.logical_and(a, b).any() for a, b in zip(first, second, strict=True))


def _enclosed(mask: np.ndarray) -> np.ndarray:
    # Much quicker than ndimage.binary_fill_holes, which dilates until nothing changes.
    regions, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return regions[1:-1, 1:-1] != regions[0, 0]


def _outermost_first(segmentation: Segmentation) -> list[Organ]:
    return sorted(segmentation.organs, key=lambda organ: len(_ancestors(organ, segmentation)))


def _ancestors(organ: Organ, segmentation: Segmentation) -> list[str]:
    parents = {other.name: other.inside for other in segmentation.organs}
    names: list[str] = []
    parent = organ.inside
    while parent is not None and parent not in names:
        names.append(parent)
        parent = parents.get(parent)
    return names
