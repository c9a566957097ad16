"""What the decoder's and the locator's training loops share."""

import math

import numpy as np
import torch


def step_rng(*counters: int) -> np.random.Generator:
    """Randomness as a function of where a run is, so that a resumed run repeats it."""
    return np.random.default_rng(counters)


def set_rate(optimizer: torch.optim.Optimizer, step: int, steps: int) -> None:
    """A short warm-up to the optimiser's own rate, then a cosine decay to nothing."""
    factor = min(1, (step + 1) / (0.05 * steps + 1)) * (1 + math.cos(math.pi * step / steps)) / 2
    for group in optimizer.param_groups:
        group["lr"] = optimizer.defaults["lr"] * factor
