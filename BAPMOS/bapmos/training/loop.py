"""What the decoder's and the locator's training loops share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from bapmos.progress import Item


def step_rng(*counters: int) -> np.random.Generator:
    """Randomness as a function of where a run is, so that a resumed run repeats it."""
    return np.random.default_rng(counters)


def at_most(items: Sequence[Item], count: int, seed: int = 0) -> list[Item]:
    """Up to `count` of the `items`, drawn at random and left in their order."""
    return [items[n] for n in sorted(step_rng(seed).permutation(len(items))[:count])]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A context in which torch's draws on the CPU repeat, and leave the caller's own alone."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def adam(weights: Iterable[torch.Tensor], rate: float) -> torch.optim.Adam:
    """Adam, fused where torch can do that on a CPU too."""
    return torch.optim.Adam(weights, rate, fused=torch.__version__ >= "2.4")


def set_rate(optimizer: torch.optim.Optimizer, step: int, steps: int) -> None:
    """A short warm-up to each group's own rate, then a cosine decay to nothing."""
    factor = min(1, (step + 1) / (0.05 * steps + 1)) * (1 + math.cos(math.pi * step / steps)) / 2
    for group in optimizer.param_groups:
        group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
