"""The module's logic: which cases are in the scene, which is on screen, and with what model."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import slicer

from bapmos.errors import BapmosError
from bapmos.files.endings import stem
from bapmos.organs import DEFAULT_NAMES, Organ, declare
from bapmos.worker.client import Client, Launcher, Ticket
from bapmos.worker.messages import Close, Contours, LoadedCase, ReadCase, Request
from BAPMOSLib import Organs
from BAPMOSLib.Autosave import Autosave
from BAPMOSLib.Case import Case
from BAPMOSLib.Models import Model
from BAPMOSLib.Segments import Segment, Segments, addSegmentation
from BAPMOSLib.Translation import tr as _
from BAPMOSLib.Volumes import Node, addVolume, imageOf, pixelStamp, putAt
from BAPMOSLib.Work import Work


class Workspace:
    """Call `tick` several times a second. `onChanged` says that there is something new to show."""

    def __init__(self, launch: Launcher, autosaveFolder: Path) -> None:
        self.client = Client(launch)
        self.autosave = Autosave(autosaveFolder, self.say)
        self.onChanged: Callable[[], None] = lambda: None
        self.work: Work | None = None
        self.model: Model | None = None
        self.message = ""
        self.chores: dict[Ticket, str] = {}
        """The files being read or written, each with what to tell the user meanwhile."""
        self._cases: list[Case] = []
        self._pixelStamp = 0
        scene = slicer.mrmlScene
        self._observer = scene.AddObserver(scene.StartCloseEvent, lambda *_event: self._dropCases())

    @property
    def volume(self) -> Node:
        return self.work.case.volume if self.work else None

    def say(self, message: str) -> None:
        self.message = message
        self.onChanged()

    def select(self, volume: Node, model: Model | None) -> None:
        """Work on `volume`, or on nothing, with a site model, or with stock SAM."""
        path, before = (each[0] if each else None for each in (model, self.model))
        same = volume == self.volume and path == before and not (self.work and self.work.failed)
        self.model = model
        if not same:
            self._turnTo(volume)

    def tick(self) -> None:
        """Notice what other modules have done, and start what was waiting for a pause."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        for case in list(self._cases):
            self._watch(case)
        if work := self.work:
            if self._pixelsChanged(work.case):
                self._turnTo(work.case.volume)
                self.say(_("The image's pixels have changed, so its contours were set aside."))
            elif work.geometry != work.case.geometry:
                self._turnTo(work.case.volume)
            else:
                work.tick()

    def run(
        self,
        request: Request,
        doing: str,
        onDone: Callable[[Any], None],
        onFailure: Callable[[str], None] | None = None,
    ) -> None:
        """Have the worker read or write files. By default a failure is told to the user."""

        def end(report: Callable[[Any], None], result: Any) -> None:
            del self.chores[ticket]
            report(result)
            self.onChanged()

        ticket = self.client.send(
            request, lambda r: end(onDone, r), lambda m: end(onFailure or self.say, m)
        )
        self.chores[ticket] = doing
        self.onChanged()

    def openCase(self, path: Path, choose: Callable[[Node], None]) -> None:
        """Load an image through the engine's readers, and have it selected by `choose`."""

        def add(loaded: LoadedCase) -> None:
            choose(volume := addVolume(loaded.image, stem(path)))
            if loaded.reference and self.work and self.volume == volume:
                self.work.case.reference = addReference(volume, loaded.reference)
            if loaded.problem:
                self.say(loaded.problem)

        self.run(ReadCase(path), _("Reading the case"), add)

    def recover(self, folder: Path, choose: Callable[[Node, Path | None], None]) -> None:
        """Bring back a case that `autosave.abandoned` lists."""
        snapshot, image = self.autosave.read(folder)
        volume = addVolume(image, snapshot.name)
        putAt(volume, snapshot.ijk_to_world)
        case = self._caseOf(volume)
        case.change(lambda _state: snapshot.state, amend=True)
        if snapshot.reference:
            case.reference = _addReference(volume, snapshot.reference)
        self.autosave.adopt(case, folder)
        choose(volume, snapshot.model)

    def onBundleSaved(self) -> None:
        """Slicer marks every node as unsaved again after writing a bundle, so it must be told."""
        for case in self._cases:
            case.bundled = case.state, case.image

    def close(self) -> None:
        """The user is leaving, and Slicer has asked them about whatever is unsaved."""
        slicer.mrmlScene.RemoveObserver(self._observer)
        self._dropCases()
        self.client.stop()
        self.autosave.flush()

    def _organs(self) -> tuple[Organ, ...]:
        return tuple(self.model[1].organs) if self.model else declare(DEFAULT_NAMES)

    def _turnTo(self, volume: Node) -> None:
        if old := self.work:
            self.work = None
            old.close()
            old.case.onChanged = lambda: None
            self.client.send(Close())
        try:
            if volume:
                case = self._caseOf(volume)
                known, before, case.known = self._organs(), case.known, self._organs()
                if known != before or not case.state.organs or not case.history.canStep(-1):
                    untouched = not case.history.canStep(-1)
                    case.change(lambda s: Organs.forModel(s, known, before, case.empty), untouched)
                case.showAlone()
                self._pixelStamp = pixelStamp(volume)
                self.work = Work(case, self.client, self.model, self.say)
                case.onChanged = lambda: self.onChanged()
        except BapmosError as error:
            self.message = str(error)
        self.onChanged()

    def _caseOf(self, volume: Node) -> Case:
        image = imageOf(volume)
        for case in self._cases:
            if case.volume == volume and case.digest == image.digest and case.inScene:
                case.takeEdits()
                return case
        self._cases.append(Case(volume, image, self._organs()))
        self.autosave.tick(self._cases[-1], time.monotonic())
        return self._cases[-1]

    def _pixelsChanged(self, case: Case) -> bool:
        stamp, self._pixelStamp = self._pixelStamp, pixelStamp(case.volume)
        if stamp == self._pixelStamp:
            return False
        try:
            return imageOf(case.volume).digest != case.digest
        except BapmosError:
            return True

    def _watch(self, case: Case) -> None:
        active = self.work is not None and self.work.case is case
        if not case.inScene:
            self._cases.remove(case)
            self.autosave.forget(case)
            if active:
                self._turnTo(None)
            return
        try:
            case.takeEdits()
        except BapmosError as error:
            if active:
                self._turnTo(None)
                self.say(str(error))
        self.autosave.tick(case, time.monotonic())

    def _dropCases(self) -> None:
        # A file that is being written is finished; one being read has no scene to go to.
        for ticket in [each for each in self.chores if isinstance(each.request, ReadCase)]:
            self.client.cancel(ticket)
            del self.chores[ticket]
        self.message = ""
        self._turnTo(None)
        while self._cases:
            self.autosave.forget(self._cases.pop())


def addReference(volume: Node, contours: Contours) -> Node:
    """A hidden segmentation node: the overlay shows where the case differs from it."""
    segments = [
        Segment(f"Segment_{number}", organ.name, organ.color, contours.masks[organ.name])
        for number, organ in enumerate(contours.organs, 1)
        if organ.name in contours.masks
    ]
    return _addReference(volume, segments)


def _addReference(volume: Node, segments: Sequence[Segment]) -> Node:
    node = addSegmentation(volume, f"{volume.GetName()} reference")
    node.GetDisplayNode().SetVisibility(False)
    if segments:
        Segments(node, volume, segments[0].mask.shape, segments[0].mask.axis_ijk).write(segments)
    return node
