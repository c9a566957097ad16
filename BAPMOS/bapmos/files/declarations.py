"""Where files declare their organs: in nnU-Net's `dataset.json`, and in a label file's header."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bapmos.errors import BapmosError
from bapmos.files.raster import NOTE_PREFIX
from bapmos.organs import Organ, declare, find

DESCRIPTION = "dataset.json"
_ORGAN = f"{NOTE_PREFIX}organ_"


def read_description(path: Path) -> dict[str, Any]:
    """The fields of a `dataset.json`."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise BapmosError(f"{path} is not a JSON object ({error}). Correct it.") from error


def described_organs(path: Path) -> tuple[Organ, ...]:
    """The organs of a `dataset.json`: its `labels`, amended by its optional `organs`."""
    description = read_description(path)
    try:
        labels = description["labels"]
        if all(key.isdigit() for key in labels) and "0" in labels:  # nnU-Net 1 maps the other way.
            labels = {name: key for key, name in labels.items()}
        values = {name: int(value) for name, value in labels.items()}
        if "ignore" in values:
            raise BapmosError(
                "nnU-Net's ignore label is not supported. Remove it, and leave such slices empty."
            )
        organs = declare({name: value for name, value in values.items() if value != 0})
        amended = {organ.name: organ for organ in organs}
        for name, fields in description.get("organs", {}).items():
            organ = _amend(find(organs, name), fields)
            parent = find(organs, organ.inside).name if organ.inside else None
            amended[organ.name] = replace(organ, inside=parent)
    except BapmosError as error:
        raise BapmosError(f"{path}: {error}") from error
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise BapmosError(
            f'{path} does not give each organ one number. Write "labels": {{"Prostate": 1, ...}}, '
            'and in any "organs", "inside" as a name and "open_ended" as true or false.'
        ) from error
    numbers = {organ.value for organ in organs if organ.value > 0}
    if min(len(numbers), len({organ.name.casefold() for organ in organs})) < len(organs):
        raise BapmosError(f"{path} repeats a name or a value. Give each organ its own, above 0.")
    return tuple(amended.values())


def describe_organs(organs: Sequence[Organ]) -> dict[str, Any]:
    """The fields of a `dataset.json` that `described_organs` reads."""
    return {
        "labels": {"background": 0} | {organ.name: organ.value for organ in organs},
        "organs": {organ.name: _traits(organ) for organ in organs},
    }


def nearby_organs(path: Path) -> tuple[Organ, ...]:
    """The organs of a `dataset.json` beside the label file `path`, or one folder up."""
    for folder in path.absolute().parents[:2]:
        description = folder / DESCRIPTION
        if description.is_file() and "labels" in read_description(description):
            return described_organs(description)
    return ()


def organ_notes(organs: Sequence[Organ]) -> dict[str, str]:
    """Header fields that `noted_organs` reads. MetaImage's fields are too short to share one."""
    return {
        f"{_ORGAN}{index}": json.dumps({"name": organ.name, "value": organ.value} | _traits(organ))
        for index, organ in enumerate(organs)
    }


def noted_organs(header: Mapping[str, str], path: Path) -> tuple[Organ, ...]:
    """The organs that this program listed in the header of `path`, if it wrote it."""
    organs: list[Organ] = []
    try:
        while note := header.get(f"{_ORGAN}{len(organs)}"):
            fields = json.loads(note)
            organs.append(_amend(Organ(str(fields.pop("name")), int(fields.pop("value"))), fields))
    except (KeyError, ValueError, TypeError) as error:
        raise BapmosError(f"The list of organs in {path} is damaged. Export it again.") from error
    return tuple(organs)


def distinct(names: Iterable[str]) -> list[str]:
    """`names`, with a number after each that is blank or repeats an earlier one."""
    result: dict[str, str] = {}
    for position, name in enumerate(names, 1):
        first = candidate = name.strip() or unnamed(position)
        count = 1
        while candidate.casefold() in result:
            count += 1
            candidate = f"{first} ({count})"
        result[candidate.casefold()] = candidate
    return list(result.values())


def unnamed(value: int) -> str:
    """What to call a label that nothing names."""
    return f"Label_{value}"


def _traits(organ: Organ) -> dict[str, Any]:
    return {"inside": organ.inside, "open_ended": organ.open_ended, "color": organ.color}


def _amend(organ: Organ, fields: Mapping[str, Any]) -> Organ:
    organ = replace(organ, **fields)
    if not isinstance(organ.open_ended, bool):
        raise TypeError
    red, green, blue = map(float, organ.color)
    return replace(organ, color=(red, green, blue))
