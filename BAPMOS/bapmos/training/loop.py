"""What the decoder's and the locator's training loops share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def step_rng(*counters: int) -> np.random.Generator:
    """Randomness as a function of where a run is, so that a resumed run repeats it."""
    return np.random.default_rng(counters)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A context in which torch's draws on the CPU repeat, and leave the caller's own alone."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def set_rate(optimizer: torch.optim.Optimizer, step: int, steps: int) -> None:
    """A short warm-up to the optimiser's own rate, then a cosine decay to nothing."""
    factor = min(1, (step + 1) / (0.05 * steps + 1)) * (1 + math.cos(math.pi * step / steps)) / 2
    for group in optimizer.param_groups:
        group["lr"] = optimizer.defaults["lr"] * factor
