"""What ITK leaves undone for MetaImage: checking where the header says that the pixels are."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

_FIELD = re.compile(rb"\s*ElementDataFile\s*[=:](.*)", re.DOTALL)
_LIST = re.compile(r"LIST(?: +(\d)D?)?")
# Older readers keep each word of this field in a buffer of 80 bytes.
_NUMBERED = re.compile(r"[^%]{0,60}%0?\d?[di][^%\s]{0,14}(?: +(\d+)(?: +(\d+) +([1-9]\d*))?)?")
_LONGEST_LINE = 2**16


def check_data_files(path: Path, size: Sequence[int]) -> None:
    """Raise ValueError unless the header names one data file, or enough of them to fill `size`.

    ITK takes any name with a percent sign for a C format, which can end the process. Where a list
    of files is too short, it returns whatever was in memory.
    """
    with path.open("rb") as stream:
        lines = iter(lambda: stream.readline(_LONGEST_LINE), b"")
        field = next(filter(None, map(_FIELD.match, lines)), None)
        name = field[1].strip().decode("latin-1") if field else ""
        if listed := _LIST.fullmatch(name):
            axes = int(listed[1] or 0)
            needed = math.prod(size[axes:]) if 0 < axes <= len(size) else size[-1]
            whole = sum(1 for line in lines if line.strip()) >= needed
        elif numbered := _NUMBERED.fullmatch(name):
            first, last, step = numbered.groups()
            whole = not step or (int(last) - int(first)) // int(step) + 1 >= size[-1]
        else:
            whole = bool(name) and "%" not in name and not name.startswith("LIST")
    if not whole:
        raise ValueError("ElementDataFile does not name the image's data")
