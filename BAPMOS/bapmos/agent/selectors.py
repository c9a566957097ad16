"""Ways to choose a cell. Each gives every cell a value, and the best allowed one is taken."""

from collections.abc import Callable

import numpy as np

from bapmos.agent.network import QNetwork
from bapmos.agent.state import CELLS, State, by_cell

Selector = Callable[[State, np.random.Generator], np.ndarray]


def by_network(network: QNetwork) -> Selector:
    """The DQN's values."""
    return lambda state, _rng: network.values(*network.encode(state), state.allowed)


def by_promise(state: State, _rng: np.random.Generator) -> np.ndarray:
    """The state's own guess at the gain."""
    return state.promise


def by_entropy(state: State, _rng: np.random.Generator) -> np.ndarray:
    """The summed entropy."""
    return by_cell(state.entropy).sum(1)


def uniformly(_state: State, rng: np.random.Generator) -> np.ndarray:
    """Any cell."""
    return rng.random(CELLS)


def along_contour(state: State, rng: np.random.Generator) -> np.ndarray:
    """Any cell that the contour runs through."""
    return rng.random(CELLS) + by_cell(state.edge).any(1)


def choose(selector: Selector, state: State, rng: np.random.Generator) -> tuple[int, float] | None:
    """The best allowed cell and its value, or None if no cell is allowed."""
    if not state.allowed.any():
        return None
    values = np.where(state.allowed, selector(state, rng), -np.inf)
    return int(values.argmax()), float(values.max())
