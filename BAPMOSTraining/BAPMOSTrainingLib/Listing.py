"""A folder of cases as `bapmos info` reports it, arranged for the panel's tables."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bapmos.datasets.names import SiteName
from bapmos.datasets.problems import Problem
from bapmos.datasets.pseudonyms import KEY, pseudonym
from bapmos.datasets.splits import SPLITS
from bapmos.errors import BapmosError
from BAPMOSLib.Translation import tr as _


@dataclass(frozen=True)
class ListedCase:
    """A case that was left out has no `image`, and only its `name` and `problems`."""

    name: str
    problems: tuple[str, ...] = ()
    patient: str = ""
    pseudonym: str | None = None
    split: str = ""
    organs: tuple[str, ...] = ()
    size: str = ""
    spacing: str = ""
    image: str = ""
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Listing:
    """`cases` start with those that have problems. `problems` has the whole folder's first."""

    folder: Path
    cases: tuple[ListedCase, ...]
    names: tuple[SiteName, ...]
    problems: tuple[Problem, ...]

    @classmethod
    def fromJson(cls, folder: Path, info: Mapping[str, Any]) -> "Listing":
        if info["kind"] != "dataset":
            raise BapmosError(
                _("That folder holds one image and no contours. Choose the folder of all cases.")
            )
        problems = sorted(
            (Problem(**each) for each in info["problems"]), key=lambda p: bool(p.case)
        )

        def own(name: str) -> tuple[str, ...]:
            return tuple(problem.message for problem in problems if problem.case == name)

        cases = {case["name"]: _listed(case, own(case["name"])) for case in info["cases"]}
        for name in filter(None, (problem.case for problem in problems)):
            cases.setdefault(name, ListedCase(name, own(name)))
        return cls(
            folder,
            tuple(sorted(cases.values(), key=lambda case: not case.problems)),
            tuple(SiteName(**entry) for entry in info["names"]),
            tuple(problems),
        )

    @property
    def usable(self) -> list[ListedCase]:
        return [case for case in self.cases if case.image]

    def find(self, name: str) -> ListedCase:
        for case in self.usable:
            if case.name == name:
                return case
        raise BapmosError(_("That case is not among the usable ones. Check the folder again."))

    def withPseudonyms(self) -> "Listing":
        """This listing with what reports call each patient, if the folder has a key by now."""
        if not (self.folder / KEY).exists():
            return self
        cases = (
            replace(case, pseudonym=pseudonym(self.folder, case.patient)) if case.image else case
            for case in self.cases
        )
        return replace(self, cases=tuple(cases))

    def summary(self) -> str:
        """How much there is to learn from, and to test on."""
        if not self.usable:
            return _("No case can be used.")
        patients = Counter({case.patient: case.split for case in self.usable}.values())
        splits = ", ".join(f"{split} {patients[split]}" for split in SPLITS if patients[split])
        counts = Counter(organ for case in self.usable for organ in case.organs)
        lines = [
            _("Cases: {cases}. Patients: {patients} ({splits}).").format(
                cases=len(self.usable), patients=patients.total(), splits=splits
            ),
            ", ".join(f"{organ} ({count})" for organ, count in counts.items()),
        ]
        if patients.total() == 1:
            lines.append(_("With one patient, a model cannot be tested."))
        elif set(patients) == {"train"}:
            lines.append(_("No patient is held out, so scores come from cross-validation."))
        return "\n".join(lines)


def _listed(case: Mapping[str, Any], problems: tuple[str, ...]) -> ListedCase:
    steps = case["spacing_mm"][: 2 if case["stack"] or case["size"][2] == 1 else 3]
    times = "\N{MULTIPLICATION SIGN}"
    return ListedCase(
        name=case["name"],
        problems=problems,
        patient=case["patient"],
        pseudonym=case["pseudonym"],
        split=case["split"],
        organs=tuple(case["segments"]),
        size=times.join(map(str, case["size"])),
        spacing=times.join(f"{s:.3g}" if s else "?" for s in steps) if any(steps) else _("unknown"),
        image=case["image"],
        labels=tuple(case["labels"]),
    )
