"""A comparison's scale, and the runs and splits that it comes to."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bapmos.datasets.dataset import Dataset
from bapmos.datasets.splits import FEWEST_PATIENTS, Split
from bapmos.study.common import split_three_ways
from bapmos.study.compare.rows import Row
from bapmos.training.settings import Settings


@dataclass(frozen=True)
class Run:
    """A row on the numbered split with one seed. Its `name` has all else that it depends on."""

    row: Row
    split: int
    settings: Settings
    name: str


@dataclass(frozen=True)
class Design:
    """Rows run with `seeds` seeds from the settings' own, and a search has `trials` trials.

    The tables of fine-tuning train for `tuning_epochs`, if given. MedSAM runs only with its
    weights, and nnU-Net only with its number of epochs.
    """

    settings: Settings = field(default_factory=Settings)
    seeds: int = 3
    trials: int = 35
    tuning_epochs: int | None = None
    medsam: Path | None = None
    nnunet_epochs: int | None = None

    def obstacle(self, row: Row) -> str | None:
        """The option that the row cannot run without, if that is missing."""
        if row.medsam and not self.medsam:
            return "--medsam"
        return "--nnunet-epochs" if row.method == "nnunet" and not self.nnunet_epochs else None

    def runs(self, rows: Iterable[Row], splits: int) -> list[Run]:
        """The runs of those `rows` that can run. Every row gets a seed before any gets another."""
        possible = [row for row in rows if not self.obstacle(row)]
        return [
            self._run(row, split, self.settings.seed + n)
            for split in range(splits)
            for n in range(self.seeds)
            for row in possible
            if n == 0 or row.repeated
        ]

    def _run(self, row: Row, split: int, seed: int) -> Run:
        settings = replace(row.settings(self.settings), seed=seed)
        lengths = {"search": self.trials, "nnunet": self.nnunet_epochs}
        length = self.tuning_epochs if row.brief else lengths.get(row.method)
        if row.brief and length:
            settings = replace(settings, epochs=length)
        name = f"{row.name.replace(':', '-')}{f'-for-{length}' if length else ''}"
        return Run(row, split, settings, f"{name}.split-{split}.seed-{seed}")


def splits_of(dataset: Dataset) -> list[Dataset]:
    """The dataset split three ways. If no patient can be spared, each is tested in turn."""
    whole = split_three_ways(dataset)
    patients = sorted({case.patient for case in dataset.cases})
    if len(patients) >= FEWEST_PATIENTS or any(case.split == "test" for case in dataset.cases):
        return [whole]
    turns: list[dict[str, Split]] = [
        {patient: "test", patients[n - 1]: "val"} for n, patient in enumerate(patients)
    ]
    return [
        replace(
            dataset,
            cases=tuple(replace(c, split=turn.get(c.patient, "train")) for c in dataset.cases),
        )
        for turn in turns
    ]
