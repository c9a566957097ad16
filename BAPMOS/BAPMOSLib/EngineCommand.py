"""Runs a command of the engine as a child process, and turns its events into callbacks."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import qt
from slicer.i18n import tr as _

from bapmos.errors import OUT_OF_MEMORY, tells_of_no_memory
from bapmos.progress import Progress
from BAPMOSLib.EngineProcess import startEngine
from BAPMOSLib.Tracebacks import withoutData

_LOG_BYTES = 20_000
_CLOSE_WAIT_MS = 5_000
_INSTALLER = "BAPMOSLib.InstallerChild"
"""The one child that never sees a patient, and whose output may be logged as it is."""


@dataclass(frozen=True)
class Outcome:
    """How a command ended: with the `result` of its "done" event, an `error`, or `cancelled`.

    `error` is one line with the cause and the remedy. It may name a patient's file: show it, and
    never log it.
    """

    result: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None
    cancelled: bool = False

    @property
    def succeeded(self) -> bool:
        """Whether the command did its work."""
        return self.error is None and not self.cancelled


class EngineCommand:
    """One run of `PythonSlicer -m MODULE ARGUMENTS --events`. Keep a reference while it runs.

    The callbacks come from the event loop, and `onFinished` comes once. `variables` are added to
    the child's environment.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        onProgress: Callable[[Progress], None],
        onFinished: Callable[[Outcome], None],
        module: str = "bapmos",
        onNote: Callable[[str], None] = lambda _line: None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._module, self._variables = module, variables
        self._arguments = ["-m", module, *arguments, "--events"]
        self._onProgress = onProgress
        self._onFinished = onFinished
        self._onNote = onNote
        self._partialLine = bytearray()
        self._log = b""
        self._result: dict[str, Any] | None = None
        self._error: str | None = None
        self._cancelled = False
        self._process = qt.QProcess()
        self._slots = {
            "readyReadStandardOutput()": self._readEvents,
            "readyReadStandardError()": self._readLog,
            "errorOccurred(QProcess::ProcessError)": self._onProcessError,
            "finished(int,QProcess::ExitStatus)": self._onExit,
        }
        self.running = False

    def start(self) -> None:
        """Start the child, and return at once."""
        for signal, slot in self._slots.items():
            self._process.connect(signal, slot)
        self.running = True
        startEngine(self._process, self._arguments, self._variables)

    def cancel(self) -> None:
        """Ask the child to stop; `onFinished` follows when it has."""
        self._cancelled = True
        self._process.closeWriteChannel()

    def close(self) -> None:
        """Stop the child and call back no more, because its panel is going away."""
        if self.running:
            self._disconnect()
            self.cancel()
            self._process.waitForFinished(_CLOSE_WAIT_MS)

    def _readEvents(self) -> None:
        arrived = self._process.readAllStandardOutput().data()
        self._partialLine += arrived
        if b"\n" not in arrived:  # A long event comes in many pieces.
            return
        *lines, self._partialLine = self._partialLine.split(b"\n")
        for line in lines:
            try:
                event = json.loads(line)
            except ValueError:
                event = None
            match event.pop("event", None) if isinstance(event, dict) else None:
                case "progress":
                    self._onProgress(Progress(**event))
                case "note":
                    self._onNote(event["message"])
                case "done":
                    self._result = event
                case "error":
                    self._error = event["message"]
                case _:  # a library's stray print
                    self._log += line + b"\n"

    def _readLog(self) -> None:
        self._log = (self._log + self._process.readAllStandardError().data())[-_LOG_BYTES:]

    def _onProcessError(self, error: int) -> None:
        # Every other error is followed by the process's exit.
        if error == qt.QProcess.FailedToStart:
            message = _("Slicer's Python did not start ({cause}). Reinstall Slicer.")
            self._finish(Outcome(error=message.format(cause=self._process.errorString())))

    def _onExit(self, *_status: int) -> None:
        self._readEvents()
        self._readLog()
        log = self._log.decode("utf-8", "replace").strip()
        # Work that was finished before a cancel took effect is still finished.
        if self._result is not None:
            self._finish(Outcome(result=self._result))
        elif self._cancelled:
            self._finish(Outcome(cancelled=True))
        else:
            self._logFailure(log)
            self._finish(Outcome(error=self._error or explainDeath(log)))

    def _logFailure(self, log: str) -> None:
        # The arguments after a command's name, and any message, may name a patient.
        name = " ".join(self._arguments[1:3]) if self._module == "bapmos" else self._module
        text = log if self._module == _INSTALLER else withoutData(log)
        logging.info("BAPMOS: %s failed, with status %s.\n%s", name, self._process.exitCode(), text)

    def _finish(self, outcome: Outcome) -> None:
        self._disconnect()
        # The callback may drop this command, and Qt must not lose a process inside its own signal.
        qt.QTimer.singleShot(0, lambda: self._onFinished(outcome))

    def _disconnect(self) -> None:
        self.running = False
        for signal, slot in self._slots.items():
            self._process.disconnect(signal, slot)


def explainDeath(log: str) -> str:
    """The likely cause and the remedy, for a child that ended without saying why."""
    # Native code aborts with a line of its own, which a traceback may precede or follow.
    if tells_of_no_memory(log):
        return OUT_OF_MEMORY
    lastLine = log.rpartition("\n")[2]
    if lastLine.startswith(("ModuleNotFoundError", "ImportError")) or "No module named" in lastLine:
        message = _("A Python package is missing or damaged ({cause}). Install it again.")
    elif "Traceback (most recent call last)" in log:
        message = _("The engine failed ({cause}). Report this with Slicer's application log.")
    else:
        message = _(
            "The engine was stopped from outside, which usually means that memory ran out. "
            "Close other programs and try again."
        )
    return message.format(cause=lastLine)
