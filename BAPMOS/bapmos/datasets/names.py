"""The table that maps a site's names for structures to organs."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.tables import read_table, table_text, write_table
from bapmos.files.terminology import STANDARD_NAMES, term_for
from bapmos.organs import Organ, declare

NAMES = "names.csv"

_COLUMNS = {"name": ("sitename", "structure", "roi", "roiname"), "organ": ("organname",)}


@dataclass(frozen=True)
class SiteName:
    """A `name` that is contoured in so many `cases`, and its `organ`, or None to leave it out.

    Unless it is `saved` in the table, the organ is only proposed.
    """

    name: str
    organ: str | None
    saved: bool
    cases: int


def read_names(folder: str | Path) -> dict[str, str | None]:
    """The saved organ of each name, or None where the table leaves it blank."""
    path = Path(folder) / NAMES
    entries: dict[str, tuple[str, str]] = {}
    for row in read_table(path, _COLUMNS, list(_COLUMNS)).rows if path.exists() else ():
        name, organ = row.cells["name"], row.cells["organ"]
        if not name:
            raise BapmosError(f"Line {row.line} of {path} has no name. Add it, or remove the row.")
        if entries.setdefault(name.casefold(), (name, organ))[1].casefold() != organ.casefold():
            raise BapmosError(
                f"Line {row.line} of {path} gives {name} a second organ. Keep one row for it."
            )
    return {name: organ or None for name, organ in entries.values()}


def save_names(folder: str | Path, organs: Mapping[str, str | None]) -> None:
    """Save the organ of each of these names, and keep the table's other names."""
    entries = [*read_names(folder).items(), *organs.items()]
    rows = {name.casefold(): (name, organ) for name, organ in entries}
    write_table(table_text([list(_COLUMNS), *rows.values()]), Path(folder) / NAMES, overwrite=True)


def map_names(
    by_case: Sequence[Collection[str]], table: Mapping[str, str | None], declared: Sequence[Organ]
) -> tuple[SiteName, ...]:
    """An organ for each name contoured in `by_case`: from the `table`, or else proposed.

    Proposed are the `declared` organs, or without any the standard ones. A site that uses no
    standard name keeps its own.
    """
    spellings: dict[str, str] = {}
    folded = [{_fold(name, spellings) for name in names} for names in by_case]
    counts = Counter(key for keys in folded for key in keys)
    saved = {name.casefold(): organ for name, organ in table.items()}
    targets = [organ.name for organ in declared] or list(STANDARD_NAMES)
    organs = {key: saved.get(key, _propose(key, targets)) for key in spellings}
    if not declared and not any(term_for(organ or "") for organ in organs.values()):
        organs = {key: saved.get(key, name) for key, name in spellings.items()}

    # Beside `Prostate`, `Target` is something else.
    guessed = {k for k, organ in organs.items() if organ and k not in (*saved, organ.casefold())}
    doubtful = {
        key
        for keys in folded
        for key in keys & guessed
        if any(organs[other] == organs[key] for other in keys - {key})
    }
    standard = {name.casefold(): name for name in (*STANDARD_NAMES, *targets)}
    return tuple(
        SiteName(
            spellings[key],
            standard.setdefault(organ.casefold(), organ) if organ and key not in doubtful else None,
            key in saved,
            counts[key],
        )
        for key, organ in sorted(organs.items())
    )


def organs_of(
    names: Sequence[SiteName], declared: Sequence[Organ], values: Mapping[str, Collection[int]]
) -> tuple[Organ, ...]:
    """The organs that `names` map to. `values` are those that each name has in the label files."""
    used: dict[str, set[int]] = {}
    for entry in names:
        if entry.organ:
            used.setdefault(entry.organ, set()).update(values[entry.name.casefold()])
    kept = {organ.name: organ for organ in declared if organ.name in used}
    order = dict.fromkeys([*kept, *STANDARD_NAMES, *sorted(used)])
    numbers: dict[str, int] = {}
    for name in (name for name in order if name in used):
        wanted = {kept[name].value} if name in kept else used[name]
        free = len(wanted) == 1 and not wanted & set(numbers.values())
        numbers[name] = min(wanted) if free else max(numbers.values(), default=0) + 1
    organs = []
    for default in declare(numbers):
        organ = kept.get(default.name, default)
        # A parent that was left out or renamed gives way to the default.
        lost = organ.inside is not None and organ.inside not in numbers
        organs.append(replace(organ, inside=default.inside) if lost else organ)
    return tuple(organs)


def _propose(name: str, targets: Sequence[str]) -> str | None:
    same = [target for target in targets if target.casefold() == name]
    alike = [target for target in targets if term_for(name) and term_for(name) == term_for(target)]
    return next(iter(same or alike), None)


def _fold(name: str, spellings: dict[str, str]) -> str:
    spellings.setdefault(name.casefold(), name)
    return name.casefold()
