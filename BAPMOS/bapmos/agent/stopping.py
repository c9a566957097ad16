"""When another click is not worth it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Course:
    """An episode: each click's value as it was chosen, and the scores after 0, 1... clicks."""

    values: Sequence[float]
    dice: Sequence[float]
    msd: Sequence[float]

    def stop(self, threshold: float, least: int = 0) -> int:
        """How many clicks are made, if the first one that is valued below `threshold` is not."""
        low = [n for n, value in enumerate(self.values) if n >= least and value < threshold]
        return min(low, default=len(self.values))

    def after(self, clicks: int) -> tuple[float, float]:
        """Dice and MSD after so many clicks, or after all if there were fewer."""
        clicks = min(clicks, len(self.values))
        return self.dice[clicks], self.msd[clicks]


def stopped(courses: Sequence[Course], threshold: float, least: int = 0) -> np.ndarray:
    """The mean Dice, MSD and count of clicks under a threshold."""
    stops = [course.stop(threshold, least) for course in courses]
    return np.mean([(*c.after(n), n) for c, n in zip(courses, stops, strict=True)], 0)


def thresholds(courses: Sequence[Course]) -> list[float]:
    """Those worth trying, from one that never stops to one that always does."""
    values = [value for course in courses for value in course.values] or [0.0]
    return [*np.quantile(values, np.linspace(0, 1, 41)).tolist(), max(values) + 1]


def thrifty_threshold(courses: Sequence[Course], loss: float, least: int = 0) -> float:
    """The highest threshold whose mean Dice is within `loss` of the best one's."""
    dice = {each: stopped(courses, each, least)[0] for each in thresholds(courses)}
    return max(each for each, own in dice.items() if own >= max(dice.values()) - loss)
