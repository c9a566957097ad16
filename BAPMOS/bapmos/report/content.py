"""What a report is made from. None of it names a patient, a case or a path."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bapmos.geometry.grid import Grid
from bapmos.metrics.evaluation import Scores
from bapmos.model.card import ModelCard
from bapmos.report.glimpse import Glimpse


@dataclass(frozen=True)
class Member:
    """One case of the dataset, under its patient's pseudonym."""

    patient: str
    split: str
    grid: Grid
    contoured: Sequence[str]


@dataclass(frozen=True, eq=False)
class CaseResult:
    """A held-out case's `scores` and `stock` SAM's, by kind of prompt.

    `errors` has a row for some contour points: the measured error, the predicted one and its
    bound, as shares of the image's width.
    """

    patient: str
    scores: Mapping[str, Scores]
    stock: Mapping[str, Scores]
    glimpse: Glimpse | None
    errors: np.ndarray


@dataclass(frozen=True)
class Axis:
    """A searched parameter's range."""

    name: str
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class TrialRecord:
    """`state` is running, complete or pruned. A pruned trial's `value` is where it stood."""

    number: int
    state: str
    value: float | None
    seconds: float | None
    params: Mapping[str, float]

    @property
    def rank(self) -> tuple[bool, float]:
        """Sorts the best first, and every pruned trial after the complete ones."""
        return self.state != "complete", math.inf if self.value is None else self.value


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """A search and its outcome. The first `startup` trials were planned ahead.

    `tuned` and `untuned` are the validation objectives of the winner and of the preset as it
    is, under several seeds. `untuned_results` are the latter's on the report's patients.
    """

    strategy: str
    axes: Sequence[Axis]
    trials: Sequence[TrialRecord]
    startup: int
    winner: TrialRecord
    importances: Mapping[str, float]
    tuned: Sequence[float] = ()
    untuned: Sequence[float] = ()
    verdict: str = ""
    untuned_results: Sequence[CaseResult] = ()


@dataclass(frozen=True, eq=False)
class Report:
    """`left_out` counts the cases that could not be used."""

    card: ModelCard
    members: Sequence[Member]
    results: Sequence[CaseResult]
    left_out: int = 0
    search: SearchRecord | None = None
    notes: Sequence[str] = ()
