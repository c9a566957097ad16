"""What a selector sees: a probability map over a window, cut into cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, special

from bapmos.geometry.field import Rect
from bapmos.metrics.surface import boundary

GRID = 16
CELLS = GRID * GRID
SIDE = 128
"""The map's side. A cell has 4 x 4 parts of 2 x 2 samples."""
MAP_FEATURES = 85
BINS = 32
MOST_CLICKS = 10
_SMOOTHING = 1e-6
_LARGEST_DIVERGENCE = 3.0


@dataclass(frozen=True, eq=False)
class State:
    """`probability` [SIDE, SIDE] is the present answer, after `step` clicks.

    The rest is by cell, row after row: further `extras` [CELLS, E] for the network, whether a
    cell is `allowed`, and its `promise`, a guess at a click's gain that needs no network.
    """

    probability: np.ndarray
    step: int
    extras: np.ndarray
    allowed: np.ndarray
    promise: np.ndarray

    @cached_property
    def fractions(self) -> np.ndarray:
        """The share of each cell that is predicted to be the target."""
        return by_cell(self.probability > 0.5).mean(1, dtype=np.float32)

    @cached_property
    def entropy(self) -> np.ndarray:
        """The map's binary entropy."""
        return binary_entropy(self.probability)

    @cached_property
    def edge(self) -> np.ndarray:
        """The predicted contour."""
        inside = self.probability > 0.5
        return boundary(inside) if inside.any() else inside

    def features(self) -> np.ndarray:
        """[CELLS, MAP_FEATURES + E]: classes, entropy, the contour's gradient, place and step."""
        near = ndimage.maximum_filter(self.edge, 3)
        gradients = [ndimage.sobel(self.probability, axis) * near for axis in (1, 0)]
        entropy = _samples(self.entropy)
        parts = [entropy.min(0), entropy.mean(0), entropy.max(0)]
        parts += [_samples(gradient).mean(0) for gradient in gradients]
        columns = [
            1 - self.fractions,
            self.fractions,
            *map(by_cell, parts),
            *np.divide(np.divmod(np.arange(CELLS), GRID), GRID),
            np.full(CELLS, self.step / MOST_CLICKS),
            self.extras,
        ]
        return np.column_stack(columns).astype(np.float32)

    def divergences(self, bank: np.ndarray) -> np.ndarray:
        """[CELLS, 2 BINS]: how each cell's classes differ from the bank's, and the open cells'.

        The `bank` has the true fractions of cells from training patients.
        """
        distinct, which = np.unique(self.fractions, return_inverse=True)
        others = bank, self.fractions[self.allowed]
        return np.hstack([_histograms(distinct, each) for each in others])[which]


def by_cell(values: np.ndarray) -> np.ndarray:
    """A square map as [CELLS, the samples of a cell]."""
    each = len(values) // GRID
    return values.reshape(GRID, each, GRID, each).swapaxes(1, 2).reshape(CELLS, -1)


def lattice(window: Rect) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns at which a map samples its `window`."""
    shares = (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE
    height, width = window.size.tolist()
    return window.top + shares * height, window.left + shares * width


def sampled(mask: np.ndarray, window: Rect) -> np.ndarray:
    """A slice's mask on a map over `window`."""
    rows, columns = (
        places.astype(int).clip(0, count - 1)
        for places, count in zip(lattice(window), mask.shape, strict=True)
    )
    return mask[rows][:, columns]


def binary_entropy(probability: np.ndarray) -> np.ndarray:
    """In nats."""
    p = probability.clip(_SMOOTHING, 1 - _SMOOTHING)
    return -p * np.log(p) - (1 - p) * np.log(1 - p)


def draw_bank(truths: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """The true fractions of CELLS cells from the maps `truths`, half of them on the target."""
    fractions = np.concatenate([by_cell(truth).mean(1) for truth in truths])
    halves = [part for part in (fractions[fractions > 0], fractions[fractions == 0]) if len(part)]
    return np.concatenate([rng.choice(part, CELLS // len(halves)) for part in halves])


def _samples(values: np.ndarray) -> np.ndarray:
    return np.stack([values[row::2, column::2] for row in (0, 1) for column in (0, 1)])


def _histograms(fractions: np.ndarray, others: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(others, return_counts=True)
    p, q = (np.clip(f, _SMOOTHING, 1 - _SMOOTHING) for f in (fractions[:, None], distinct))
    divergence = np.log1p(np.maximum(special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q), 0))
    bins = np.minimum(divergence * BINS / _LARGEST_DIVERGENCE, BINS - 1).astype(int)
    table = np.zeros((len(fractions), BINS), np.float32)
    np.add.at(table, (np.arange(len(fractions))[:, None], bins), counts / max(len(others), 1))
    return table
