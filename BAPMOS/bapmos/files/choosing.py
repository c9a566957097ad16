"""A user's choice of organs and margins to export, as they type it."""

import re
from collections.abc import Sequence
from dataclasses import fields, replace

from bapmos.errors import BapmosError
from bapmos.files.nesting import fill_parents
from bapmos.geometry.image import Segmentation
from bapmos.geometry.margins import Margin
from bapmos.organs import declare, find


def choose_organs(segmentation: Segmentation, choices: Sequence[str] | None) -> Segmentation:
    """Only the organs given as `NAME`, or renamed as `NEW=NAME`. No choices keep them all."""
    if not choices:
        return segmentation
    chosen = {}
    for choice in choices:
        new, _, old = ("", "", choice) if choice in segmentation.masks else choice.rpartition("=")
        organ = find(segmentation.organs, old.strip())
        chosen[new.strip() or organ.name] = organ
    counts = len({name.casefold() for name in chosen}), len(set(chosen.values()))
    if min(counts) < len(choices):
        raise BapmosError("An organ or a new name is given twice. Give each once.")
    renamed = {organ.name: name for name, organ in chosen.items()}
    organs = []
    for default in declare({name: organ.value for name, organ in chosen.items()}):
        organ = chosen[default.name]
        inside = renamed.get(organ.inside or "", default.inside)
        open_ended = organ.open_ended or default.open_ended
        organs.append(replace(organ, name=default.name, inside=inside, open_ended=open_ended))
    masks = {name: segmentation.masks[organ.name] for name, organ in chosen.items()}
    return fill_parents(Segmentation(tuple(organs), masks, segmentation.grid))


def parse_margin(text: str) -> tuple[str, str, Margin, tuple[str, ...]]:
    """The arguments of `add_margin` in `NEW=ORGAN+MM[,SIDE=MM][,avoid=ORGAN]`."""
    sides = [field.name for field in fields(Margin)]
    refusal = BapmosError(
        f"Cannot read the margin '{text}'. Write it as CTV=Prostate+3,posterior=0,avoid=Rectum, "
        f"with a decimal point, and sides of: {', '.join(sides)}."
    )
    first, *options = text.split(",")
    match = re.fullmatch(r"\s*([^=\s][^=]*?)\s*=\s*(.+?)\s*\+([^+]+)", first)
    if match is None:
        raise refusal
    pairs = [(key.strip().lower(), v.strip()) for key, _, v in (o.partition("=") for o in options)]
    try:
        sizes = {key: float(value) for key, value in pairs if key != "avoid"}
        margin = replace(Margin.uniform(float(match[3])), **sizes)
    except (ValueError, TypeError) as error:
        raise refusal from error
    return match[1], match[2], margin, tuple(value for key, value in pairs if key == "avoid")
