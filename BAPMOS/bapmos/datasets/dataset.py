"""A folder of contoured cases, checked case by case."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bapmos.datasets.case_table import CASES, SAVED_SPLITS, CaseRow, read_case_rows, save_rows
from bapmos.datasets.layouts import CaseFiles, find_cases
from bapmos.datasets.names import NAMES, SiteName, map_names, organs_of, read_names
from bapmos.datasets.patients import assign
from bapmos.datasets.problems import Problem, some
from bapmos.datasets.splits import Split
from bapmos.errors import BapmosError, flaw
from bapmos.files.declarations import DESCRIPTION, described_organs, read_description
from bapmos.files.endings import case_name
from bapmos.files.images import fingerprint, read_found
from bapmos.files.labels import read_label_files
from bapmos.files.nesting import fill_parents
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ
from bapmos.progress import Progress, Reporter, ignore


@dataclass(frozen=True)
class Labelling:
    """How label files become organs.

    `declared` name the values of label maps. `targets` gives the organ of each of the site's
    names, in lower case.
    """

    declared: tuple[Organ, ...]
    organs: tuple[Organ, ...]
    targets: Mapping[str, str]


@dataclass(frozen=True)
class Case:
    """One image and its reference contours. `contoured` names the organs that it has."""

    name: str
    patient: str
    split: Split
    grid: Grid
    contoured: tuple[str, ...]
    files: CaseFiles = field(repr=False)
    labelling: Labelling = field(repr=False, compare=False)

    def load(self) -> tuple[Image, Segmentation]:
        """The image, and on its grid a mask for each of the dataset's organs, perhaps empty."""
        image, drawn = _read(self.files, self.labelling.declared)
        parts = defaultdict(list)
        for name, mask in drawn.masks.items():
            parts[self.labelling.targets.get(name.casefold())].append(mask)
        masks = {
            organ.name: _union(parts[organ.name], image.grid) for organ in self.labelling.organs
        }
        return image, fill_parents(Segmentation(self.labelling.organs, masks, image.grid))


@dataclass(frozen=True)
class Dataset:
    """The usable `cases` of a folder, the site's `names` for its `organs`, and its `problems`."""

    folder: Path
    organs: tuple[Organ, ...]
    cases: tuple[Case, ...]
    names: tuple[SiteName, ...]
    problems: tuple[Problem, ...]
    drawn_splits: tuple[CaseRow, ...] = field(repr=False)


@dataclass(frozen=True)
class _Checked:
    """What is kept of a case that was read. `values` has each name that is contoured."""

    files: CaseFiles
    grid: Grid
    fingerprint: str
    values: Mapping[str, int]


def open_dataset(folder: str | Path, progress: Reporter = ignore) -> Dataset:
    """`scan_dataset` for training: it needs a usable case, and records the splits it draws."""
    dataset = scan_dataset(folder, progress)
    if not dataset.cases:
        raise BapmosError(f"{folder} holds no usable case. {dataset.problems[0]}")
    path = dataset.folder / SAVED_SPLITS
    saved = read_case_rows(path)
    rows = saved | {row.case.casefold(): row for row in dataset.drawn_splits}
    if rows == saved:
        return dataset
    try:
        save_rows(path, rows.values())
    except (BapmosError, OSError):
        problem = Problem(
            f"The split could not be saved in {folder}, so adding cases may change it. "
            f"State it in {CASES}, or make the folder writable."
        )
        return replace(dataset, problems=(*dataset.problems, problem))
    return dataset


def scan_dataset(folder: str | Path, progress: Reporter = ignore) -> Dataset:
    """Read every case in `folder`, one at a time, and write nothing.

    A bad case becomes a problem. A bad table is an error, since every case depends on it.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise BapmosError(f"{folder} is not a folder. Give the folder that holds the cases.")
    declared, table = declared_organs(folder), read_names(folder)
    rows, saved = read_case_rows(folder / CASES), read_case_rows(folder / SAVED_SPLITS)
    found, problems = find_cases(folder)
    checked = _check_all(found, declared, problems, progress)
    present = {files.name.casefold() for files in found}
    if absent := [row.case for key, row in rows.items() if key not in present]:
        problems.append(
            Problem(f"{CASES} lists {some(absent)}, with no image. Correct or remove each row.")
        )

    names = map_names([case.values for case in checked], table, declared)
    values = defaultdict(set)
    for case in checked:
        for name, value in case.values.items():
            values[name.casefold()].add(value)
    targets = {entry.name.casefold(): entry.organ for entry in names if entry.organ}
    labelling = Labelling(declared, organs_of(names, declared, values), targets)
    problems += _naming_problems(names, labelling, table)

    contoured = {}
    for case in checked:
        own = {targets.get(name.casefold()) for name in case.values}
        if organs := tuple(organ.name for organ in labelling.organs if organ.name in own):
            contoured[case.files.name] = organs
        else:
            message = f"None of {some(list(case.values))} is an organ. Map one in {NAMES}."
            problems.append(Problem(message, case.files.name, left_out=True))
    usable = {case.files.name: case for case in checked if case.files.name in contoured}
    fingerprints = {name: case.fingerprint for name, case in usable.items()}
    assigned = assign(folder, [case.files for case in usable.values()], fingerprints, rows, saved)
    problems += assigned.problems
    unknown = [name for name, case in usable.items() if case.grid.unit != "mm"]
    if 0 < len(unknown) < len(usable):
        problems.append(
            Problem(
                f"The spacing of {some(unknown)} is unknown, so distances there are in pixels. "
                "Export each again, or replace it through 'bapmos add --spacing'."
            )
        )
    if not usable and not problems:
        problems.append(Problem("No images were found. Give the folder that holds the cases."))
    cases = tuple(
        Case(n, assigned.patients[n], assigned.splits[n], c.grid, contoured[n], c.files, labelling)
        for n, c in usable.items()
    )
    return Dataset(folder, labelling.organs, cases, names, tuple(problems), assigned.drawn)


def declared_organs(folder: Path) -> tuple[Organ, ...]:
    """The organs of the folder's `dataset.json`, if it has one that lists any."""
    path = folder / DESCRIPTION
    return described_organs(path) if path.exists() and "labels" in read_description(path) else ()


def _check_all(
    found: Sequence[CaseFiles],
    declared: tuple[Organ, ...],
    problems: list[Problem],
    progress: Reporter,
) -> list[_Checked]:
    checked = []
    for done, files in enumerate(found):
        progress(Progress("Checking cases", done, len(found)))
        try:
            checked.append(_check(files, declared, problems))
        except (BapmosError, OSError) as error:
            problems.append(Problem(flaw(error), files.name, left_out=True))
    progress(Progress("Checking cases", len(found), len(found)))
    return checked


def _check(files: CaseFiles, declared: tuple[Organ, ...], problems: list[Problem]) -> _Checked:
    if not files.labels:
        raise BapmosError(f"No contours belong to {files.image.path}. Add them, or remove it.")
    image, drawn = _read(files, declared)
    if image.pixels.min() == image.pixels.max():
        raise BapmosError(f"{files.image.path} is blank. Export the image again.")
    values = {organ.name: organ.value for organ in drawn.organs if drawn.masks[organ.name].any()}
    if not values:
        raise BapmosError(f"{files.labels[0]} has nothing contoured. Contour or remove the case.")
    for remark in image.source["remarks"] if image.source else ():
        problems.append(Problem(f"{remark} Check the export.", files.name))
    return _Checked(files, image.grid, fingerprint(image), values)


def _read(files: CaseFiles, declared: tuple[Organ, ...]) -> tuple[Image, Segmentation]:
    image = read_found(files.image)
    return image, read_label_files(files.labels, image, declared, case_name(files.image.path))


def _naming_problems(
    names: Sequence[SiteName], labelling: Labelling, table: Mapping[str, str | None]
) -> list[Problem]:
    problems = []
    if unmapped := [entry.name for entry in names if not entry.organ and not entry.saved]:
        problems.append(
            Problem(
                f"No organ is proposed for {some(unmapped)}, so they are not used. "
                f"Give each an organ, or a blank, in {NAMES} ('bapmos names')."
            )
        )
    known = {name.casefold() for name in (*table, *(organ.name for organ in labelling.organs))}
    unused = [organ.name for organ in labelling.declared if organ.name.casefold() not in known]
    if unused and names:
        problems.append(
            Problem(
                f"No case has a contour of {some(unused)}, so no model can learn it. "
                f"Add such cases, or remove it from {DESCRIPTION}."
            )
        )
    return problems


def _union(masks: Sequence[np.ndarray], grid: Grid) -> np.ndarray:
    if len(masks) == 1:
        return masks[0]
    return np.logical_or.reduce(masks) if masks else np.zeros(grid.shape, bool)
