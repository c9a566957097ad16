"""`cases.csv`, in which the user states patients and splits, and `splits.csv`, our own record."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

from bapmos.datasets.splits import Split, split_named
from bapmos.errors import BapmosError
from bapmos.files.endings import case_name, ending
from bapmos.files.tables import Table, read_table, table_text, write_table

CASES = "cases.csv"
SAVED_SPLITS = "splits.csv"

_COLUMNS = {
    "case": ("caseid", "casename"),
    "patient": ("patientid", "subject", "subjectid"),
    "split": ("set", "subset"),
}


@dataclass(frozen=True)
class CaseRow:
    """What a table says of one case."""

    case: str
    patient: str
    split: Split | None


def read_case_rows(path: Path) -> dict[str, CaseRow]:
    """The rows of a table, if it exists, by case name in lower case."""
    rows: dict[str, CaseRow] = {}
    for row in _read(path).rows if path.exists() else ():
        case, patient, split = (row.cells[column] for column in _COLUMNS)
        if not case:
            raise BapmosError(f"Line {row.line} of {path} names no case. Name it, or remove it.")
        if split and not split_named(split):
            raise BapmosError(
                f"Line {row.line} of {path} has the split '{split}'. Use train, val or test."
            )
        name = case_name(Path(case)) if ending(Path(case)) else case
        entry = CaseRow(name, patient, split_named(split))
        earlier = rows.setdefault(name.casefold(), entry)
        if (earlier.patient.casefold(), earlier.split) != (patient.casefold(), entry.split):
            raise BapmosError(
                f"Line {row.line} of {path} lists {name} again, differently. Keep one row for it."
            )
    return rows


def with_case(path: Path, case: str, patient: str) -> str | None:
    """The text of the table with `case` listed, or None if it needs no change."""
    if not path.exists():
        return table_text([list(_COLUMNS), [case, patient, ""]])
    if listed := read_case_rows(path).get(case.casefold()):
        if patient.casefold() not in (listed.patient.casefold(), case.casefold()):
            raise BapmosError(f"{path} gives {case} another patient. Correct that row first.")
        return None
    table = _read(path)
    if "patient" not in table.columns and patient != case:
        raise BapmosError(f"{path} has no column for the patient. Add one headed 'patient'.")
    return table.with_row({"case": case, "patient": patient})


def save_rows(path: Path, rows: Iterable[CaseRow]) -> None:
    """Replace the table at `path`."""
    write_table(table_text([list(_COLUMNS), *map(astuple, rows)]), path, overwrite=True)


def _read(path: Path) -> Table:
    return read_table(path, _COLUMNS, required=["case"])
