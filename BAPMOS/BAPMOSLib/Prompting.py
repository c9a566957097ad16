"""Prompts and suggestions on single slices, answered one after another."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from bapmos.errors import BapmosError
from bapmos.prompts.drawn import Contour
from bapmos.segmenting.results import Refinement, Suggestion
from bapmos.worker.client import Client, Ticket
from bapmos.worker.messages import Refine, SegmentSlices, Suggest
from bapmos.worker.sparse import Patch
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import CaseState, OrganState, SliceWork
from BAPMOSLib.Corrections import (
    Edit,
    Refining,
    SlicePlan,
    crossesSlices,
    planRefinement,
    planSlice,
    presentPrompts,
    withCrossingBox,
)
from BAPMOSLib.Filling import Filling
from BAPMOSLib.Translation import tr as _

HOLD_SECONDS = 0.6
"""How long background work stays off the processor after the user has touched an image."""


class Prompting:
    """Each click corrects the contour that the one before it made, however fast they come.

    A prompt and its contour are one step of the history. Until then the prompt is in `waiting`.
    """

    def __init__(
        self, case: Case, client: Client, filling: Filling, say: Callable[[str], None]
    ) -> None:
        self._case, self._client, self._filling, self._say = case, client, filling, say
        self.waiting: deque[Edit | Refining] = deque()
        self.onIdle: Callable[[], None] = lambda: None
        """Called whenever the last thing in line has been dealt with."""
        self._editing: Ticket | None = None
        self._suggesting: Ticket | None = None

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self._suggesting)

    def edit(self, edit: Edit | Refining) -> None:
        """Add, move or delete a prompt, or have the agent add its own."""
        self.waiting.append(edit)
        self._next()

    def clearSlice(self, segmentId: str, index: int) -> None:
        """Say that an organ is not on a slice, which is how its ends are corrected."""
        self.cancel()
        self._case.change(
            lambda state: state.update(
                segmentId, lambda organ: organ.unlocked().withSlice(index, None, SliceWork())
            )
        )

    def suggest(self, index: int) -> None:
        """Place each organ's preferred prompt on a slice, unless the user has been there first."""
        if not any(map(self._filling.canLocate, self._case.state.organs)):
            raise BapmosError(_("Only a site model can suggest prompts. Choose one, or draw."))
        self._case.takeEdits()
        organs = tuple(o.organ.name for o in self._case.state.organs if self._mayGet(o, index))
        if not organs:
            raise BapmosError(_("Every organ here is locked, accepted or corrected already."))
        self._client.cancel(self._suggesting)
        self._suggesting = self._client.send(
            Suggest(index, organs), lambda found: self._place(index, found), self._failSuggesting
        )
        self._case.onChanged()

    def cancel(self) -> None:
        self._client.cancel(self._editing)
        self._client.cancel(self._suggesting)
        self._editing = self._suggesting = None
        self.waiting.clear()
        self.onIdle()

    def _next(self) -> None:
        while self.waiting and not self._editing:
            try:
                self._start(self.waiting[0])
            except BapmosError as error:
                self._say(str(error))
            if not self._editing:
                self.waiting.popleft()
        self._changed()

    def _changed(self) -> None:
        if not self.busy:
            self.onIdle()
        self._case.onChanged()

    def _start(self, edit: Edit | Refining) -> None:
        self._case.takeEdits()
        if not (organ := self._case.state.get(edit.segmentId)):
            return
        if isinstance(edit, Refining):
            self._client.hold(HOLD_SECONDS)
            self._editing = self._client.send(
                Refine(organ.unlocked().organ.name, edit.index, presentPrompts(organ, edit.index)),
                lambda found: self._finishRefining(organ, edit.index, found),
                self._failEditing,
            )
        elif crossesSlices(organ.unlocked(), edit):
            self._case.change(
                lambda s: s.update(edit.segmentId, lambda o: withCrossingBox(o, edit))
            )
            self._filling.refill(edit.segmentId)
        elif (plan := planSlice(organ, edit)) and plan.prompts:
            self._client.hold(HOLD_SECONDS)
            self._editing = self._client.send(
                SegmentSlices(plan.prompts),
                lambda contours: self._finish(organ, plan, contours),
                self._failEditing,
            )
        elif plan:
            self._apply(edit, plan)

    def _finish(self, before: OrganState, plan: SlicePlan, contours: Sequence[Contour]) -> None:
        if edit := self._answered(before, plan.index):
            (contour,) = contours
            self._apply(edit, replace(plan, patch=Patch.of(contour.mask)))
        self._next()

    def _finishRefining(self, before: OrganState, index: int, found: Refinement | None) -> None:
        if edit := self._answered(before, index):
            plan = found and planRefinement(before, index, found)
            if plan and plan.patch != before.mask.patches[index]:
                self._apply(edit, plan)
            else:
                self._say(_("The agent would change nothing here by itself."))
        self._next()

    def _answered(self, before: OrganState, index: int) -> Edit | Refining | None:
        """The first in line, unless its slice was changed meanwhile: then it is planned again."""
        self._editing = None
        self._case.takeEdits()
        now = self._case.state.get(before.segmentId)
        same = now and now.mask.patches[index] == before.mask.patches[index]
        return self.waiting.popleft() if same else None

    def _apply(self, edit: Edit | Refining, plan: SlicePlan) -> None:
        across = isinstance(edit, Edit) and edit.across

        def draw(organ: OrganState) -> OrganState:
            organ = replace(organ, filled=organ.filled or across)
            return organ.withSlice(plan.index, plan.patch, plan.work)

        self._case.change(lambda state: state.update(edit.segmentId, draw))

    def _mayGet(self, organ: OrganState, index: int) -> bool:
        return self._filling.canLocate(organ) and organ.automatic and index not in organ.keys

    def _place(self, index: int, suggestions: Sequence[Suggestion]) -> None:
        self._suggesting = None
        byName = {each.contour.organ.casefold(): each for each in suggestions}

        def place(organ: OrganState) -> OrganState:
            found = byName.get(organ.organ.name.casefold())
            if not found or not self._mayGet(organ, index):
                return organ
            earlier = organ.work.get(index)
            base = earlier.base if earlier else organ.mask.patches[index]
            work = SliceWork(found.prompts, base, suggested=True)
            return organ.withSlice(index, Patch.of(found.contour.mask), work)

        self._case.change(lambda state: CaseState(tuple(map(place, state.organs))))
        if not suggestions:
            self._say(_("The model finds no organ on this slice. Try another, or draw a box."))
        self._changed()

    def _failEditing(self, message: str) -> None:
        self._editing = None
        self.waiting.popleft()
        self._say(message)
        self._next()

    def _failSuggesting(self, message: str) -> None:
        self._suggesting = None
        self._say(message)
        self._changed()
