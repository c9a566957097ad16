"""What the studies share: whom they hold out, and how they leave their findings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from bapmos.datasets.dataset import Dataset
from bapmos.datasets.splits import Split
from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file
from bapmos.organs import Organ, find
from bapmos.training.loop import step_rng

TABLES = "tables.txt"
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Findings:
    """Tables as plain text, and PNG pictures by name. Neither names a patient."""

    text: str
    pictures: Mapping[str, bytes]

    def save(self, folder: Path) -> None:
        """Write everything into `folder`, in place of earlier findings."""
        files = {f"{name}.png": png for name, png in self.pictures.items()}
        for name, content in (files | {TABLES: f"{self.text}\n".encode(errors="replace")}).items():
            with whole_file(folder / name, overwrite=True) as temporary:
                temporary.write_bytes(content)


def split_three_ways(dataset: Dataset) -> Dataset:
    """With validation and test patients: its own, or a fifth of its training patients each."""
    present = {case.split for case in dataset.cases}
    learners = sorted({case.patient for case in dataset.cases if case.split == "train"})
    order = step_rng(0).permutation(learners).tolist()
    share = max(1, round(_HELD_OUT_SHARE * len(order)))
    moved: dict[str, Split] = {}
    for split in ("test", "val"):
        if split not in present:
            moved |= dict.fromkeys(order[:share], split)
            order = order[share:]
    if not order:
        raise BapmosError(
            "The study needs patients to learn from, to validate on and to test on. Give a"
            " dataset of three patients or more."
        )
    cases = (replace(case, split=moved.get(case.patient, case.split)) for case in dataset.cases)
    return replace(dataset, cases=tuple(cases))


def chosen_organ(dataset: Dataset, name: str | None) -> Organ:
    """The organ called `name`, or else the dataset's first."""
    contoured = {organ for case in dataset.cases for organ in case.contoured}
    organs = [organ for organ in dataset.organs if organ.name in contoured]
    return find(organs, name) if name else organs[0]
