"""One command of the engine at a time, and how far it is."""

from collections.abc import Callable, Mapping, Sequence

from bapmos.errors import BapmosError
from bapmos.progress import Progress, Reporter, ignore
from BAPMOSLib.EngineCommand import EngineCommand, Outcome


class Job:
    """`onProgress` is called whenever `progress` moves, and `onChanged` at each start and end."""

    def __init__(self, onProgress: Callable[[], None], onChanged: Callable[[], None]) -> None:
        self._onProgress, self._onChanged = onProgress, onChanged
        self._command: EngineCommand | None = None
        self.progress: Progress | None = None
        self.cancelling = False

    @property
    def busy(self) -> bool:
        return self._command is not None

    def start(
        self,
        doing: str,
        arguments: Sequence[str],
        onFinished: Callable[[Outcome], None],
        watch: Reporter = ignore,
        onNote: Callable[[str], None] = lambda _line: None,
        module: str = "bapmos",
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """`doing` is shown until the command reports for itself."""
        assert not self.busy

        def report(progress: Progress) -> None:
            self.progress = progress
            watch(progress)
            self._onProgress()

        def finish(outcome: Outcome) -> None:
            self._command = self.progress = None
            try:
                onFinished(outcome)
            finally:
                self._onChanged()

        self._command = EngineCommand(arguments, report, finish, module, onNote, variables)
        self.progress, self.cancelling = Progress(doing, 0, 0), False
        self._command.start()
        self._onChanged()

    def cancel(self) -> None:
        if self._command:
            self.cancelling = True
            self._command.cancel()
            self._onProgress()

    def close(self) -> None:
        """Stop, because Slicer is closing."""
        if self._command:
            self._command.close()


def succeeded(outcome: Outcome) -> bool:
    """False if the command was cancelled. Its failure is raised, for the panel to show."""
    if outcome.error:
        raise BapmosError(outcome.error)
    return outcome.succeeded
