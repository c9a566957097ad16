"""The clock and the table that the speed benchmarks share."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Row:
    """Seconds of the baseline, if there is one, and of BAPMOS; and how accurate both were."""

    work: str
    baseline: float | None
    ours: float
    accuracy: str = ""

    def __str__(self):
        theirs = f"{self.baseline:10.3f} s" if self.baseline else ""
        ratio = f"{self.baseline / self.ours:6.1f}x" if self.baseline else ""
        return f"{self.work:52}{theirs:>13}{self.ours:10.3f} s{ratio:>9}  {self.accuracy}"


def now():
    """Wall time; on one CPU thread, processor time, which other programs disturb less."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.get_num_threads() == 1 and os.name == "posix":
        return time.process_time() + sum(os.times()[2:4])
    return time.perf_counter()


def seconds(work):
    start = now()
    work()
    return now() - start


def medians(works, repeats):
    """Median seconds of each of `works`, taken in turns so that a busy machine slows all alike."""
    rounds = [[seconds(work) for work in works] for _ in range(repeats)]
    return [statistics.median(own) for own in zip(*rounds, strict=True)]


def command(*arguments, cache=None):
    """The seconds that a `bapmos` command takes, from the start of its process to the end."""
    environment = os.environ | ({"BAPMOS_CACHE": str(cache)} if cache else {})
    line = [sys.executable, "-m", "bapmos", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, env=environment, capture_output=True))


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())
