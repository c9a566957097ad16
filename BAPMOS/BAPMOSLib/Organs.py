"""Changes to the list of a case's organs."""

import itertools
import uuid
from collections.abc import Sequence
from dataclasses import replace

from bapmos.errors import BapmosError
from bapmos.files.terminology import term_for
from bapmos.organs import Organ, declare
from bapmos.worker.sparse import SparseMask
from BAPMOSLib.CaseState import CaseState, OrganState
from BAPMOSLib.Translation import tr as _


def sameOrgan(first: str, second: str) -> bool:
    """Whether two names mean one organ, as `Prostate` and `target` do."""
    term = term_for(first)
    return first.casefold() == second.casefold() or (term is not None and term == term_for(second))


def newOrgan(state: CaseState, name: str, mask: SparseMask, known: Sequence[Organ]) -> OrganState:
    """An organ for `state`, which is the model's if one of `known` has its name."""
    organ = _identify(state, name, known)
    return OrganState(f"BAPMOS_{uuid.uuid4().hex[:12]}", organ, name, organ.color, mask)


def withOrgan(state: CaseState, organ: OrganState) -> CaseState:
    _checkName(state, organ.name)
    return CaseState((*state.organs, organ))


def without(state: CaseState, segmentId: str) -> CaseState:
    return CaseState(tuple(organ for organ in state.organs if organ.segmentId != segmentId))


def renamed(state: CaseState, old: OrganState, name: str, known: Sequence[Organ]) -> OrganState:
    """One of the model's organs stays that organ under any name. Another may become one."""
    if any(organ.name == old.organ.name for organ in known):
        return replace(old, name=name)
    return replace(old, name=name, organ=_identify(without(state, old.segmentId), name, known))


def checkRename(state: CaseState, segmentId: str, name: str) -> None:
    _checkName(without(state, segmentId), name)


def forModel(
    state: CaseState, known: Sequence[Organ], before: Sequence[Organ], empty: SparseMask
) -> CaseState:
    """With the organs of a newly chosen model, less the untouched ones of the model `before`."""
    unused = {organ.name for organ in before}
    organs: list[OrganState] = []
    missing = list(known)
    for old in state.organs:
        if match := next((o for o in missing if sameOrgan(o.name, old.organ.name)), None):
            missing.remove(match)
            organs.append(replace(old, organ=match))
        elif old.name not in unused or old != old.cleared():
            organs.append(old)
    state = CaseState(tuple(organs))
    for organ in missing:
        if all(organ.name.casefold() != old.name.casefold() for old in organs):
            state = withOrgan(state, newOrgan(state, organ.name, empty, known))
    return state


def _identify(state: CaseState, name: str, known: Sequence[Organ]) -> Organ:
    taken = [old.organ.name for old in state.organs]
    for organ in known:
        if sameOrgan(organ.name, name) and organ.name not in taken:
            return organ
    names = itertools.chain([name], (f"{name} {number}" for number in itertools.count(2)))
    free = next(each for each in names if each.casefold() not in map(str.casefold, taken))
    return declare([*taken, free])[-1]


def _checkName(state: CaseState, name: str) -> None:
    if not name.strip():
        raise BapmosError(_("An organ needs a name. Type one."))
    if any(organ.name.casefold() == name.casefold() for organ in state.organs):
        raise BapmosError(_("There is already a {name}. Choose another name.").format(name=name))
