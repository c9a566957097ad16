"""Slices with their contours, in the compact form that training keeps in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import PIL.Image
from scipy import ndimage

from bapmos.geometry.image import pixel_hash
from bapmos.model.decoder import UPSCALE
from bapmos.model.frame import PATCH, Frame

_MIN_LOSS_SIDE = 112
_PUBLISHED_SIDE = 256


@dataclass(frozen=True, eq=False)
class Example:
    """Slice `index` of the numbered `case`, or a deformed copy of it.

    `packed` has the mask of each organ that is present, by the organ's number. `labelled` also
    counts the organs that are known to be absent.
    """

    case: int
    index: int
    frame: Frame
    canvas: np.ndarray
    key: str
    packed: Mapping[int, np.ndarray]
    labelled: tuple[bool, ...]
    sampling: tuple[float, float]

    def mask(self, organ: int) -> np.ndarray:
        """The organ's mask on the slice's own pixels."""
        return np.unpackbits(self.packed[organ], axis=1, count=self.frame.shape[1]).view(bool)

    def with_organs(self, organs: Iterable[int]) -> "Example":
        """The same slice, with no masks but those of `organs`."""
        return replace(self, packed={o: self.packed[o] for o in organs if o in self.packed})

    @property
    def loss_side(self) -> int:
        """The side of the grid on which the loss is taken."""
        return max(_MIN_LOSS_SIDE, self.frame.input_size // PATCH * UPSCALE)

    @cached_property
    def targets(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Each organ's 8-bit coverage and its distance map, on the loss's grid."""
        coverages = {o: self.frame.coverage(self.mask(o), self.loss_side) for o in self.packed}
        return {o: (coverage, _distance_map(coverage)) for o, coverage in coverages.items()}


def pack(masks: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
    """The masks that are not empty, at one bit a pixel."""
    return {organ: np.packbits(mask, axis=1) for organ, mask in masks.items() if mask.any()}


def deformed(
    canvas: np.ndarray, masks: Mapping[int, np.ndarray], copy: int
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """A turned, scaled and relit copy of a slice's canvas, and its masks.

    It depends on the pixels and `copy` alone, so that every run finds its embedding cached.
    """
    rng = np.random.default_rng([int(pixel_hash(canvas)[:12], 16), copy])
    turn = rng.uniform(-0.2, 0.2)
    matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    matrix *= np.exp(rng.uniform(-0.15, 0.15) + rng.uniform(-0.08, 0.08, 2))
    centre = np.array(canvas.shape[::-1]) / 2
    shift = centre * (1 + rng.uniform(-0.1, 0.1, 2)) - matrix @ centre

    def moved(plane: np.ndarray) -> np.ndarray:
        size = plane.shape[::-1]
        scale = np.divide(size, canvas.shape[::-1])
        affine = np.column_stack([matrix / scale, shift]) * scale[:, None]
        picture = PIL.Image.fromarray(plane).transform(
            size, PIL.Image.Transform.AFFINE, affine.ravel().tolist(), PIL.Image.Resampling.BILINEAR
        )
        return np.asarray(picture)

    tones = (255.5 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.35, 0.35))).astype(np.uint8)
    return tones[moved(canvas)], {o: moved(m * np.uint8(255)) > 127 for o, m in masks.items()}


def _distance_map(coverage: np.ndarray) -> np.ndarray:
    """Kervadec's level set, in pixels of a 256 grid whatever this grid's side is."""
    inside = coverage > 127
    if not inside.any() or inside.all():
        return np.zeros(coverage.shape, np.float16)
    outward, inward = (ndimage.distance_transform_edt(region) for region in (~inside, inside))
    return (np.where(inside, 1 - inward, outward) * _PUBLISHED_SIDE / len(inside)).astype(
        np.float16
    )
