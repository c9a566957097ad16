"""Whole volumes: when the user asks, and again in the background after each correction."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from bapmos.errors import BapmosError
from bapmos.organs import nested
from bapmos.progress import Progress
from bapmos.worker.client import Client, Ticket
from bapmos.worker.messages import Follow, Provisional, SegmentVolume
from bapmos.worker.sparse import Patch, SparseMask
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import CaseState, OrganState
from BAPMOSLib.Translation import tr as _

_SHOW_SECONDS = 0.3
"""Rendering every slice as it arrives would take the processor from the model."""


@dataclass
class _Run:
    """`stepped` says that the history already has the step that the results belong to."""

    organs: Sequence[OrganState]
    stepped: bool
    ticket: Ticket | None = None
    arrived: dict[str, dict[int, Patch | None]] = field(default_factory=dict)


class Filling:
    """Key slices, and locked or accepted organs, are never changed.

    What follows from a correction joins its step in the history, so one undo takes back both.
    """

    def __init__(
        self, case: Case, client: Client, locatable: Collection[str], say: Callable[[str], None]
    ) -> None:
        self._case, self._client, self._say = case, client, say
        self._locatable = {name.casefold() for name in locatable}
        self.progress: Progress | None = None
        """Of a run that the user is waiting for."""
        self._run: _Run | None = None

    @property
    def busy(self) -> bool:
        return bool(self._run or self._stale())

    def canLocate(self, organ: OrganState) -> bool:
        """Whether the model finds `organ` without a prompt."""
        return organ.organ.name.casefold() in self._locatable

    def checkFinished(self) -> None:
        """Refuse to go on with contours that are half made."""
        if self.progress:
            raise BapmosError(_("The volume is still being segmented. Wait, or cancel it."))

    def segmentVolume(self) -> None:
        """Every organ that the model can find, or that has a prompt or a contour."""
        self._case.takeEdits()
        organs = [organ for organ in self._case.state.organs if organ.automatic]
        if not organs:
            raise BapmosError(_("Every organ is locked or accepted. Reopen one to segment it."))
        if not (organs := [organ for organ in organs if self._canFill(organ)]):
            raise BapmosError(_("Without a site model, first draw a box on a slice or two."))
        self._start(_Run(organs, stepped=False))

    def refill(self, segmentId: str) -> None:
        """Show at once what a box across the slices has done to an organ."""
        organ = self._case.state.get(segmentId)
        if organ and self._canFill(organ) and not self.progress:
            self._start(_Run([organ], stepped=True))

    def tick(self, paused: bool) -> None:
        """Show the slices that have arrived; once the user has `paused`, let neighbours follow."""
        run = self._run
        if run and run.arrived:
            if time.monotonic() - self._case.changedAt < _SHOW_SECONDS:
                return
            arrived, run.arrived = run.arrived, {}
            self._change(run, lambda organ: organ.withAutomatic(arrived.get(organ.segmentId, {})))
        elif run and not self.progress and not _follows(self._stale(), run.organs[0]):
            self.abandon()
        elif not run and paused and (organ := self._stale()):
            if self._canFill(organ):
                self._start(_Run([organ], stepped=True), background=True)
            else:
                self._finish(_Run([organ], stepped=True), [self._case.empty])

    def stop(self) -> None:
        """Stop at the user's wish. The slices that have arrived stay, until undone."""
        if run := self._run:
            self.abandon()
            self._change(run, lambda organ: replace(organ, stale=False))
            self._case.onChanged()

    def abandon(self) -> bool:
        """Drop the run. Returns whether that was all there was to undo of it."""
        run, self._run, self.progress = self._run, None, None
        if run:
            self._client.cancel(run.ticket)
        return run is not None and not run.stepped

    def _canFill(self, organ: OrganState) -> bool:
        drawn = organ.boxes or any(organ.mask.patches[key] for key in organ.keys)
        return bool(drawn) or self.canLocate(organ)

    def _stale(self) -> OrganState | None:
        return next((o for o in self._case.state.organs if o.stale and o.automatic), None)

    def _rivals(self, organ: OrganState) -> tuple[SparseMask, ...]:
        """The model's other organs. What the user has added may well be meant to overlap."""
        if organ.organ not in self._case.known:
            return ()
        others = (o for o in self._case.state.organs if o.organ in self._case.known)
        return tuple(o.mask for o in others if o is not organ and not nested(o.organ, organ.organ))

    def _start(self, run: _Run, background: bool = False) -> None:
        self.abandon()
        self._run = run
        self.progress = None if background else Progress(_("Segmenting"), 0, 0)
        guides = tuple(organ.guide for organ in run.organs)
        run.ticket = self._client.send(
            Follow(guides, self._rivals(run.organs[0])) if background else SegmentVolume(guides),
            lambda masks: self._finish(run, masks),
            self._fail,
            lambda update: self._update(run, update),
        )
        self._case.onChanged()

    def _update(self, run: _Run, update: Progress | Provisional) -> None:
        if isinstance(update, Progress):
            self.progress = update
        else:
            segmentId = run.organs[update.guide].segmentId
            run.arrived.setdefault(segmentId, {})[update.index] = update.patch

    def _finish(self, run: _Run, masks: Sequence[SparseMask]) -> None:
        self._run = self.progress = None
        results = {o.segmentId: (o, mask) for o, mask in zip(run.organs, masks, strict=True)}

        def fill(organ: OrganState) -> OrganState:
            sent, mask = results[organ.segmentId]
            filled = organ.withAutomatic(dict(enumerate(mask.patches)))
            return replace(filled, filled=self._canFill(organ), stale=not _follows(organ, sent))

        self._change(run, fill)
        self._case.onChanged()

    def _fail(self, message: str) -> None:
        self.stop()
        self._say(message)

    def _change(self, run: _Run, change: Callable[[OrganState], OrganState]) -> None:
        ids = {organ.segmentId for organ in run.organs}
        before = self._case.state
        self._case.change(
            lambda state: CaseState(
                tuple(change(o) if o.segmentId in ids and o.automatic else o for o in state.organs)
            ),
            amend=run.stepped,
        )
        run.stepped |= self._case.state is not before


def _follows(organ: OrganState | None, sent: OrganState) -> bool:
    """Whether a run that was asked about `sent` still answers for `organ`."""

    def guidance(each: OrganState) -> tuple:
        return each.segmentId, each.boxes, [(key, each.mask.patches[key]) for key in each.keys]

    return organ is not None and guidance(organ) == guidance(sent)
