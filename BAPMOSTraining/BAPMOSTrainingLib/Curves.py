"""What a run's events say of its learning, gathered for the plots."""

import math
from dataclasses import dataclass, field
from typing import Any

from bapmos.progress import Progress

_DECODER, _SEARCH = "Training the decoder", "Searching"


@dataclass
class Curves:
    """JSON values, so that a continued run shows its beginning too.

    `epochs` has, for each stage of the decoder (one a fold), the `epoch`, `loss` and, once it
    has ended, `msd` of each epoch. `pulls` counts each organ's arms in the latest stage.
    """

    epochs: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    pulls: dict[str, list[int]] = field(default_factory=dict)
    unit: str = ""
    trials: list[dict[str, Any]] = field(default_factory=list)
    best: int | None = None

    def take(self, progress: Progress) -> bool:
        """Note an event. Returns whether the plots have changed."""
        details = progress.details
        if progress.stage.startswith(_SEARCH) and "trials" in details:
            self.trials, self.best = list(details["trials"]), details["best"]
        elif progress.stage.startswith(_DECODER) and "epoch" in details:
            earlier = self.epochs.get(progress.stage, [])
            # One step's loss is too noisy to show, but for the first sign of life.
            if earlier and "msd" not in details:
                return False
            # A continued run repeats the epochs after its last checkpoint.
            kept = [each for each in earlier if each["epoch"] < details["epoch"]]
            point = {key: details[key] for key in ("epoch", "loss", "msd") if key in details}
            # After its trials, a search trains several times, and only the latest is plotted.
            folds = {s: e for s, e in self.epochs.items() if _label(s) == _label(progress.stage)}
            self.epochs = folds | {progress.stage: [*kept, point]}
            self.pulls = details.get("pulls", self.pulls)
        else:
            return False
        self.unit = details.get("unit") or self.unit
        return True

    def series(self, key: str) -> list[list[tuple[float, float]]]:
        """For each stage, `key` by epoch."""
        return [
            [(each["epoch"], each[key]) for each in epochs if _finite(each.get(key))]
            for epochs in self.epochs.values()
        ]

    def shares(self) -> dict[str, list[float]]:
        """Each organ's share of box, point and both."""
        counted = {organ: pulls for organ, pulls in self.pulls.items() if sum(pulls)}
        return {organ: [n / sum(pulls) for n in pulls] for organ, pulls in counted.items()}

    def trialValues(self) -> list[tuple[float, float]]:
        """The complete trials' numbers and values. A pruned trial's value is not comparable."""
        complete = (t for t in self.trials if t["state"] == "complete" and _finite(t["value"]))
        return sorted((trial["number"], trial["value"]) for trial in complete)

    def bestSoFar(self) -> list[tuple[float, float]]:
        """The corners of the staircase under `trialValues`."""
        corners: list[tuple[float, float]] = []
        for number, value in self.trialValues():
            if corners:
                corners.append((number, corners[-1][1]))
            if not corners or value < corners[-1][1]:
                corners.append((number, value))
        return corners


def _label(stage: str) -> str:
    return stage.partition("(")[2]


def _finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)
