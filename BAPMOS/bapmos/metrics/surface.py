"""Dice, mean surface distance and the 95th-percentile Hausdorff distance of two masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bapmos.metrics.distances import distances_to

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Score:
    """How well two masks agree. The distances are None if either mask is empty."""

    dice: float
    msd: float | None
    hd95: float | None

    @property
    def missed(self) -> bool:
        """Whether exactly one of the masks is empty."""
        return self.msd is None and self.dice == 0


def compare(
    prediction: np.ndarray,
    truth: np.ndarray,
    sampling: Sequence[float],
    labelled: np.ndarray | None = None,
) -> Score:
    """Score two boolean masks, 2D or 3D, whose step along each array axis is `sampling`.

    Every boundary pixel's distance to the other boundary, in both directions, goes into one list:
    MSD is its mean and HD95 its 95th percentile. Slices where `labelled` [K] is false are left
    out, and the faces that they cut are not surface.
    """
    if prediction.shape != truth.shape or len(sampling) != truth.ndim:
        raise ValueError(f"Cannot compare {prediction.shape} with {truth.shape} at {sampling}.")
    window = bounds(prediction, truth)
    if window is None:
        return Score(1.0, None, None)
    first, second = (np.ascontiguousarray(mask[window], bool) for mask in (prediction, truth))
    if labelled is not None:
        labelled = labelled[window[0]]
        first, second = first & labelled[:, None, None], second & labelled[:, None, None]
    sizes = np.count_nonzero(first), np.count_nonzero(second)
    if not all(sizes):
        return Score(0.0 if any(sizes) else 1.0, None, None)
    dice = 2 * np.count_nonzero(first & second) / sum(sizes)
    first, second = boundary(first, labelled), boundary(second, labelled)
    pooled = np.concatenate(
        [distances_to(second, first, sampling), distances_to(first, second, sampling)]
    )
    return Score(float(dice), float(pooled.mean()), float(np.percentile(pooled, 95)))


def boundary(mask: np.ndarray, labelled: np.ndarray | None = None) -> np.ndarray:
    """`mask` minus its erosion by a 3 x 3 square (in 3D, a cube).

    Neither the image's border nor the slices where `labelled` [K] is false erode. That would
    leave a mask that fills the image with no boundary, so there the border stands in.
    """
    mask = np.asarray(mask, bool)
    eroded = mask if labelled is None else mask | ~labelled[:, None, None]
    for axis in range(mask.ndim):
        eroded = erode_along(eroded, axis)
    edge = mask & ~eroded
    if labelled is not None:
        edge[~labelled] = False
    if edge.any():
        return edge
    edge = mask.copy()
    if mask.size > 1:
        edge[tuple(slice(1, -1) if size > 1 else slice(None) for size in mask.shape)] = False
    if labelled is not None:
        edge[~labelled] = False
    return edge


def erode_along(mask: np.ndarray, axis: int) -> np.ndarray:
    """Erosion by three pixels in a line. Shifted views are far faster than scipy's erosion."""
    eroded = mask.copy()
    source, target = mask.swapaxes(0, axis), eroded.swapaxes(0, axis)
    target[1:] &= source[:-1]
    target[:-1] &= source[1:]
    return eroded


def bounds(*masks: np.ndarray) -> Window | None:
    """The window that holds all `masks` and one pixel more each way; None if they are empty."""
    window: list[slice] = []
    for _ in range(masks[0].ndim):
        others = tuple(range(1, masks[0].ndim))
        used = np.flatnonzero(np.logical_or.reduce([mask.any(axis=others) for mask in masks]))
        if not used.size:
            return None
        window.append(slice(max(int(used[0]) - 1, 0), int(used[-1]) + 2))
        masks = tuple(np.logical_or.reduce(mask[window[-1]]) for mask in masks)
    return tuple(window)
