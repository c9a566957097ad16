"""The case on screen, with one model: everything that can be done to it."""

import time
from collections.abc import Callable

import numpy as np

from bapmos.errors import BapmosError
from bapmos.worker.client import Client
from bapmos.worker.messages import Encode, Encoded, Open, Opened
from BAPMOSLib import Organs
from BAPMOSLib.Advisor import Advisor
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import CaseState, OrganState
from BAPMOSLib.Filling import Filling
from BAPMOSLib.Inspector import Inspector
from BAPMOSLib.Margins import Margins
from BAPMOSLib.Models import Model
from BAPMOSLib.Prompting import HOLD_SECONDS, Prompting
from BAPMOSLib.PromptTool import PromptTool, Tool
from BAPMOSLib.SlicePlane import SlicePlane
from BAPMOSLib.Surfaces import Surfaces
from BAPMOSLib.Translation import tr as _

_PAUSE_SECONDS = 0.4
"""Work that is not waited for starts once the user has changed nothing for this long."""


class Work:
    """Opens the image in the worker, which starts encoding it."""

    def __init__(
        self,
        case: Case,
        client: Client,
        model: Model | None,
        say: Callable[[str], None],
    ) -> None:
        self.case, self.model, self.geometry = case, model, case.geometry
        self._client, self._say = client, say
        case.model, card = model or (None, None)
        locatable = {organ.name for organ in card.organs} if card and card.has_locator else set()
        self.filling = Filling(case, client, locatable, say)
        self.prompting = Prompting(case, client, self.filling, say)
        self.tool = PromptTool(case, self.prompting.edit)
        self.advisor = Advisor(case, client, self.prompting, bool(card and card.agent), say)
        self.margins = Margins(case, client, say)
        self.inspector = Inspector(case, client, say)
        self.surfaces = Surfaces(case, self.inspector)
        self.opened: Opened | None = None
        self.failed = self._encodeAsked = False
        self.encoding: Encoded | None = Encoded(0, len(case.empty.patches))
        client.send(Open(case.model, case.image), self._onOpened, self._onFailed, self._onEncoding)

    @property
    def busy(self) -> bool:
        """Whether any contour is still to change."""
        return self.prompting.busy or self.filling.busy or self.margins.busy

    def tick(self) -> None:
        quiet = time.monotonic() - self.case.changedAt > _PAUSE_SECONDS
        paused = quiet and not self.prompting.busy and not self.tool.pressed
        self.filling.tick(paused)
        self.margins.tick(paused and not self.filling.busy)
        self.inspector.tick(paused and not self.busy and not self.failed)
        self.surfaces.update()
        if paused and not self.busy:
            self.case.segments.restoreSurface()

    def press(
        self, plane: SlicePlane, xy: np.ndarray, organ: OrganState, tool: Tool, control: bool
    ) -> None:
        """Background work pauses from here on, so that it is out of the way by the release."""
        self._client.hold(HOLD_SECONDS)
        self.tool.press(plane, xy, organ, tool, control)
        if not self.case.isVisible(organ):
            self.case.setVisible(organ, True)

    def drag(self, xy: np.ndarray) -> None:
        self._client.hold(HOLD_SECONDS)
        self.tool.drag(xy)

    def undo(self) -> None:
        """What is still waiting for its answer counts as the last step."""
        if self._abandon():
            self.case.onChanged()
        else:
            self.case.step(-1)

    def redo(self) -> None:
        if self.case.history.canStep(1):
            self._abandon()
            self.case.step(1)

    def accept(self, segmentIds: list[str]) -> None:
        self.filling.checkFinished()

        def accept(state: CaseState) -> CaseState:
            if not any(o.mask.count for o in state.organs if o.segmentId in segmentIds):
                raise BapmosError(_("There is no contour to accept. Segment the organ first."))
            return CaseState(
                tuple(o.asAccepted() if o.segmentId in segmentIds else o for o in state.organs)
            )

        self.case.change(accept)

    def reopen(self, segmentId: str) -> None:
        self.case.change(lambda state: state.assign(segmentId, accepted=False))

    def lock(self, segmentId: str, locked: bool) -> None:
        self.case.change(lambda state: state.assign(segmentId, locked=locked))

    def recolor(self, segmentId: str, color: tuple[float, float, float]) -> None:
        self.case.change(lambda state: state.assign(segmentId, color=color))

    def addOrgan(self, name: str) -> OrganState:
        organ = Organs.newOrgan(self.case.state, name.strip(), self.case.empty, self.case.known)
        self.case.change(lambda state: Organs.withOrgan(state, organ))
        return organ

    def rename(self, segmentId: str, name: str) -> None:
        def rename(state: CaseState) -> CaseState:
            Organs.checkRename(state, segmentId, name.strip())
            return state.update(
                segmentId, lambda old: Organs.renamed(state, old, name.strip(), self.case.known)
            )

        self.case.change(rename)

    def clearOrgan(self, segmentId: str) -> None:
        self._abandon()
        self.case.change(lambda state: state.update(segmentId, lambda o: o.unlocked().cleared()))

    def removeOrgan(self, segmentId: str) -> None:
        if organ := self.case.state.get(segmentId):
            self.case.change(lambda state: Organs.without(state, organ.unlocked().segmentId))

    def close(self) -> None:
        """Drop whatever is on its way."""
        self._abandon()
        self.prompting.onIdle = lambda: None  # A cycle would keep the image until a collection.
        self.inspector.cancel()
        self.surfaces.close()

    def _abandon(self) -> bool:
        waiting = self.prompting.busy
        self.tool.cancel()
        self.advisor.dismiss()
        self.prompting.cancel()
        self.margins.cancel()
        return self.filling.abandon() or waiting

    def _onOpened(self, opened: Opened) -> None:
        self.opened = opened
        self._onEncoding(self.encoding)
        self.case.onChanged()

    def _onEncoding(self, count: Encoded | None) -> None:
        self.encoding = count if count and count.done < count.total else None
        # A worker that was started again has to catch up, though an earlier one had finished.
        if self.encoding and not self._encodeAsked:
            self._encodeAsked = True
            self._client.send(Encode(), self._onEncoded, self._onFailed)

    def _onEncoded(self, _nothing: None) -> None:
        self.encoding, self._encodeAsked = None, False

    def _onFailed(self, message: str) -> None:
        self.encoding, self.failed = None, not self.opened
        self._say(message)
