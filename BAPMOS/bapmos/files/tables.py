"""Tables that people edit and open in spreadsheets."""

import csv
import difflib
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file

Cell = str | int | float | None

_SEPARATORS = ",;\t|"
# A spreadsheet would run a cell that starts with one of these.
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Row:
    """The `cells` of one row by column, blank where the table has none, and its `line`."""

    line: int
    cells: Mapping[str, str]


@dataclass(frozen=True)
class Table:
    """A table as it was saved. `columns` has an empty name for each that is not ours."""

    text: str
    separator: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]

    def with_row(self, cells: Mapping[str, str]) -> str:
        """The text with one more row, and everything else as the user left it."""
        newline = "\r\n" if "\r\n" in self.text else "\n"
        row = table_text([[cells.get(column, "") for column in self.columns]], self.separator)
        return self.text.rstrip("\r\n") + newline + row.rstrip("\r\n") + newline


def read_table(
    path: Path, spellings: Mapping[str, Sequence[str]], required: Sequence[str]
) -> Table:
    """The rows below the first line that names the `required` columns.

    `spellings` gives each column's other headings. Letter case, spaces and `_` do not count.
    """
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BapmosError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    headings = {key: name for name, others in spellings.items() for key in (name, *others)}
    lines = io.StringIO(text, newline="").readlines()
    try:
        for start, line in enumerate(lines):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                columns = tuple(headings.get(_key(cell), "") for cell in cells)
                named = [column for column in columns if column]
                if len(named) > 1 and set(required) <= set(named):
                    _check_header(path, cells, named, list(spellings))
                    rows = _rows(path, lines, start + 1, separator, columns, list(spellings))
                    return Table(text, separator, columns, rows)
    except csv.Error as error:
        raise BapmosError(f"{path} is not a valid CSV file ({error}). Check its quotes.") from error
    raise BapmosError(f"{path} has no header row. Start it with the line: {','.join(spellings)}")


def table_text(rows: Iterable[Sequence[Cell]], separator: str = ",") -> str:
    """CSV in which no text can act as a formula."""
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows(
        [f"'{cell}" if isinstance(cell, str) and _needs_guard(cell) else cell for cell in row]
        for row in rows
    )
    return stream.getvalue()


def write_table(text: str, path: Path, overwrite: bool = False) -> None:
    """Save CSV `text`. Excel reads it as UTF-8 only if it starts with a byte-order mark."""
    with whole_file(path, overwrite) as temporary:
        temporary.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _check_header(
    path: Path, cells: Sequence[str], named: Sequence[str], wanted: Sequence[str]
) -> None:
    if len(set(named)) < len(named):
        raise BapmosError(f"{path} has two columns for the same thing. Remove one.")
    # A misspelt optional column would otherwise be ignored without a word.
    missing = [column for column in wanted if column not in named]
    for cell in cells:
        for column in difflib.get_close_matches(_key(cell), missing, cutoff=0.75):
            raise BapmosError(f"{path} has a column '{cell}'. Head it '{column}', or remove it.")


def _rows(
    path: Path,
    lines: Sequence[str],
    start: int,
    separator: str,
    columns: Sequence[str],
    wanted: Sequence[str],
) -> tuple[Row, ...]:
    rows = []
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    for cells in reader:
        line = start + reader.line_num
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise BapmosError(
                f"Line {line} of {path} has more cells than the header. "
                f"Put text that holds '{separator}' in double quotes."
            )
        if len(cells) == 1 and set(cells[0]) & set(_SEPARATORS):
            raise BapmosError(
                f"Line {line} of {path} has another separator than the header. Use one throughout."
            )
        given = {column: _unguard(cell) for column, cell in zip(columns, cells, strict=False)}
        values = {column: given.get(column, "") for column in wanted}
        # Tables that were pasted together repeat their header.
        heading = all(_key(given.get(column, "")) == column for column in columns if column)
        if any(values.values()) and not heading:
            rows.append(Row(line, values))
    return tuple(rows)


def _key(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.casefold()))


def _needs_guard(cell: str) -> bool:
    return cell.lstrip("' ").startswith(_FORMULA)


def _unguard(cell: str) -> str:
    cell = cell.strip()
    return cell.removeprefix("'") if _needs_guard(cell) else cell
