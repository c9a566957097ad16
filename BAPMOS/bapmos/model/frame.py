"""The one way in which a slice is prepared for SAM, in training and in use."""

from dataclasses import dataclass

import numpy as np
import PIL.Image

from bapmos.errors import BapmosError
from bapmos.geometry.field import Rect
from bapmos.geometry.grid import Grid

PATCH = 16
WINDOW_PERCENTILES = (1.0, 99.0)
_INPUT_SIZES = range(112, 1025, PATCH)


def check_input_size(size: int) -> None:
    """Refuse a size that SAM's encoder cannot take."""
    if size not in _INPUT_SIZES:
        raise BapmosError(
            f"The input size {size} is not a multiple of {PATCH} from 112 to 1024."
            " Use 224, 448 or 1024."
        )


@dataclass(frozen=True)
class Frame:
    """How slices of `shape` sit in SAM's square: true proportions, padded right and below."""

    shape: tuple[int, int]
    content: tuple[int, int]
    input_size: int

    @classmethod
    def of(cls, grid: Grid, input_size: int) -> "Frame":
        """The frame of a canonical grid's slices."""
        shape = grid.shape[1:]
        column_mm, row_mm, _ = grid.spacing_mm
        extent = np.multiply(shape, (row_mm, column_mm) if row_mm and column_mm else 1)
        rows, columns = (max(1, int(n + 0.5)) for n in extent * input_size / extent.max())
        return cls(shape, (rows, columns), input_size)

    @property
    def square(self) -> Rect:
        """SAM's padded square, in the slice's pixels."""
        bottom, right = np.multiply(self.shape, self.input_size) / self.content
        return Rect(0, 0, float(bottom), float(right))

    def canvas(self, pixels: np.ndarray) -> np.ndarray:
        """A slice windowed to 8 bits and resized, without the padding."""
        resized = PIL.Image.fromarray(_windowed(pixels)).resize(
            self.content[::-1], PIL.Image.Resampling.BILINEAR
        )
        return np.asarray(resized)

    def coverage(self, mask: np.ndarray, side: int) -> np.ndarray:
        """How much of each cell a mask covers, 0 to 255, on the square cut into `side` cells."""
        resized = PIL.Image.fromarray(mask.astype(np.uint8) * 255).resize(
            self.content[::-1], PIL.Image.Resampling.BILINEAR
        )
        return shrink(np.asarray(resized), self.input_size, side)


def shrink(canvas: np.ndarray, input_size: int, side: int) -> np.ndarray:
    """An 8-bit canvas padded to the square, and averaged down to `side` x `side`."""
    square = PIL.Image.fromarray(canvas).crop((0, 0, input_size, input_size))
    method = PIL.Image.Resampling.BOX if input_size % side == 0 else PIL.Image.Resampling.BILINEAR
    return np.asarray(square.resize((side, side), method))


def _windowed(pixels: np.ndarray) -> np.ndarray:
    values = pixels.astype(np.float32)
    finite = np.isfinite(values)
    if not finite.all():
        values[~finite] = values[finite].min() if finite.any() else 0
    low, high = np.percentile(values, WINDOW_PERCENTILES)
    if high <= low:  # Nearly all of the slice is blank margin.
        low, high = values.min(), values.max()
    values -= low
    values *= 255 / (high - low) if high > low else 0
    return np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8)
