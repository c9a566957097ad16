"""What a folder of cases holds, for people and for programs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bapmos.datasets.dataset import Case, Dataset, scan_dataset
from bapmos.datasets.names import SiteName
from bapmos.datasets.pseudonyms import KEY, pseudonym
from bapmos.datasets.splits import SPLITS
from bapmos.errors import BapmosError
from bapmos.files.contents import contents
from bapmos.files.images import is_one_image
from bapmos.files.summary import FileSummary, grid_json, size_text, spacing_text, summarise
from bapmos.progress import Reporter, ignore
from bapmos.text_table import table


@dataclass(frozen=True)
class DatasetSummary:
    """The cases, patients, organs, spacings and problems of a dataset."""

    dataset: Dataset

    def as_json(self) -> dict[str, Any]:
        """JSON values. `size` and `spacing_mm` are those that all cases share, else null."""
        cases = self.dataset.cases
        sizes = {case.grid.size_ijk for case in cases}
        steps = [{case.grid.spacing_mm[axis] for case in cases} for axis in range(3)]
        return {
            "kind": "dataset",
            "size": sizes.pop() if len(sizes) == 1 else None,
            "spacing_mm": [step.pop() if len(step) == 1 else None for step in steps],
            "segments": [organ.name for organ in self.dataset.organs],
            "patients": list(dict.fromkeys(case.patient for case in cases)),
            "cases": [
                {"name": case.name, "patient": case.patient, "split": case.split}
                | grid_json(case.grid)
                | {"segments": case.contoured, "pseudonym": self._pseudonym(case)}
                | {"image": str(case.files.image.path), "labels": list(map(str, case.files.labels))}
                for case in cases
            ],
            "names": [asdict(entry) for entry in self.dataset.names],
            "problems": [asdict(problem) for problem in self.dataset.problems],
        }

    def as_text(self) -> str:
        """The cases, then totals and problems, which stay on the screen."""
        cases, problems = self.dataset.cases, self.dataset.problems
        rows = [
            (
                c.name,
                f"{c.patient} ({alias})" if (alias := self._pseudonym(c)) else c.patient,
                c.split,
                size_text(c.grid),
                spacing_text(c.grid),
                _list(c.contoured),
            )
            for c in cases
        ]
        patients = Counter({case.patient: case.split for case in cases}.values())
        splits = [f"{split} {patients[split]}" for split in SPLITS if patients[split]]
        counts = Counter(organ for case in cases for organ in case.contoured)
        organs = [f"{organ.name} ({counts[organ.name]})" for organ in self.dataset.organs]
        totals = [
            ("Cases", str(len(cases))),
            ("Patients", f"{patients.total()} ({_list(splits)})" if cases else "0"),
            ("Organs", _list(organs)),
            ("Problems", str(len(problems) or "none")),
        ]
        renamed = [entry for entry in self.dataset.names if entry.organ != entry.name]
        sections = [
            table([("Case", "Patient", "Split", "Size", "Spacing", "Organs"), *rows]) * bool(rows),
            names_text(renamed) * bool(renamed),
            "\n".join([table(totals), *(f"- {problem}" for problem in problems)]),
        ]
        return "\n\n".join(section for section in sections if section)

    def _pseudonym(self, case: Case) -> str | None:
        """What reports call the patient. Asking for it without a key would write one."""
        folder = self.dataset.folder
        return pseudonym(folder, case.patient) if (folder / KEY).exists() else None


def describe(path: str | Path, progress: Reporter = ignore) -> FileSummary | DatasetSummary:
    """A summary of a file, of a folder that is one DICOM series, or of a folder of cases."""
    path = Path(path)
    if not path.is_dir() or (is_one_image(path) and not contents(path).labels):
        return summarise(path)
    dataset = scan_dataset(path, progress)
    if not dataset.cases and not any(problem.case for problem in dataset.problems):
        raise BapmosError(f"{path} holds no images. Give a file, or a folder of cases.")
    return DatasetSummary(dataset)


def names_text(names: Sequence[SiteName]) -> str:
    """The name table, with what is saved and what is only proposed."""
    rows = [
        (e.name, e.organ or "(not used)", str(e.cases), "saved" if e.saved else "proposed")
        for e in names
    ]
    return table([("Name", "Organ", "Cases", ""), *rows])


def _list(names: Sequence[str]) -> str:
    return ", ".join(names) or "none"
