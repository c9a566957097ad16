"""How a command shows its progress: bars for a person, or JSON events for a parent process."""

import _thread
import argparse
import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from bapmos.progress import Progress

_EVENT_SECONDS = 0.2
_LOG_SECONDS = 20.0
_GRACE_SECONDS = 2.0
_BAR = "{desc}: {percentage:3.0f}%|{bar:20}| {n_fmt}/{total_fmt}, {remaining} left{postfix}"


def add_events_argument(parser: argparse.ArgumentParser) -> None:
    """Give a command `--events`."""
    parser.add_argument(
        "--events",
        action="store_true",
        help="print one JSON event a line, and stop when standard input closes",
    )


def emit(event: str, **fields: Any) -> None:
    """Print one event. It is ASCII, so no console's encoding can spoil it."""
    print(json.dumps({"event": event, **fields}), flush=True)


class Console:
    """A context in which to report progress (by calling it), notes and a result."""

    def __init__(self, events: bool = False) -> None:
        self._events = events
        self._stage: str | None = None
        self._bar: Any = None
        self._emitted_at = 0.0
        self._details: Mapping[str, Any] = {}
        self._figures: dict[str, str] = {}
        self._finished = threading.Event()

    def __enter__(self) -> "Console":
        if self._events:
            threading.Thread(target=_stop_with_parent, args=[self._finished], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._close_bar()

    def __call__(self, progress: Progress) -> None:
        """Show how far a stage is."""
        new, self._stage = progress.stage != self._stage, progress.stage
        if not self._events:
            self._draw(progress, new)
            return
        # A count can wait for the next one. New details may never come again.
        notable = new or progress.done == progress.total or progress.details != self._details
        self._details = progress.details
        if notable or time.monotonic() - self._emitted_at > _EVENT_SECONDS:
            self._emitted_at = time.monotonic()
            emit("progress", **asdict(progress))

    def note(self, line: str) -> None:
        """Tell the user something on the way."""
        if self._events:
            emit("note", message=line)
        else:
            self._close_bar()
            print(line, file=sys.stderr)

    def done(self, summary: str, **fields: Any) -> None:
        """Give the result."""
        if self._events:
            emit("done", summary=summary, **fields)
        else:
            self._close_bar()
            print(summary)

    def _draw(self, progress: Progress, new: bool) -> None:
        from tqdm import tqdm

        if new or self._bar is None:
            self._close_bar()
            self._figures = {}
            seconds = 0.1 if sys.stderr.isatty() else _LOG_SECONDS
            self._bar = tqdm(
                desc=progress.stage,
                total=progress.total,
                initial=progress.done,
                bar_format=_BAR,
                mininterval=seconds,
                maxinterval=2 * _LOG_SECONDS,
                smoothing=0.05,
                delay=0.5,
            )
        # Each figure stays until it is replaced, since some come only once an epoch.
        for name, value in progress.details.items():
            if isinstance(value, int | float):
                self._figures[name] = f"{name} {round(value, 3):g}"
        self._bar.set_postfix_str(", ".join(self._figures.values()), refresh=False)
        self._bar.update(progress.done - self._bar.n)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _stop_with_parent(finished: threading.Event) -> None:
    if os.name == "nt":
        # There, a thread that is blocked on a pipe stalls the loading of DLLs. Only a pipe, and
        # only from Python 3.12, can be polled.
        with contextlib.suppress(AttributeError, OSError):
            os.set_blocking(0, False)
    while True:
        try:
            if not os.read(0, 4096):
                break
        except BlockingIOError:
            time.sleep(0.1)
        except OSError:
            break
    if not finished.is_set():
        # An interrupt lets the command tidy up, but is not seen during a long computation.
        _thread.interrupt_main()
        if not finished.wait(_GRACE_SECONDS):
            os._exit(130)
