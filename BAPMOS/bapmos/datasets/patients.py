"""Who each case belongs to, and so which split it is in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bapmos.datasets.case_table import CASES, SAVED_SPLITS, CaseRow
from bapmos.datasets.layouts import CaseFiles
from bapmos.datasets.problems import Problem, some
from bapmos.datasets.pseudonyms import KEY, pseudonym
from bapmos.datasets.splits import SPLITS, Split, complete


@dataclass(frozen=True)
class Assignment:
    """The patient and split of each case by name. `drawn` are the splits that were our choice."""

    patients: Mapping[str, str]
    splits: Mapping[str, Split]
    drawn: tuple[CaseRow, ...]
    problems: tuple[Problem, ...]


def assign(
    folder: Path,
    cases: Sequence[CaseFiles],
    fingerprints: Mapping[str, str],
    rows: Mapping[str, CaseRow],
    saved: Mapping[str, CaseRow],
) -> Assignment:
    """Group cases by patient, and keep each patient within one split."""
    problems: list[Problem] = []
    patients = _patients(folder, cases, rows, problems)
    _join_duplicates(patients, fingerprints, problems)

    stated: dict[str, set[Split]] = defaultdict(set)
    earlier: dict[str, set[Split]] = defaultdict(set)
    for case in cases:
        row, record = rows.get(case.name.casefold()), saved.get(case.name.casefold())
        if split := (row.split if row else None) or case.split:
            stated[patients[case.name]].add(split)
        if record and record.split:
            earlier[patients[case.name]].add(record.split)
    spelling = {patient.casefold(): patient for patient in patients.values()}
    for record in saved.values():  # A case's name changes when its folder gains a second image.
        if record.split and record.patient.casefold() in spelling:
            earlier[spelling[record.patient.casefold()]].add(record.split)
    known: dict[str, Split | None] = {}
    for patient in dict.fromkeys(patients.values()):
        splits = sorted(stated.get(patient) or earlier[patient], key=SPLITS.index)
        known[patient] = splits[-1] if splits else None
        if len(splits) > 1:
            problems.append(
                Problem(
                    f"Patient {patient} has cases in {' and '.join(splits)}, so all are in "
                    f"{splits[-1]}. Give them one split in "
                    f"{CASES if patient in stated else SAVED_SPLITS}."
                )
            )

    by_patient = complete(known, closed=set().union(*stated.values()))
    by_case = {name: by_patient[patient] for name, patient in patients.items()}
    # While everyone trains, nothing is recorded, so that the tenth patient brings a fair split.
    held_out = set(by_patient.values()) != {"train"}
    drawn = tuple(
        CaseRow(name, patient, by_patient[patient])
        for name, patient in patients.items()
        if held_out and patient not in stated
    )
    return Assignment(patients, by_case, drawn, tuple(problems))


def _patients(
    folder: Path, cases: Sequence[CaseFiles], rows: Mapping[str, CaseRow], problems: list[Problem]
) -> dict[str, str]:
    given = {name: row.patient for name, row in rows.items() if row.patient}
    patients = {case.name: given.get(case.name.casefold(), case.patient) for case in cases}
    unlisted = [c.name for c in cases if c.name.casefold() not in given and c.patient == c.name]
    if given and unlisted:
        problems.append(
            Problem(
                f"{CASES} gives no patient for {some(unlisted)}, so each counts as a patient of "
                "its own. Add a row for each."
            )
        )
    spellings: dict[str, str] = {}
    if (folder / KEY).exists():  # An added case lists its DICOM patient under a pseudonym.
        spellings = {pseudonym(folder, name).casefold(): name for name in patients.values()}
    return {case: spellings.setdefault(name.casefold(), name) for case, name in patients.items()}


def _join_duplicates(
    patients: dict[str, str], fingerprints: Mapping[str, str], problems: list[Problem]
) -> None:
    """Two cases with one image are one patient, whatever they are called."""
    firsts: dict[str, str] = {}
    for case in patients:
        first = firsts.setdefault(fingerprints[case], case)
        if first != case:
            message = f"Its image is that of {first}, so they count as one patient. Remove one."
            problems.append(Problem(message, case))
            other = patients[case]
            patients.update({c: patients[first] for c, name in patients.items() if name == other})
