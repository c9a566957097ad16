"""How far a mean over patients can be trusted."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats

# The bootstrap's intervals are too narrow for fewer values than this, so Student's serve there.
_FEWEST_TO_RESAMPLE = 20
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval. One value has no interval, and none has no mean."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None

    def text(self, digits: int = 3) -> str:
        """As a table shows it."""
        if self.mean is None:
            return "-"
        around = "" if self.low is None else f" ({self.low:.{digits}f} to {self.high:.{digits}f})"
        return f"{self.mean:.{digits}f}{around}"


def estimate(values: Iterable[float | None], limits: tuple[float, float] = (0, np.inf)) -> Estimate:
    """From one value for each patient, all within `limits`. None is left out."""
    known = np.array([value for value in values if value is not None])
    if len(known) < 2:
        return Estimate(*known.tolist())
    if len(known) < _FEWEST_TO_RESAMPLE:
        ends = known.mean() + stats.t.ppf([0.025, 0.975], len(known) - 1) * stats.sem(known)
    else:
        means = np.random.default_rng(0).choice(known, (_RESAMPLES, len(known))).mean(1)
        ends = np.quantile(means, [0.025, 0.975])
    return Estimate(float(known.mean()), *np.clip(ends, *limits).tolist())


def auroc(errors: np.ndarray, predicted: np.ndarray) -> float | None:
    """How well `predicted` finds the worst fifth of `errors`; None if no fifth stands out."""
    worst = errors > np.quantile(errors, 0.8)
    if not worst.any():
        return None
    test = stats.mannwhitneyu(predicted[worst], predicted[~worst])
    return float(test.statistic / worst.sum() / (~worst).sum())
