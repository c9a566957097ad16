"""Urgent jobs go first, even in the middle of another."""

import queue
import threading
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.worker.lane import Lane
from bapmos.worker.messages import Close, Done, Encode, Failed, ReadCase, SegmentSlices, Update


class Harness:
    """`Encode` runs until `finish` is set. Everything else ends at once."""

    def __init__(self):
        self.sent, self.finish = queue.Queue(), threading.Event()
        self.lane = Lane(self.handle, self.sent.put)
        self.lane.submit(0, Encode())
        assert self.next() == Update(0, "begun")

    def handle(self, request, notify):
        if isinstance(request, Encode):
            notify("begun")
            while not self.finish.wait(0.001):
                notify(None)
        if isinstance(request, ReadCase):
            raise BapmosError("No such file. Check it.") if request.path else KeyError("defect")
        return type(request).__name__

    def next(self):
        return self.sent.get(timeout=30)


def test_a_prompt_interrupts_encoding_which_then_goes_on():
    harness = Harness()
    harness.lane.hold(0.05)
    harness.lane.submit(1, SegmentSlices(()))
    assert harness.next() == Done(1, "SegmentSlices")
    harness.finish.set()
    assert harness.next() == Done(0, "Encode")


def test_another_image_waits_for_the_cancelled_job_and_precedes_its_own_prompts():
    harness = Harness()
    harness.lane.submit(1, Close())
    harness.lane.submit(2, SegmentSlices(()))
    harness.lane.submit(3, SegmentSlices(()))
    harness.lane.cancel(2)
    harness.lane.cancel(0)
    harness.lane.drain(30)
    assert list(harness.sent.queue) == [Done(1, "Close"), Done(3, "SegmentSlices")]


def test_a_failure_is_one_line_and_stops_nothing_else(capsys):
    harness = Harness()
    harness.lane.submit(1, ReadCase(Path("gone")))
    harness.lane.submit(2, ReadCase(None))
    assert harness.next() == Failed(1, "No such file. Check it.")
    assert "KeyError" in harness.next().message
    assert "Traceback" in capsys.readouterr().err
    harness.finish.set()
    assert harness.next() == Done(0, "Encode")
