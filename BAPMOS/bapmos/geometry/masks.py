"""Operations on boolean masks."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_SMALL_HOLE = 0.05
_SMALL_PART = 0.1


def signed_depth(mask: np.ndarray, sampling: Sequence[float]) -> np.ndarray:
    """The distance to the mask's edge, positive inside. The array's border is no edge."""
    if not mask.any() or mask.all():
        far = np.linalg.norm(np.multiply(mask.shape, sampling))
        return np.full(mask.shape, far if mask.any() else -far, np.float32)
    half = min(sampling) / 2
    inward, outward = (ndimage.distance_transform_edt(side, sampling) for side in (mask, ~mask))
    return np.where(mask, inward - half, half - outward).astype(np.float32)


def radius(mask: np.ndarray, sampling: Sequence[float]) -> float:
    """The radius of a disc with the area of a 2D mask."""
    return float(np.sqrt(np.count_nonzero(mask) * np.prod(sampling) / np.pi))


def pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels of the connected pieces, and those of them that matter, largest first."""
    labels, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    if count < 2:
        return labels, np.arange(1, count + 1)
    sizes = np.bincount(labels.ravel())[1:]
    order = np.argsort(-sizes, kind="stable")
    return labels, 1 + order[sizes[order] >= _SMALL_PART * sizes.max()]


def largest(mask: np.ndarray, parts: int = 1, anchors: np.ndarray | None = None) -> np.ndarray:
    """The mask's `parts` largest pieces, and every piece that touches the mask `anchors`."""
    labels, order = pieces(mask)
    kept = np.zeros(labels.max(initial=0) + 1, bool)
    kept[order[:parts]] = True
    if anchors is not None:
        kept[labels[anchors & mask]] = True
    return mask.copy() if kept[1:].all() else kept[labels]


def tidy(mask: np.ndarray, parts: int = 1) -> np.ndarray:
    """A 2D mask without stray islands or pinholes."""
    mask = largest(mask, parts)
    labels, count = ndimage.label(np.pad(~mask, 1, constant_values=True))
    if count > 1:
        small = np.bincount(labels.ravel()) < _SMALL_HOLE * np.count_nonzero(mask)
        small[labels[0, 0]] = False
        mask |= small[labels[1:-1, 1:-1]]
    return mask
