"""The one function that turns a rough mask into a prompt, in training and in use."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bapmos.geometry.field import Rect
from bapmos.prompts.arms import Arm
from bapmos.prompts.ring import Ring

NEGATIVE_POINTS = 3


@dataclass(frozen=True)
class Click:
    """A pixel of a slice that is inside an organ, or outside it."""

    row: int
    column: int
    positive: bool = True


@dataclass(frozen=True)
class SlicePrompt:
    """What SAM is told about one organ on one slice."""

    box: Rect | None = None
    clicks: tuple[Click, ...] = ()


def make_prompt(
    mask: np.ndarray, arm: Arm, ring: Ring, rng: np.random.Generator, jitter: int = 0
) -> SlicePrompt:
    """`arm`'s prompt for a mask that is not empty. Box sides move out by up to `jitter` pixels."""
    tight = Rect.around(mask)
    box = _jittered(tight, jitter, mask.shape, rng) if jitter else tight
    if arm is Arm.BOX:
        return SlicePrompt(box)
    radius = ring.radius(mask)
    window = tight.grown(0, radius).window(mask.shape)
    inside = mask[window]
    around = ndimage.maximum_filter(inside, 2 * radius + 1, mode="constant") & ~inside
    if not around.any():
        return SlicePrompt(box)

    def draw(region: np.ndarray, count: int, positive: bool) -> list[Click]:
        pixels = np.flatnonzero(region)
        chosen = rng.choice(pixels, count, replace=len(pixels) < count)
        return [
            Click(int(row) + window[0].start, int(column) + window[1].start, positive)
            for row, column in zip(*np.unravel_index(chosen, region.shape), strict=True)
        ]

    clicks = (*draw(inside, 1, True), *draw(around, NEGATIVE_POINTS, False))
    return SlicePrompt(box if arm is Arm.BOTH else None, clicks)


def _jittered(box: Rect, jitter: int, shape: tuple[int, ...], rng: np.random.Generator) -> Rect:
    edges = box.edges + rng.integers(0, jitter + 1, 4) * (-1, -1, 1, 1)
    high = np.minimum(np.maximum(edges[2:], np.maximum(edges[:2], 0) + 2), shape)
    low = np.maximum(np.minimum(edges[:2], high - 2), 0)
    return Rect(*low.tolist(), *high.tolist())
