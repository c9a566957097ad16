"""Splitting patients for training, validation and test, so that the split lasts."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal

Split = Literal["train", "val", "test"]

SPLITS: tuple[Split, ...] = ("train", "val", "test")
"""From least to most held out."""
FEWEST_PATIENTS = 10
HELD_OUT_SHARE = 0.15

_SPELLINGS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named(text: str) -> Split | None:
    """The split that `text` names, if any."""
    return _SPELLINGS.get(text.casefold())


def complete(known: Mapping[str, Split | None], closed: Collection[Split] = ()) -> dict[str, Split]:
    """A split for every patient, moving none who has one.

    Others go to test and validation until each has its share, except that a `closed` split is
    the user's own choice and takes no more. Below ten patients none can be spared.
    """
    share = round(HELD_OUT_SHARE * len(known)) if len(known) >= FEWEST_PATIENTS else 0
    result = {patient: split for patient, split in known.items() if split}
    counts = Counter(result.values())
    held_out = [split for split in SPLITS[:0:-1] if split not in closed]
    # By hash, because names follow dates, and with them scanners and staff.
    for patient in sorted(known.keys() - result.keys(), key=_shuffled):
        short = [split for split in held_out if counts[split] < share]
        result[patient] = min(short, key=counts.__getitem__, default="train")
        counts[result[patient]] += 1
    return result


def _shuffled(patient: str) -> bytes:
    return hashlib.sha256(patient.encode(errors="replace")).digest()
