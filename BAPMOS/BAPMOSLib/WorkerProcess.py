"""The worker as a child of Slicer, driven by Qt's event loop."""

import logging
from collections.abc import Callable
from typing import ClassVar

import qt

from bapmos.worker.client import WORKER_ARGUMENTS
from BAPMOSLib.EngineProcess import startEngine
from BAPMOSLib.Tracebacks import withoutData

_EXIT_WAIT_MS = 6000


class WorkerProcess:
    """A `Launcher` and a `Process` for the worker's client."""

    # Qt kills the launcher of a process that it loses, so each is kept until it has ended.
    _alive: ClassVar[set["WorkerProcess"]] = set()

    def __init__(self, onOutput: Callable[[bytes], None], onEnded: Callable[[], None]) -> None:
        self._listeners: tuple[Callable[[bytes], None], Callable[[], None]] | None = (
            onOutput,
            onEnded,
        )
        self._process = qt.QProcess()
        self._slots = {
            "readyReadStandardOutput()": self._readOutput,
            "readyReadStandardError()": self._readLog,
            "stateChanged(QProcess::ProcessState)": self._onState,
        }
        for signal, slot in self._slots.items():
            self._process.connect(signal, slot)
        self._alive.add(self)
        startEngine(self._process, list(WORKER_ARGUMENTS))

    @classmethod
    def waitForAll(cls) -> None:
        """Give closed workers time to finish a file, before Slicer exits."""
        for worker in list(cls._alive):
            worker._process.waitForFinished(_EXIT_WAIT_MS)

    def write(self, data: bytes) -> None:
        self._process.write(qt.QByteArray(data))

    def close(self) -> None:
        self._listeners = None
        self._process.closeWriteChannel()

    def _readOutput(self) -> None:
        data = self._process.readAllStandardOutput().data()
        if self._listeners:
            self._listeners[0](data)

    def _readLog(self) -> None:
        text = self._process.readAllStandardError().data().decode("utf-8", "replace")
        if frames := withoutData(text):
            logging.debug("BAPMOS worker: %s", frames)

    def _onState(self, state: int) -> None:
        if state == qt.QProcess.NotRunning:
            qt.QTimer.singleShot(0, self._end)

    def _end(self) -> None:
        for signal, slot in self._slots.items():
            self._process.disconnect(signal, slot)
        self._alive.discard(self)
        if self._listeners:
            logging.warning("BAPMOS: the worker ended (%s).", self._process.errorString())
            self._listeners[1]()
