"""Means over patients and seeds, and how far they and their differences can be trusted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

import numpy as np
from scipy import stats

from bapmos.study.compare.design import Run
from bapmos.study.compare.notebook import Record

Finished = Sequence[tuple[Run, Record]]
Place = tuple[str, str]
"""A patient's number and an organ's name."""


@dataclass(frozen=True)
class Mean:
    """A mean, and half the width of its 95% interval. One patient gives none."""

    value: float
    margin: float | None

    def text(self, digits: int, sign: str = "") -> str:
        """As a table shows it."""
        around = "" if self.margin is None else f" +-{self.margin:.{digits}f}"
        return f"{self.value:{sign}.{digits}f}{around}"


@dataclass(frozen=True)
class Sample:
    """One figure for each seed, patient and organ, unless the organ was missed altogether."""

    by_seed: dict[int, dict[Place, float]]

    @classmethod
    def of(cls, runs: Finished, kind: str, measure: str, organs: Collection[str] = ()) -> "Sample":
        """The runs' `measure` under a `kind` of prompt, on `organs` or else on all."""
        found: dict[int, dict[Place, float]] = {}
        for run, record in runs:
            for organ, patients in record["scores"].get(kind, {}).items():
                for patient, score in patients.items() if organ in organs or not organs else ():
                    if score[measure] is not None:
                        found.setdefault(run.settings.seed, {})[patient, organ] = score[measure]
        return cls(found)

    @property
    def places(self) -> set[Place]:
        """Those that every seed has scored."""
        return set.intersection(*map(set, self.by_seed.values())) if self.by_seed else set()

    def mean(self) -> Mean | None:
        """Over organs, patients and seeds, or None if nothing was scored."""
        if not self.places:
            return None
        values = self._on(self.places)
        return _mean(values.mean(0), values.mean(1))

    def less(self, other: "Sample") -> Mean | None:
        """The difference from `other`, on the organs of the patients that both have scored."""
        if not (shared := self.places & other.places):
            return None
        own, others = self._on(shared), other._on(shared)
        return _mean(own.mean(0) - others.mean(0), own.mean(1), others.mean(1))

    def _on(self, places: Collection[Place]) -> np.ndarray:
        """[seed, patient]."""
        groups = [list(own) for _, own in groupby(sorted(places), lambda place: place[0])]
        seeds = self.by_seed.values()
        return np.array([[fmean(map(own.__getitem__, group)) for group in groups] for own in seeds])


def _mean(by_patient: np.ndarray, *by_seed: np.ndarray) -> Mean:
    """Welch's interval, from the spread between patients and that between each row's seeds.

    Patients alone would make a lucky seed look like a better method.
    """
    if len(by_patient) < 2:
        return Mean(float(by_patient.mean()), None)
    sources = [values for values in (by_patient, *by_seed) if len(values) > 1]
    variances = np.array([values.var(ddof=1) / len(values) for values in sources])
    if not variances.any():
        return Mean(float(by_patient.mean()), 0.0)
    freedom = variances.sum() ** 2 / (variances**2 / [len(v) - 1 for v in sources]).sum()
    margin = stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum())
    return Mean(float(by_patient.mean()), float(margin))
