"""The parent's side of the worker. It never waits, and it outlives the worker's crashes."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from bapmos.worker.messages import (
    CODEC,
    Call,
    Cancel,
    Close,
    Done,
    Encoded,
    Failed,
    Hold,
    ImageRequest,
    Look,
    Open,
    Request,
    Update,
)
from bapmos.worker.wire import FrameReader

WORKER_ARGUMENTS = ("-m", "bapmos.worker")
_RESTARTS = 2


class Process(Protocol):
    """A running worker. Once closed, it calls back no more."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


Launcher = Callable[[Callable[[bytes], None], Callable[[], None]], Process]
"""Starts a worker, given what to call with its output and what to call if it ends."""


@dataclass(eq=False)
class Ticket:
    """A request that has been sent, and who hears of it."""

    number: int
    request: Request
    on_done: Callable[[Any], None] | None
    on_failure: Callable[[str], None] | None
    on_update: Callable[[Any], None] | None
    crashes: int = 0


class Client:
    """Starts the worker at the first request, and again, with the same requests, if it dies."""

    def __init__(self, launch: Launcher) -> None:
        self._launch = launch
        self._process: Process | None = None
        self._reader = FrameReader()
        self._numbers = itertools.count()
        self._pending: dict[int, Ticket] = {}
        self._open: Ticket | None = None
        self._look: Look | None = None

    def send(
        self,
        request: Request,
        on_done: Callable[[Any], None] | None = None,
        on_failure: Callable[[str], None] | None = None,
        on_update: Callable[[Any], None] | None = None,
    ) -> Ticket:
        """Ask for `request`. `Open` and `Close` cancel what was asked about the last image."""
        ticket = Ticket(next(self._numbers), request, on_done, on_failure, on_update)
        if isinstance(request, Open | Close):
            for earlier in list(self._pending.values()):
                if isinstance(earlier.request, ImageRequest):
                    self.cancel(earlier)
            self._open = ticket if isinstance(request, Open) else None
        self._pending[ticket.number] = ticket
        if self._process:
            self._write(Call(ticket.number, request))
        else:
            self._start()
        return ticket

    def cancel(self, ticket: Ticket | None) -> None:
        """Nothing more is heard of `ticket`, not even an answer that is on its way."""
        if ticket and self._pending.pop(ticket.number, None):
            self._write(Cancel(ticket.number))

    def look(self, index: int) -> None:
        """Encode outwards from this axial slice."""
        if self._look != Look(index):
            self._look = Look(index)
            self._write(self._look)

    def hold(self, seconds: float) -> None:
        """Pause background work, so that a prompt has the whole processor."""
        self._write(Hold(seconds))

    def stop(self) -> None:
        """End the worker and drop every request."""
        self._pending.clear()
        self._open = None
        self._disconnect()

    def _start(self) -> None:
        self._process = self._launch(self._receive, self._recover)
        tickets = {**({self._open.number: self._open} if self._open else {}), **self._pending}
        if self._look:
            self._write(self._look)
        for number in sorted(tickets):
            self._write(Call(number, tickets[number].request))

    def _disconnect(self) -> None:
        if self._process:
            self._process.close()
        self._process, self._reader = None, FrameReader()

    def _write(self, message: Any) -> None:
        if self._process:
            self._process.write(CODEC.dumps(message))

    def _receive(self, data: bytes) -> None:
        for message in map(CODEC.loads, self._reader.feed(data)):
            if not (ticket := self._pending.get(message.number)):
                continue
            if not isinstance(message, Update):
                del self._pending[message.number]
            match message:
                case Update(_, Encoded() as count):
                    if self._open and self._open.on_update:
                        self._open.on_update(count)
                case Update(_, value) if ticket.on_update:
                    ticket.on_update(value)
                case Done(_, value) if ticket.on_done:
                    ticket.on_done(value)
                case Failed(_, text) if ticket.on_failure:
                    ticket.on_failure(text)

    def _recover(self) -> None:
        self._disconnect()
        for ticket in self._pending.values():
            ticket.crashes += 1
        hopeless = [ticket for ticket in self._pending.values() if ticket.crashes > _RESTARTS]
        for ticket in hopeless:
            del self._pending[ticket.number]
        if self._open in hopeless:
            self._open = None
        if self._pending:
            self._start()
        for ticket in hopeless:
            if ticket.on_failure:
                ticket.on_failure(
                    "The engine keeps stopping, perhaps for lack of memory. "
                    "Close other programs and try again; the log has details."
                )
