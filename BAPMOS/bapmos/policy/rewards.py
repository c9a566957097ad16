"""From one organ's probe scores to its reward. None means that the probe says nothing."""

from collections.abc import Sequence

import numpy as np

from bapmos.metrics.surface import Score


def composite_reward(scores: Sequence[Score], tau: float) -> float | None:
    """UCB-Tuned's reward, from 0 to 1: Dice, and MSD and HD95 capped at `tau` and 3 `tau`."""
    means = _means(scores, tau)
    if means is None:
        return None
    dice, msd, hd95 = means
    reward = 1 - 0.3 * (1 - dice) - 0.5 * min(msd / tau, 1) - 0.2 * min(hd95 / (3 * tau), 1)
    return min(max(reward, 0.0), 1.0)


def distance_reward(scores: Sequence[Score], tau: float) -> float | None:
    """The comparison bandits' reward: minus the MSD, capped at `tau`."""
    means = _means(scores, tau)
    return None if means is None else -min(means[1], tau)


def _means(scores: Sequence[Score], tau: float) -> list[float] | None:
    """Mean Dice, MSD and HD95. A miss counts at the caps, or an arm would gain by missing."""
    rows = [
        (0.0, tau, 3 * tau) if score.missed else (score.dice, score.msd, score.hd95)
        for score in scores
        if score.missed or score.msd is not None
    ]
    table = np.array(rows, float)
    return table.mean(axis=0).tolist() if rows and np.isfinite(table).all() else None
