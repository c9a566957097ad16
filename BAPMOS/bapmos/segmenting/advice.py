"""Where a click would do a contour most good."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bapmos.agent import selectors
from bapmos.agent.state import CELLS, GRID, SIDE, State, by_cell, lattice, sampled
from bapmos.geometry.field import Field
from bapmos.geometry.masks import radius, signed_depth
from bapmos.model.card import Rule
from bapmos.model.site_model import SiteModel
from bapmos.prompts.geometry import Click

SIMPLE_SELECTORS: dict[str, selectors.Selector] = {
    "expected gain": selectors.by_promise,
    "entropy": selectors.by_entropy,
    "random along the contour": selectors.along_contour,
}
NETWORK = "DQN"
# A model without an agent only proposes clicks to the user, and never says to stop.
_UNTRAINED = Rule("expected gain", 0.0)
# As shares of the organ's radius: how far from the contour a click may lie, and how far from an
# earlier one it has nothing new to say.
_FURTHEST, _SETTLED = 0.6, 0.25
# The belief levels off, but the odds of an error go on falling: by this much over one radius.
_FALL = 6.0


@dataclass(frozen=True, eq=False)
class Prospect:
    """A contour's `state`, and for each cell its most promising pixel [CELLS, (row, column)].

    `believed` is whether the agent takes that pixel for the organ.
    """

    state: State
    pixels: np.ndarray
    believed: np.ndarray

    def click(self, cell: int) -> Click:
        """The click on a cell, with the sign that the agent believes."""
        row, column = self.pixels[cell].tolist()
        return Click(row, column, bool(self.believed[cell]))


def prospect(
    belief: Field,
    mask: np.ndarray,
    earlier: Sequence[Click],
    sampling: tuple[float, float],
    assisted: bool,
) -> Prospect:
    """What the agent sees of `mask`. A click that is not `assisted` must go against the mask."""
    view, (rows, columns) = belief.extent, lattice(belief.extent)
    inside, steps = sampled(mask, view), view.size * sampling / SIDE
    size = max(radius(inside, steps), float(steps.max()))
    gap = np.abs(signed_depth(inside, steps)) / size
    logits = belief.values
    side = np.where(inside, np.float32(1), np.float32(-1))
    fresh = np.ones(inside.shape, np.float32)
    wrong = special.expit(-side * logits - (_FALL * gap if assisted else 0))
    for click in earlier:
        down, across = (rows - click.row) * sampling[0], (columns - click.column) * sampling[1]
        scale = -1 / (_SETTLED * size) ** 2
        fresh *= 1 - np.outer(np.exp(scale * down**2), np.exp(scale * across**2))
    # A click sweeps about this share of the organ's area, which is gained if the mask is wrong
    # there. If it is right, the area is lost, unless a user gives the sign.
    swept = gap * (4 * gap + 0.3)
    promise = 100 * swept * (wrong * fresh**2 if assisted else (2 * wrong * fresh - 1))
    on_image = np.outer(
        *((p >= 0) & (p < n) for p, n in zip((rows, columns), mask.shape, strict=True))
    )
    usable = by_cell(on_image & (gap < _FURTHEST) & (fresh > 0.1))
    best = np.where(usable, by_cell(promise), -np.inf).argmax(1)
    each = SIDE // GRID
    spots = np.add(np.multiply(np.divmod(np.arange(CELLS), GRID), each), np.divmod(best, each))
    at = spots[0], spots[1]
    allowed = np.asarray(usable.any(1))
    gains = np.where(allowed, promise[at], 0)
    extras = [gains, wrong[at], by_cell(wrong).mean(1), gap[at], fresh[at], side[at]]
    state = State(
        special.expit(side * np.maximum(np.abs(logits), 1e-3) / np.maximum(fresh, 0.1)),
        len(earlier),
        np.column_stack([*extras, np.full(CELLS, assisted)]).clip(-8, 8),
        allowed,
        gains,
    )
    pixels = np.column_stack([rows[at[0]], columns[at[1]]]).astype(int)
    return Prospect(state, pixels, logits[at] > 0 if assisted else ~inside[at])


def selector_of(model: SiteModel, name: str) -> selectors.Selector:
    """The selector called `name`."""
    if name == NETWORK and model.agent is not None:
        return selectors.by_network(model.agent)
    return SIMPLE_SELECTORS[name]


def advise(
    model: SiteModel,
    belief: Field,
    mask: np.ndarray,
    earlier: Sequence[Click],
    sampling: tuple[float, float],
    assisted: bool,
) -> tuple[Click, bool] | None:
    """The next click and whether it is worth making, or None if there is no place for one."""
    spec = model.card.agent if model.card else None
    rule = (spec.assisted if assisted else spec.alone) if spec else _UNTRAINED
    seen = prospect(belief, mask, earlier, sampling, assisted)
    rng = np.random.default_rng(len(earlier))
    choice = selectors.choose(selector_of(model, rule.selector), seen.state, rng)
    return choice and (seen.click(choice[0]), choice[1] >= rule.threshold)
