"""Prompts as a user would give them, made from reference contours for training and scoring."""

import numpy as np
from scipy import ndimage

from bapmos.geometry.field import Rect
from bapmos.prompts.geometry import Click, SlicePrompt

IMPRECISION = 0.1


def imprecise(box: Rect, rng: np.random.Generator, share: float = IMPRECISION) -> Rect:
    """Each side moved by a uniform draw within `share` of the box's extent."""
    return Rect(*(box.edges + rng.uniform(-share, share, 4) * np.tile(box.size, 2)).tolist())


def displaced(prompt: SlicePrompt, source: Rect, target: Rect) -> SlicePrompt:
    """The prompt that a mask would have given, had it been stretched from `source` to `target`."""
    scale = target.size / source.size

    def moved(click: Click) -> Click:
        place = np.array([click.row, click.column]) + 0.5
        row, column = np.floor(target.centre + (place - source.centre) * scale).astype(int)
        return Click(int(row), int(column), click.positive)

    return SlicePrompt(prompt.box and target, tuple(map(moved, prompt.clicks)))


def correction(mask: np.ndarray, truth: np.ndarray) -> Click | None:
    """A click at the deepest point of what `mask` has wrong, or None if nothing is."""
    wrong = mask ^ truth
    if not wrong.any():
        return None
    window = Rect.around(wrong).window(mask.shape)
    depth = sum(
        ndimage.distance_transform_edt(np.pad((wrong & side)[window], 1))[1:-1, 1:-1]
        for side in (truth, mask)
    )
    row, column = np.unravel_index(np.argmax(depth), wrong[window].shape)
    row, column = row + window[0].start, column + window[1].start
    return Click(int(row), int(column), bool(truth[row, column]))
