"""Keeps each organ's boundary error and 3D surface up to date, while the user pauses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from bapmos.metrics.error_map import Place
from bapmos.worker.client import Client, Ticket
from bapmos.worker.messages import (
    Contours,
    Inspection,
    MakeSurface,
    MeasureError,
    PredictError,
    Request,
    Surface,
)
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import OrganState
from BAPMOSLib.Organs import sameOrgan


@dataclass(frozen=True)
class Finding:
    """The answers to `question`. It is `complete` once no more are to come."""

    question: tuple
    inspection: Inspection | None = None
    surface: Surface | None = None
    complete: bool = False


class Inspector:
    """An answer is shown only while its question is the one that would be asked now."""

    def __init__(self, case: Case, client: Client, say: Callable[[str], None]) -> None:
        self._case, self._client, self._say = case, client, say
        self.showErrors = True
        self._findings: dict[str, Finding] = {}
        self._asked: tuple[Ticket, str, tuple] | None = None
        self._reference: Contours | None = None
        self._visited: set[Place] = set()

    @property
    def busy(self) -> bool:
        return self._unfinished() is not None

    def finding(self, organ: OrganState) -> Finding | None:
        """What is known of `organ` as it is now."""
        finding = self._findings.get(organ.segmentId)
        return finding if finding and finding.question == self._question(organ) else None

    def inspections(self) -> list[tuple[OrganState, Inspection]]:
        """Those of the visible organs."""
        found = ((o, self.finding(o)) for o in self._case.state.organs if self._case.isVisible(o))
        return [(organ, f.inspection) for organ, f in found if f and f.inspection]

    def nextPlace(self) -> tuple[OrganState, Place] | None:
        """The worst place that the user has not been to yet; after the last, the worst again."""
        places = [(o, place) for o, found in self.inspections() for place in found.errors.places]
        if not places:
            return None
        if all(place in self._visited for _organ, place in places):
            self._visited.clear()
        left = (each for each in places if each[1] not in self._visited)
        organ, place = max(left, key=lambda each: abs(each[1].error))
        self._visited.add(place)
        return organ, place

    def tick(self, paused: bool) -> None:
        self._readReference()
        if self._asked:
            _ticket, segmentId, question = self._asked
            organ = self._case.state.get(segmentId)
            if organ and self._question(organ) == question:
                return
            self.cancel()
        if paused and (organ := self._unfinished()):
            self._ask(organ)

    def cancel(self) -> None:
        if self._asked:
            self._client.cancel(self._asked[0])
        self._asked = None

    def _unfinished(self) -> OrganState | None:
        """Outlines come before surfaces."""
        organs = [o for o in self._case.state.organs if o.mask.count and self._case.isVisible(o)]
        findings = [(organ, self.finding(organ)) for organ in organs]
        new = (organ for organ, finding in findings if not finding)
        begun = (organ for organ, finding in findings if finding and not finding.complete)
        return next(new, None) or next(begun, None)

    def _question(self, organ: OrganState) -> tuple:
        return organ.mask, self._case.grid, self._errorRequest(organ)

    def _errorRequest(self, organ: OrganState) -> Request | None:
        if not self.showErrors:
            return None
        if not self._reference:
            return None if organ.growth else PredictError(organ.guide)
        # The two kinds are never on screen together: what the reference lacks stays plain.
        name = organ.organ.name
        if name not in self._reference.masks:
            return None
        organs = tuple(o for o in self._reference.organs if name in (o.name, o.inside))
        masks = {each.name: self._reference.masks[each.name] for each in organs}
        return MeasureError(name, organ.mask, Contours(organs, masks, self._case.grid))

    def _readReference(self) -> None:
        case, before = self._case, self._reference
        segments, self._reference = case.referenceSegments(), None
        if case.reference:
            organs, masks = [], {}
            for organ in case.state.organs:
                exact = [s for s in segments if s.name.casefold() == organ.name.casefold()]
                if same := exact or [s for s in segments if sameOrgan(s.name, organ.organ.name)]:
                    organs.append(organ.organ)
                    masks[organ.organ.name] = same[0].mask
            self._reference = Contours(tuple(organs), masks, case.grid)
        if self._reference != before:
            case.onChanged()

    def _ask(self, organ: OrganState) -> None:
        question, begun = self._question(organ), self.finding(organ)
        finding = begun or Finding(question)
        flat = not self._case.grid.is_volume

        def note(**answers: Any) -> None:
            self._asked = None
            self._findings[organ.segmentId] = replace(finding, **answers)
            self._case.onChanged()

        def fail(message: str) -> None:
            note(complete=True)
            self._say(message)

        if not begun and (request := self._errorRequest(organ)):
            ticket = self._client.send(request, lambda i: note(inspection=i, complete=flat), fail)
        elif flat:
            note(complete=True)
            return
        else:
            errors = finding.inspection.errors if finding.inspection else None
            request = MakeSurface(organ.mask, self._case.grid, errors)
            ticket = self._client.send(request, lambda s: note(surface=s, complete=True), fail)
        self._asked = ticket, organ.segmentId, question
