"""How long jobs report on themselves."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of `stage`. `details` holds JSON values, such as a loss."""

    stage: str
    done: int
    total: int
    seconds_left: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


Reporter = Callable[[Progress], None]
"""Called often during a job. An exception raised in it cancels the job."""


def ignore(_progress: Progress) -> None:
    """The reporter of callers who do not watch."""


def labelled(report: Reporter, label: str) -> Reporter:
    """A reporter that says which of several like jobs a stage belongs to."""
    return lambda step: report(replace(step, stage=f"{step.stage} ({label})"))


Pause = Callable[[], None]
"""Called between the small steps of one computation, to let more urgent work in."""


def carry_on() -> None:
    """The pause of callers with nothing else to do."""


class Stopwatch:
    """Reports one stage, with the time left at its pace since `done` units."""

    def __init__(self, stage: str, total: int, report: Reporter, done: int = 0) -> None:
        self._stage, self._total, self._report = stage, total, report
        self._start, self._first = time.monotonic(), done

    def __call__(self, done: int, details: Mapping[str, Any] | None = None) -> None:
        """Report that `done` units are finished."""
        left = None
        if done > self._first:
            left = (time.monotonic() - self._start) / (done - self._first) * (self._total - done)
        self._report(Progress(self._stage, done, self._total, left, details or {}))


def counted(stage: str, items: Sequence[Item], report: Reporter) -> Iterator[Item]:
    """Yield `items`, reporting before each one and after the last."""
    stopwatch = Stopwatch(stage, len(items), report)
    for done, item in enumerate(items):
        stopwatch(done)
        yield item
    stopwatch(len(items))
