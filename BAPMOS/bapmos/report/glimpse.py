"""A case's worst place, cut so close to the organ that a scanner's banner cannot show."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bapmos.geometry.field import Rect
from bapmos.geometry.image import Image, Segmentation
from bapmos.metrics.evaluation import OrganScore

# Pixels are kept within this share of the image's side of the reference contour.
_HALO = 0.04


@dataclass(frozen=True, eq=False)
class Glimpse:
    """`pixels` run from 0 to 1, and are NaN away from the organ. `dice` is the whole organ's."""

    organ: str
    dice: float
    pixels: np.ndarray
    mask: np.ndarray
    truth: np.ndarray
    aspect: float


def worst_glimpse(
    image: Image, found: Segmentation, reference: Segmentation, scores: Mapping[str, OrganScore]
) -> Glimpse | None:
    """The slice with most wrong of the organ with the lowest Dice. All three are canonical."""
    drawn = [name for name in scores if name in found.masks and reference.masks[name].any()]
    if not drawn:
        return None
    organ = min(drawn, key=lambda name: scores[name].dice)
    masks, truths = found.masks[organ], reference.masks[organ]
    wrong = np.count_nonzero(masks ^ truths, axis=(1, 2))
    k = np.where(truths.any(axis=(1, 2)), wrong, -1).argmax()
    # Only the reference decides what shows: a wrong contour could lie on the banner itself.
    halo = _HALO * max(truths[k].shape)
    window = Rect.around(truths[k]).grown(0.15, halo).window(truths[k].shape)
    near = ndimage.distance_transform_edt(~truths[k][window]) <= halo
    pixels = np.where(near, image.pixels[k][window], np.nan).astype(np.float32)
    low, high = np.nanpercentile(pixels, (1, 99.5))
    pixels = (pixels - low) / max(high - low, 1e-9)
    _, down, across = image.grid.sampling_kji
    mask, truth = masks[k][window].copy(), truths[k][window].copy()
    return Glimpse(organ, scores[organ].dice, pixels, mask, truth, down / across)
