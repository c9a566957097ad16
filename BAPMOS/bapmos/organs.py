"""Organs are data: a name, and how it relates to the others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bapmos.errors import BapmosError

Color = tuple[float, float, float]

_PARENTS = {"urethra": "prostate"}
_OPEN_ENDED = {"urethra", "rectum", "bladder"}
# The Okabe-Ito palette, which colour-blind users can tell apart.
_PALETTE: tuple[Color, ...] = (
    (0.90, 0.62, 0.00),
    (0.34, 0.71, 0.91),
    (0.00, 0.62, 0.45),
    (0.94, 0.89, 0.26),
    (0.80, 0.47, 0.65),
    (0.84, 0.37, 0.00),
    (0.00, 0.45, 0.70),
)
DEFAULT_NAMES = ("Prostate", "Urethra", "Rectum", "Bladder")


@dataclass(frozen=True)
class Organ:
    """One structure to contour.

    `value` stands for it in a flat label map. `inside` names the organ that it may overlap. An
    `open_ended` organ goes on beyond its last contoured slice, so later slices are unlabelled.
    """

    name: str
    value: int
    inside: str | None = None
    open_ended: bool = False
    color: Color = _PALETTE[0]


def declare(names: Iterable[str] | Mapping[str, int]) -> tuple[Organ, ...]:
    """Organs with the default nesting, ends and colours. Values count from 1 unless given."""
    values = names if isinstance(names, Mapping) else {n: v for v, n in enumerate(names, 1)}
    spelling = {name.casefold(): name for name in values}
    return tuple(
        Organ(
            name,
            value,
            inside=spelling.get(_PARENTS.get(name.casefold(), "")),
            open_ended=name.casefold() in _OPEN_ENDED,
            color=_PALETTE[index % len(_PALETTE)],
        )
        for index, (name, value) in enumerate(values.items())
    )


def find(organs: Sequence[Organ], name: str) -> Organ:
    """The organ called `name`, in any letter case."""
    for organ in organs:
        if organ.name.casefold() == name.casefold():
            return organ
    known = ", ".join(organ.name for organ in organs)
    raise BapmosError(f"Unknown organ '{name}'. Use one of: {known}.")


def nested(first: Organ, second: Organ) -> bool:
    """Whether the two are allowed to overlap."""
    return first.inside == second.name or second.inside == first.name


def roster(known: Sequence[Organ], names: Iterable[str], others: bool) -> tuple[Organ, ...]:
    """The organs called `names`: `known` ones in their order, then `others` if allowed."""
    spelled = {organ.name.casefold(): organ.name for organ in known}
    wanted = set()
    for name in names:
        if not others:
            find(known, name)
        wanted.add(spelled.setdefault(name.casefold(), name))
    values = {organ.name: organ.value for organ in known}
    for name in spelled.values():
        values.setdefault(name, max(values.values(), default=0) + 1)
    everyone = (*known, *declare(values)[len(known) :])
    return tuple(organ for organ in everyone if organ.name in wanted)
