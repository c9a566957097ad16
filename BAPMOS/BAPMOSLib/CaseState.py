"""Everything that undo restores, as values that never change."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from bapmos.errors import BapmosError
from bapmos.geometry.margins import Margin
from bapmos.organs import Color, Organ
from bapmos.prompts.drawn import Box, Point
from bapmos.worker.messages import Guide
from bapmos.worker.sparse import Patch, SparseMask
from BAPMOSLib.Translation import tr as _

Drawn = Box | Point


class Review(Enum):
    EMPTY = "empty"
    SUGGESTED = "suggested"
    EDITED = "edited"
    ACCEPTED = "accepted"


@dataclass(frozen=True)
class SliceWork:
    """An organ's prompts on one axial slice, which is a key slice unless only `suggested`.

    `base` is the contour from before the prompts, to go back to if they are deleted.
    """

    prompts: tuple[Drawn, ...] = ()
    base: Patch | None = None
    baseIsKey: bool = False
    suggested: bool = False


@dataclass(frozen=True)
class Growth:
    """How a structure is grown from another. `madeFrom` marks the masks that it last was."""

    sourceId: str
    margin: Margin
    avoidId: str | None = None
    madeFrom: int | None = None


@dataclass(frozen=True)
class OrganState:
    """One segment. The engine knows it as `organ`, whatever `name` the user gives it.

    `boxes` cross the axial slices. A `filled` organ has been segmented as a volume, and is `stale`
    until the neighbours of its latest key slices have followed them.
    """

    segmentId: str
    organ: Organ
    name: str
    color: Color
    mask: SparseMask
    work: Mapping[int, SliceWork] = field(default_factory=dict)
    boxes: tuple[Box, ...] = ()
    filled: bool = False
    stale: bool = False
    locked: bool = False
    accepted: bool = False
    growth: Growth | None = None

    @property
    def keys(self) -> tuple[int, ...]:
        """The slices that the user has drawn or corrected, which nothing automatic changes."""
        return tuple(sorted(index for index, work in self.work.items() if not work.suggested))

    @property
    def review(self) -> Review:
        if not self.mask.count:
            return Review.EMPTY
        if self.accepted:
            return Review.ACCEPTED
        return Review.EDITED if self.keys or self.boxes else Review.SUGGESTED

    @property
    def automatic(self) -> bool:
        """Whether the model may change this organ without being prompted on it."""
        return not (self.locked or self.accepted or self.growth)

    @property
    def guide(self) -> Guide:
        boxes = tuple(replace(box, organ=self.organ.name) for box in self.boxes)
        return Guide(self.organ.name, self.mask, self.keys, boxes)

    def prompts(self) -> Iterator[tuple[Drawn, bool]]:
        """Every prompt, and whether it is only a suggestion."""
        yield from ((box, False) for box in self.boxes)
        for work in self.work.values():
            yield from ((prompt, work.suggested) for prompt in work.prompts)

    def unlocked(self) -> "OrganState":
        """This organ, if it may be changed."""
        if self.locked:
            raise BapmosError(_("{name} is locked. Unlock it to change it.").format(name=self.name))
        return self

    def withSlice(self, index: int, patch: Patch | None, work: SliceWork | None) -> "OrganState":
        """With one slice drawn anew."""
        others = {at: kept for at, kept in self.work.items() if at != index}
        changed = replace(
            self,
            mask=self.mask.with_patches({index: patch}),
            work={**others, index: work} if work else others,
        )
        return replace(changed, accepted=False) if work and work.suggested else changed.corrected()

    def withEdits(self, mask: SparseMask, slices: list[int]) -> "OrganState":
        """With `mask` as edited by hand on `slices`, which become key slices."""
        if not slices:
            return replace(self, mask=mask)
        if not mask.count:
            return self.cleared()
        work = {**self.work, **dict.fromkeys(slices, SliceWork())}
        return replace(self, mask=mask, work=work).corrected()

    def withAutomatic(self, patches: Mapping[int, Patch | None]) -> "OrganState":
        """With the model's `patches`, except on key slices."""
        keys = set(self.keys)
        free = {index: patch for index, patch in patches.items() if index not in keys}
        work = {index: kept for index, kept in self.work.items() if index not in free}
        return replace(self, mask=self.mask.with_patches(free), work=work)

    def corrected(self) -> "OrganState":
        """After the user has changed it, it needs reviewing again, and follows no margin."""
        return replace(self, accepted=False, stale=self.filled, growth=None)

    def cleared(self) -> "OrganState":
        empty = SparseMask.empty(self.mask.shape, self.mask.axis_ijk)
        return OrganState(
            self.segmentId, self.organ, self.name, self.color, empty, locked=self.locked
        )

    def asAccepted(self) -> "OrganState":
        """Accepted exactly as it is on screen."""
        if not self.mask.count:
            return self
        work = {index: replace(kept, suggested=False) for index, kept in self.work.items()}
        return replace(self, work=work, accepted=True, stale=False)


@dataclass(frozen=True)
class CaseState:
    organs: tuple[OrganState, ...] = ()

    def get(self, segmentId: str | None) -> OrganState | None:
        return next((organ for organ in self.organs if organ.segmentId == segmentId), None)

    def update(self, segmentId: str, change: Callable[[OrganState], OrganState]) -> "CaseState":
        """With `change` made to one organ, if it is still there."""
        return CaseState(tuple(change(o) if o.segmentId == segmentId else o for o in self.organs))

    def assign(self, segmentId: str, **values: Any) -> "CaseState":
        return self.update(segmentId, lambda organ: replace(organ, **values))


class History:
    """The states that undo and redo step through."""

    STEPS = 200

    def __init__(self, state: CaseState) -> None:
        self._states = [state]
        self._at = 0
        self.moves = 0
        """How many steps have been made, undone or redone."""

    @property
    def state(self) -> CaseState:
        return self._states[self._at]

    def push(self, state: CaseState) -> None:
        self._states = [*self._states[: self._at + 1][-self.STEPS :], state]
        self._at = len(self._states) - 1
        self.moves += 1

    def amend(self, state: CaseState) -> None:
        """Count `state` as part of the last step."""
        self._states[self._at] = state

    def canStep(self, by: int) -> bool:
        return 0 <= self._at + by < len(self._states)

    def step(self, by: int) -> None:
        """Undo (-1) or redo (1), if there is such a step."""
        if self.canStep(by):
            self._at += by
            self.moves += 1
