"""Noticing images that are unlike those that a model learned from."""

from collections.abc import Sequence

import numpy as np

from bapmos.geometry.grid import Grid
from bapmos.model.card import Appearance

_WIDTH_RATIO = 1.5
_HISTOGRAM_MARGIN = 0.15


def describe(grids: Sequence[Grid], canvases: Sequence[np.ndarray]) -> Appearance:
    """The appearance of training images."""
    widths = [grid.width for grid in grids if grid.unit == "mm"]
    histograms = np.array([_histogram(canvas) for canvas in canvases])
    mean = histograms.mean(0)
    return Appearance(
        (round(min(widths)), round(max(widths))) if widths else (),
        tuple(mean.round(3).tolist()),
        round(float(np.abs(histograms - mean).max()), 3),
    )


def unfamiliar(appearance: Appearance, grid: Grid, canvas: np.ndarray) -> str | None:
    """Why the model may not suit this image, or None if nothing stands out."""
    if appearance.widths_mm and grid.unit == "mm":
        low, high = appearance.widths_mm
        if not low / _WIDTH_RATIO <= grid.width <= high * _WIDTH_RATIO:
            return (
                f"This image is {grid.width:.0f} mm across, and the model learned from images of"
                f" {low} to {high} mm. Check its contours with care."
            )
    distance = np.abs(_histogram(canvas) - appearance.histogram).max()
    if distance > appearance.histogram_distance + _HISTOGRAM_MARGIN:
        return (
            "This image's contrast is unlike that of any image that the model learned from."
            " Check its contours with care."
        )
    return None


def _histogram(canvas: np.ndarray) -> np.ndarray:
    """The share of pixels at or below each eighth of the grey scale."""
    return np.bincount(canvas.ravel() // 32, minlength=8).cumsum() / canvas.size
