"""Opening DICOM files, so that whatever is wrong with one ends as a single line."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from bapmos.errors import BapmosError
from bapmos.files.endings import damaged
from bapmos.files.limits import check_file_size

_UNDEFINED_LENGTH = 0xFFFFFFFF


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Blame `path` for failures while its attributes are used.

    pydicom parses lazily and raises all kinds of errors. It also warns of harmless deviations,
    quoting values that may identify the patient.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (BapmosError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise damaged(path, "DICOM") from error


def read_dataset(path: Path, pixels: bool = False, only: Sequence[str] | None = None) -> Dataset:
    """The attributes in a file, or `only` some of them. Call it inside `parsing`."""
    check_file_size(path)
    tags: Any = only
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not pixels, specific_tags=tags)
    for element in dataset.values():
        # pydicom hands over a value that the end of the file cut short.
        if isinstance(element, RawDataElement) and element.length not in (
            len(element.value or b""),
            _UNDEFINED_LENGTH,
        ):
            raise damaged(path, "DICOM")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute as text; empty if it is blank or absent."""
    value = dataset.get(keyword)
    return "" if value is None else str(value).strip()


def frame_count(dataset: Dataset) -> int:
    """How many frames the file holds."""
    return int(dataset.get("NumberOfFrames") or 1)


def frame_value(dataset: Dataset, frame: int, group: str, keyword: str) -> Any:
    """An attribute of one frame: from its own functional `group`, the shared one, or the top."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    for holder in (*own[frame : frame + 1], *(dataset.get("SharedFunctionalGroupsSequence") or ())):
        for item in holder.get(group) or ():
            if keyword in item:
                return item.get(keyword)
    return dataset.get(keyword)
