"""The agent's proposals of where to click next, on the organ and axial slice in view."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto

from bapmos.errors import BapmosError
from bapmos.prompts.drawn import Point
from bapmos.segmenting.results import NextClick
from bapmos.worker.client import Client, Ticket
from bapmos.worker.messages import ProposeClick
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import OrganState
from BAPMOSLib.Corrections import Edit, Refining, presentPrompts
from BAPMOSLib.Prompting import HOLD_SECONDS, Prompting
from BAPMOSLib.Translation import tr as _


class _Wish(Enum):
    PROPOSAL = auto()
    VERDICT = auto()
    """Only whether there is more to gain."""


class Advisor:
    """Tell it through `look` what the user has in view.

    A proposal lasts until the history moves, its slice changes or the user looks elsewhere.
    """

    def __init__(
        self,
        case: Case,
        client: Client,
        prompting: Prompting,
        hasAgent: bool,
        say: Callable[[str], None],
    ) -> None:
        self._case, self._client, self._prompting, self._say = case, client, prompting, say
        self.canRefine = hasAgent
        self._segmentId = ""
        self._index: int | None = None
        self._wish: _Wish | None = None
        self._ticket: Ticket | None = None
        self._proposal: tuple[Point, tuple] | None = None
        self._skipped: list[Point] = []
        self._exhausted: dict[tuple[str, int | None], tuple] = {}
        prompting.onIdle = self._ask

    @property
    def busy(self) -> bool:
        return self._wish is not None

    @property
    def proposal(self) -> Point | None:
        """The click that waits for the user's answer."""
        if self._proposal and (self._prompting.busy or self._proposal[1] != self._moment()):
            self._proposal = None
        return self._proposal[0] if self._proposal else None

    def seesNoGain(self, organ: OrganState) -> bool:
        """Whether the agent has said so of `organ` as it now is on the slice in view."""
        return self._exhausted.get((organ.segmentId, self._index)) == self._sliceOf(organ)

    def look(self, segmentId: str, index: int | None) -> None:
        """`index` is None while no axial slice is in view."""
        if (segmentId, index) != (self._segmentId, self._index):
            self._segmentId, self._index, self._skipped = segmentId, index, []
            if self.dismiss() or self._exhausted:
                self._case.onChanged()

    def propose(self) -> None:
        self._check()
        self._want(_Wish.PROPOSAL)

    def answer(self, flip: bool = False) -> None:
        """Make the proposed click, or the one of the other sign, and propose the next."""
        point = self._pending()
        click = replace(point, organ="", positive=point.positive != flip)
        self._prompting.edit(Edit(self._segmentId, None, click))
        self._want(_Wish.PROPOSAL)

    def skip(self) -> None:
        self._skipped.append(self._pending())
        self._want(_Wish.PROPOSAL)

    def refine(self) -> None:
        """Let the agent click by itself, as one step of the history."""
        if not self.canRefine:
            raise BapmosError(_("Only a site model with an agent can refine. Try Next click."))
        self._prompting.edit(Refining(self._segmentId, self._check()))
        self._want(_Wish.VERDICT)

    def dismiss(self) -> bool:
        """Drop the proposal, shown or on its way. Returns whether there was one."""
        had = bool(self.proposal or self._wish)
        self._client.cancel(self._ticket)
        self._wish = self._ticket = self._proposal = None
        return had

    def _check(self) -> int:
        """The slice in view, if the agent can work on it."""
        self._case.takeEdits()
        if not (organ := self._case.state.get(self._segmentId)):
            raise BapmosError(_("No organ is selected. Choose one in the table, or add one."))
        if self._index is None:
            raise BapmosError(_("No view shows an axial slice of this volume. Scroll to one."))
        if not (organ.unlocked().mask.patches[self._index] or self._prompting.busy):
            text = _("{name} has no contour on this slice. Press Suggest, or draw a box.")
            raise BapmosError(text.format(name=organ.name))
        if not self._case.isVisible(organ):
            self._case.setVisible(organ, True)
        return self._index

    def _pending(self) -> Point:
        self._case.takeEdits()
        if not (point := self.proposal):
            raise BapmosError(_("No click is proposed. Press Next click."))
        return point

    def _sliceOf(self, organ: OrganState | None) -> tuple:
        if organ is None or self._index is None:
            return ()
        return organ.mask.patches[self._index], organ.work.get(self._index)

    def _moment(self) -> tuple:
        """Stays the same while other slices follow a correction, which is no new step."""
        return self._case.history.moves, self._sliceOf(self._case.state.get(self._segmentId))

    def _want(self, wish: _Wish) -> None:
        self.dismiss()
        self._wish = wish
        self._ask()
        self._case.onChanged()

    def _ask(self) -> None:
        if not self._wish or self._ticket or self._prompting.busy:
            return
        organ, index = self._case.state.get(self._segmentId), self._index
        if not organ or index is None or organ.locked or not organ.mask.patches[index]:
            self._wish = None
            return
        moment = self._moment()
        self._client.hold(HOLD_SECONDS)
        self._ticket = self._client.send(
            ProposeClick(
                organ.organ.name, index, presentPrompts(organ, index), tuple(self._skipped)
            ),
            lambda found: self._receive(found, moment),
            self._fail,
        )

    def _receive(self, found: NextClick | None, moment: tuple) -> None:
        self._case.takeEdits()
        wish, self._wish, self._ticket = self._wish, None, None
        if moment == self._moment() and not self._prompting.busy:
            place = self._segmentId, self._index
            if found and found.worthwhile:
                self._exhausted.pop(place, None)
            else:
                self._exhausted[place] = moment[1]
            if found and wish is _Wish.PROPOSAL:
                self._proposal = found.point, moment
            elif wish is _Wish.PROPOSAL:
                self._say(_("The agent has no place left to propose on this slice."))
        self._case.onChanged()

    def _fail(self, message: str) -> None:
        self._wish = self._ticket = None
        self._say(message)
