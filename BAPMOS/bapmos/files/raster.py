"""An array with its grid and header, before it is known to be an image or labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bapmos.geometry.grid import Grid

NOTE_PREFIX = "BAPMOS_"
"""Starts the header keys that this program adds."""


@dataclass(frozen=True, eq=False)
class Raster:
    """`values` [K, J, I, channel] and the text fields of their header.

    The channels of a `colour` raster are grey or red, green and blue, then perhaps alpha. A
    `palette` [entry, 3] gives the colours that a single channel stands for.
    """

    values: np.ndarray
    grid: Grid
    header: Mapping[str, str] = field(default_factory=dict)
    colour: bool = False
    palette: np.ndarray | None = None


def to_grey(values: np.ndarray) -> np.ndarray:
    """Brightness [K, J, I] of colour `values`, in their own type. Grey pixels keep their value."""
    if values.shape[-1] < 3:
        return np.ascontiguousarray(values[..., 0])
    grey = np.empty(values.shape[:-1], values.dtype)
    for index, frame in enumerate(values):
        red, green, blue = (frame[..., channel].astype(np.float64) for channel in range(3))
        luma = green + 0.299 * (red - green) + 0.114 * (blue - green)  # ITU-R BT.601
        grey[index] = luma if values.dtype.kind == "f" else np.rint(luma)
    return grey


def grid_from_json(fields: Mapping[str, Any]) -> Grid:
    """The grid that `dataclasses.asdict` and JSON made `fields` of."""
    restored: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
    }
    return Grid(**restored)
