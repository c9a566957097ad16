"""Structures grown from an organ, such as a CTV, kept up to date as that organ changes."""

import zlib
from collections.abc import Callable
from dataclasses import replace

from bapmos.errors import BapmosError
from bapmos.worker.client import Client, Ticket
from bapmos.worker.messages import Expand
from bapmos.worker.sparse import SparseMask
from BAPMOSLib import Organs
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import CaseState, Growth, OrganState
from BAPMOSLib.Translation import tr as _


class Margins:
    """A structure follows its margin until it is locked, or edited by hand."""

    def __init__(self, case: Case, client: Client, say: Callable[[str], None]) -> None:
        self._case, self._client, self._say = case, client, say
        self._ticket: Ticket | None = None

    @property
    def busy(self) -> bool:
        return bool(self._ticket or self._outdated())

    def add(self, name: str, growth: Growth) -> None:
        """Add the structure `name`, or give a new margin to one that was made this way."""
        case = self._case
        if not case.grid.is_volume or case.grid.unit != "mm":
            raise BapmosError(_("A margin needs a volume with a known spacing. Enter the spacing."))

        def add(state: CaseState) -> CaseState:
            same = next((o for o in state.organs if o.name == name and o.growth), None)
            if not same or same.locked:
                organ = Organs.newOrgan(state, name, case.empty, case.known)
                return Organs.withOrgan(state, replace(organ, growth=growth))
            if _dependsOn(state, growth, same.segmentId):
                raise BapmosError(_("A structure cannot grow from itself. Choose another name."))
            return state.assign(same.segmentId, growth=growth)

        case.change(add)

    def tick(self, paused: bool) -> None:
        if self._ticket or not paused or not (organ := self._outdated()):
            return
        growth, state = organ.growth, self._case.state
        assert growth
        source, avoid = state.get(growth.sourceId), state.get(growth.avoidId)
        assert source
        made = replace(growth, madeFrom=self._mark(growth))
        self._ticket = self._client.send(
            Expand(source.mask, self._case.grid, growth.margin, avoid.mask if avoid else None),
            lambda mask: self._finish(organ, made, mask),
            lambda message: self._fail(organ, made, message),
        )

    def cancel(self) -> None:
        self._client.cancel(self._ticket)
        self._ticket = None

    def _outdated(self) -> OrganState | None:
        state = self._case.state
        for organ in state.organs:
            growth = organ.growth
            following = growth and not organ.locked and state.get(growth.sourceId)
            if growth and following and growth.madeFrom != self._mark(growth):
                return organ
        return None

    def _mark(self, growth: Growth) -> int:
        organs = map(self._case.state.get, (growth.sourceId, growth.avoidId))
        inputs = [organ.mask.checksums for organ in organs if organ], self._case.grid.spacing_mm
        return zlib.crc32(repr(inputs).encode())

    def _finish(self, asked: OrganState, made: Growth, mask: SparseMask) -> None:
        self._ticket = None

        def grow(organ: OrganState) -> OrganState:
            if organ.growth != asked.growth or organ.locked:
                return organ
            accepted = organ.accepted and mask == organ.mask
            return replace(organ, mask=mask, growth=made, accepted=accepted)

        self._case.change(lambda state: state.update(asked.segmentId, grow), amend=True)

    def _fail(self, asked: OrganState, made: Growth, message: str) -> None:
        self._finish(asked, made, self._case.empty)  # No margin is safer than an outdated one.
        self._say(message)


def _dependsOn(state: CaseState, growth: Growth, segmentId: str) -> bool:
    inputs = filter(None, map(state.get, (growth.sourceId, growth.avoidId)))
    return any(
        organ.segmentId == segmentId
        or (organ.growth and _dependsOn(state, organ.growth, segmentId))
        for organ in inputs
    )
