"""Which patients a run learns from, and which it holds out."""

from collections.abc import Sequence
from dataclasses import dataclass

from bapmos.datasets.dataset import Case
from bapmos.errors import BapmosError
from bapmos.training.loop import step_rng

_FOLDS = 3


@dataclass(frozen=True)
class Fold:
    """Cases by number. With a single patient, both are the same cases."""

    learn: tuple[int, ...]
    watch: tuple[int, ...]

    @property
    def held_out(self) -> bool:
        """Whether the watched patients were kept out of training."""
        return self.learn != self.watch


def make_folds(cases: Sequence[Case]) -> list[Fold]:
    """The dataset's own validation split if it has one, or else folds by patient."""
    learn = tuple(n for n, case in enumerate(cases) if case.split == "train")
    watch = tuple(n for n, case in enumerate(cases) if case.split == "val")
    if not learn:
        raise BapmosError(
            "No contoured case is in the train split. Run 'bapmos info' on the folder to see why."
        )
    if watch:
        return [Fold(learn, watch)]
    patients = step_rng(0).permutation(sorted({case.patient for case in cases})).tolist()
    if len(patients) == 1:
        return [Fold(learn, learn)]
    count = min(_FOLDS, len(patients))
    return [
        Fold(
            tuple(n for n in learn if cases[n].patient not in patients[fold::count]),
            tuple(n for n in learn if cases[n].patient in patients[fold::count]),
        )
        for fold in range(count)
    ]
