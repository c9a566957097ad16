"""One thread's queue of jobs, in which the urgent ones interrupt the others."""

import heapq
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bapmos.errors import explain
from bapmos.worker.messages import Done, Failed, Priority, Request, Update

Notify = Callable[[Any], None]
"""Sends an update on the running job, unless given None, and lets more urgent jobs run."""


class _CancelledError(Exception):
    pass


@dataclass(order=True)
class _Job:
    priority: Priority
    number: int
    request: Request = field(compare=False)
    cancelled: bool = field(default=False, compare=False)


class Lane:
    """Runs `handle(request, notify)` for each job, the most urgent first, and sends the answers.

    A job that calls `notify` lends its thread to any more urgent one and then goes on, so an
    interruption wastes no work and the engine needs no locks.
    """

    def __init__(self, handle: Callable[[Any, Notify], Any], send: Callable[[Any], None]) -> None:
        self._handle, self._send = handle, send
        self._waiting: list[_Job] = []
        self._unanswered: dict[int, _Job] = {}
        self._changed = threading.Condition()
        self._held_until = 0.0
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, number: int, request: Request) -> None:
        with self._changed:
            job = self._unanswered[number] = _Job(request.priority, number, request)
            heapq.heappush(self._waiting, job)
            self._changed.notify_all()

    def cancel(self, number: int) -> None:
        """Drop a job, or stop it at its next `notify`. It sends nothing more."""
        with self._changed:
            if job := self._unanswered.get(number):
                job.cancelled = True
                self._changed.notify_all()

    def hold(self, seconds: float) -> None:
        """Keep background jobs off the processor for a while."""
        self._held_until = time.monotonic() + seconds

    def drain(self, seconds: float) -> None:
        """Wait until every job has ended, for at most `seconds`."""
        with self._changed:
            self._changed.wait_for(lambda: not self._unanswered, seconds)

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
            self._run(self._next())

    def _next(self) -> _Job:
        with self._changed:
            return heapq.heappop(self._waiting)

    def _run(self, job: _Job) -> None:
        try:
            self._give_way(job)
            self._send(Done(job.number, self._handle(job.request, lambda u: self._notify(job, u))))
        except _CancelledError:
            pass
        except Exception as error:
            message = explain(error)
            if message is None:
                traceback.print_exc()
                message = f"The engine failed with {type(error).__name__}. Please report the log."
            self._send(Failed(job.number, message))
        finally:
            with self._changed:
                del self._unanswered[job.number]
                self._changed.notify_all()

    def _notify(self, job: _Job, update: Any) -> None:
        if update is not None and not job.cancelled:
            self._send(Update(job.number, update))
        self._give_way(job)

    def _give_way(self, job: _Job) -> None:
        while True:
            with self._changed:
                if job.cancelled:
                    raise _CancelledError
                head = self._waiting[0].priority if self._waiting else job.priority
                # A job that opens another image must not run under one that uses this image.
                if not Priority.OPEN < head < job.priority:
                    held = self._held_until - time.monotonic()
                    if held <= 0 or job.priority < Priority.BACKGROUND:
                        return
                    self._changed.wait(held)
                    continue
                urgent = self._next()
            self._run(urgent)
