"""What a folder holds: which files are images, which are contours, and which cannot be read."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bapmos.errors import BapmosError, flaw
from bapmos.files.endings import RASTERS, SEGMENTS, case_name, ending, is_dicom, visible
from bapmos.files.label_map import looks_like_labels
from bapmos.files.rasters import read_raster

if TYPE_CHECKING:
    from bapmos.files.dicom.catalogue import Series


@dataclass(frozen=True)
class FoundImage:
    """An image in `folder`. `read_image` takes its `path`; a DICOM image also has its `series`."""

    folder: Path
    path: Path
    series: "Series | None" = None


@dataclass(frozen=True)
class Contents:
    """Everything of use under a folder. `failures` holds a message for each unreadable file."""

    images: list[FoundImage] = field(default_factory=list)
    labels: list[Path] = field(default_factory=list)
    failures: dict[Path, str] = field(default_factory=dict)


def contents(root: Path, arrays: bool = True, depth: float = math.inf) -> Contents:
    """The files up to `depth` folders below `root`; without `arrays`, only DICOM.

    Arrays are read, since only their values tell labels from images.
    """
    found = Contents()
    for folder, files in _walk(root, depth, set(), found):
        for path in (path for path in files if arrays and ending(path) in RASTERS):
            try:
                if ending(path) == SEGMENTS or looks_like_labels(read_raster(path), path):
                    found.labels.append(path)
                else:
                    found.images.append(FoundImage(folder, path))
            except (BapmosError, OSError) as error:
                found.failures[path] = flaw(error)
        if any(_may_be_dicom(path) for path in files):
            _add_dicom(folder, found)
    return found


def image_names(root: Path, images: list[FoundImage]) -> list[str]:
    """A case name for each image: its folders, and its own name where they are not enough."""
    counts = Counter(image.folder for image in images)
    names = []
    for image in images:
        parts = list(image.folder.relative_to(root).parts)
        if image.series is not None and len(image.series.names) > 1:
            if counts[image.folder] > 1:
                series = image.series
                tag = hashlib.sha256(series.series_uid.encode()).hexdigest()[:6]
                parts += [safe_name(series.patient_id), safe_name(series.number), tag]
        elif not parts or counts[image.folder] > 1:
            parts.append(case_name(image.path))
        names.append("_".join(part for part in parts if part) or root.resolve().name)
    return names


def safe_name(text: str) -> str:
    """`text` as part of a file name on any system."""
    return re.sub(r"[^\w.-]+", "_", text).strip("._")


def _walk(
    folder: Path, depth: float, seen: set[Path], found: Contents
) -> Iterator[tuple[Path, list[Path]]]:
    if folder.resolve() in seen:  # A link may lead back.
        return
    seen.add(folder.resolve())
    try:
        entries = visible(folder)
    except OSError as error:
        found.failures[folder] = flaw(error)
        return
    subfolders = [path for path in entries if path.is_dir()]
    yield folder, sorted(set(entries) - set(subfolders))
    for subfolder in subfolders if depth > 0 else ():
        yield from _walk(subfolder, depth - 1, seen, found)


def _may_be_dicom(path: Path) -> bool:
    try:
        return is_dicom(path)
    except OSError:
        return True  # The catalogue will report it.


def _add_dicom(folder: Path, found: Contents) -> None:
    from bapmos.files.dicom.catalogue import catalogue

    listed = catalogue(folder)
    found.failures.update(listed.failures)
    found.labels.extend(series.paths[0] for series in listed.contours)
    for series in listed.images:
        if series.positioned or len(series.names) == 1:
            found.images.append(FoundImage(folder, series.paths[0], series))
        elif len(listed.images) == 1 and not any(path.is_dir() for path in visible(folder)):
            found.images.append(FoundImage(folder, folder, series))
        else:
            # A scanner puts a whole examination's stills in one series.
            for path in series.paths:
                found.images.append(FoundImage(folder, path, replace(series, names=(path.name,))))
