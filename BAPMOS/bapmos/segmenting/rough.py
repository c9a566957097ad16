"""The locator's answer, slice by slice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from bapmos.geometry.field import Field, Rect, Window, centres, interpolate
from bapmos.geometry.masks import largest, tidy
from bapmos.model.frame import Frame


@dataclass(frozen=True, eq=False)
class Rough:
    """An organ's rough logits on one slice of `shape`, and the box of its mask."""

    field: Field
    box: Rect
    shape: tuple[int, int]

    @classmethod
    def of(cls, logits: np.ndarray, frame: Frame, parts: int) -> "Rough | None":
        """From the locator's logits over SAM's square, or None if the organ is not there."""
        inside = logits > 0
        if not inside.any():
            return None
        kept = tidy(inside, parts)
        field = Field(np.where(kept == inside, logits, -logits), frame.square)
        cells = Rect.around(kept).grown(0, 1).edges * np.tile(frame.square.size / len(logits), 2)
        mask = _mask(field, Rect(*cells).window(frame.shape), frame.shape)
        return cls(field, Rect.around(mask), frame.shape) if mask.any() else None

    @cached_property
    def mask(self) -> np.ndarray:
        """The rough mask on the slice's pixels; never empty."""
        window = self.box.window(self.shape)
        mask = _mask(self.field, window, self.shape)
        if not mask.any():
            mask[window] = True
        return mask

    def moved(self, box: Rect) -> "Rough":
        """The same shape, stretched to fill `box`."""
        return Rough(self.field.moved(self.box, box), box, self.shape)


def rough_slices(layers: np.ndarray, count: int, frame: Frame, parts: int) -> dict[int, Rough]:
    """The slices, of `count`, on which an organ's logits [depth, side, side] put it."""
    logits = on_slices(layers, np.arange(count), count)
    inside = logits > 0
    # A thin organ can break between layers, so pieces that nearly touch count as one.
    reach = (2 * max(1, count // len(layers)) + 1, 1, 1)
    stray = inside & ~largest(ndimage.maximum_filter(inside, reach), parts)
    logits[stray] *= -1
    found = {k: Rough.of(logits[k], frame, parts) for k in range(count)}
    return {k: rough for k, rough in found.items() if rough is not None}


def on_slices(layers: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
    """The locator's `layers` at some of a volume's `count` slices."""
    return interpolate(layers, (indices + 0.5) * len(layers) / count - 0.5, 0)


def _mask(field: Field, window: Window, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask[window] = field.at(*centres(window)) > 0
    return mask
