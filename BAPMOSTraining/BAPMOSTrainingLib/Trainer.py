"""Takes a training or a search from its start, through any interruptions, into the library."""

from collections.abc import Callable
from pathlib import Path

from slicer.i18n import tr as _

from bapmos.errors import BapmosError, explain
from bapmos.model.library import move_in
from bapmos.progress import Progress
from BAPMOSLib.EngineCommand import Outcome
from BAPMOSTrainingLib.Job import Job
from BAPMOSTrainingLib.Unfinished import Started, Unfinished

_READING = "Checking cases"


class Trainer:
    """`shown` is the run that the plots are about. `onEnded` gets a new model, or else None."""

    def __init__(
        self,
        job: Job,
        unfinished: Unfinished,
        onCurves: Callable[[], None],
        onEnded: Callable[[Path | None, str], None],
    ) -> None:
        self._job, self.unfinished = job, unfinished
        self._onCurves, self._onEnded = onCurves, onEnded
        self.shown = unfinished.latest
        self.notes: list[str] = []
        self._begun = False

    def wouldDiscard(self, started: Started) -> bool:
        """Whether starting afresh loses work. Raises BapmosError if the run cannot start."""
        started.run.arguments(started.library)
        self.unfinished.checkFree(started)
        rival = self.unfinished.rivalOf(started)
        return any(s.run.workFolder(s.library).exists() for s in (started, rival) if s)

    def startAfresh(self, started: Started, password: str = "") -> None:
        for each in filter(None, (self.unfinished.rivalOf(started), started)):
            self.discard(each)
        self.goOn(started, password)

    def goOn(self, started: Started, password: str = "") -> None:
        """The `password` of a search's database goes to the child's environment, and no further."""
        arguments = started.run.arguments(started.library)
        self.unfinished.claim(started)
        self.shown, self.notes, self._begun = started, [], False
        self.unfinished.keep(started)
        self._job.start(
            _("Starting"),
            arguments,
            lambda outcome: self._finish(started, outcome),
            lambda progress: self._watch(started, progress),
            self._note,
            variables={"PGPASSWORD": password} if password and started.run.search else None,
        )
        self._onCurves()

    def discard(self, started: Started) -> None:
        self.unfinished.checkFree(started)
        started.run.discardWork(started.library)
        self.unfinished.forget(started)
        self.shown, self.notes = self.unfinished.latest, []
        self._onCurves()

    def _note(self, line: str) -> None:
        self.notes.append(line)
        self._onCurves()

    def _watch(self, started: Started, progress: Progress) -> None:
        self._begun |= progress.stage != _READING
        if started.curves.take(progress):
            self.unfinished.keep(started)
            self._onCurves()

    def _finish(self, started: Started, outcome: Outcome) -> None:
        run, library = started.run, started.library
        self.unfinished.release()
        if not outcome.succeeded:
            if not (self._begun or run.workFolder(library).exists()):
                self.unfinished.forget(started)  # There is nothing to continue.
            self._onEnded(None, outcome.error or _("Cancelled."))
            return
        try:
            if run.search:
                winner, report = (Path(outcome.result[key]) for key in ("model", "report"))
                move_in(winner, report, library, run.name)
                run.discardWork(library)
        except (BapmosError, OSError) as error:
            if not started.model.exists():
                self._onEnded(None, str(explain(error)))
                return
        self.unfinished.forget(started)
        if run.search:  # The winner and the verdict on it. The scores follow under Models.
            self._note(outcome.result["summary"].partition("\n\n")[0])
        message = _("'{name}' is ready in the BAPMOS module. Its scores are under Models.")
        self._onEnded(started.model, message.format(name=run.name))
