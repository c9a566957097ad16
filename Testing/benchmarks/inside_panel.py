"""The part of `panel.py` that runs inside Slicer. Each check returns its figures."""

import contextlib
import time
from pathlib import Path

import numpy as np
import qt
import slicer

from support import clinic_panel as clinic
from support import inside

HOME, MODEL = Path(inside.settings["home"]), Path(inside.settings["model"])
(LEFT, TOP, K), (RIGHT, BOTTOM, _K) = CORNERS = inside.settings["corners"]
TRIALS = 15


def spread(seconds):
    low, median, high = np.percentile(seconds, [0, 50, 100]) * 1000
    return f"median {median:.0f} ms ({low:.0f} to {high:.0f}, n = {len(seconds)})"


def open_case():
    slicer.util.selectModule("BAPMOS")
    slicer.mrmlScene.Clear()
    section = clinic.panel().caseSection
    clinic.panel().workspace.openCase(HOME / "phantom.nrrd", lambda v: section.choose(v, MODEL))
    clinic.settle()


def box_the_prostate():
    clinic.drag(*CORNERS)
    clinic.settle()


@contextlib.contextmanager
def freezes(figures, name):
    """Note the longest gaps between the beats of a 5 ms timer."""
    beats, timer = [time.perf_counter()], qt.QTimer()
    timer.connect("timeout()", lambda: beats.append(time.perf_counter()))
    timer.start(5)
    yield
    timer.stop()
    longest, usual = np.percentile(np.diff(beats), [100, 99]) * 1000
    figures[f"Longest freeze {name}"] = (
        f"{longest:.0f} ms (99% under {usual:.0f} ms, in {beats[-1] - beats[0]:.1f} s)"
    )


def release_to_screen(start_ijk, end_ijk, modifiers=qt.Qt.NoModifier):
    """Seconds from the release until the contour is in the segment, and until it is rendered."""
    (widget, start), (_widget, end) = clinic.show(start_ijk), clinic.show(end_ijk)
    window = slicer.app.layoutManager().sliceWidget("Red").sliceView().renderWindow()
    case, before, times = clinic.work().case, clinic.organ().mask, {}
    inside.mouse(widget, qt.QEvent.MouseButtonPress, start, modifiers)
    inside.mouse(widget, qt.QEvent.MouseMove, end, modifiers)
    inside.wait(0.1 if start_ijk == end_ijk else 0.4)  # as long as a hand takes

    def note(name, after=None):
        if clinic.organ().mask != before and (after is None or after in times):
            times.setdefault(name, time.perf_counter())

    def swapped():
        note("screen", after="rendered")

    changed = slicer.vtkSegmentation.RepresentationModified
    observers = [
        (case.node, case.node.AddObserver(changed, lambda *_event: note("segment"))),
        (window, window.AddObserver("EndEvent", lambda *_event: note("rendered"))),
    ]
    widget.connect("frameSwapped()", swapped)
    released = time.perf_counter()
    inside.mouse(widget, qt.QEvent.MouseButtonRelease, end, modifiers)
    inside.wait_until(lambda: "screen" in times, explain=clinic.message)
    widget.disconnect("frameSwapped()", swapped)
    for observed, tag in observers:
        observed.RemoveObserver(tag)
    return times["segment"] - released, times["screen"] - released


def prompts(when):
    boxes, clicks = [], []
    for trial in range(TRIALS):
        boxes.append(release_to_screen((LEFT - trial, TOP, K), (RIGHT, BOTTOM + trial, K)))
        inner = (LEFT + 40, (TOP + BOTTOM) // 2 + trial, K)
        clicks.append(release_to_screen(inner, inner, qt.Qt.ControlModifier))
        for _prompt in range(2):
            inside.press(qt.Qt.Key_Z)
    return {
        f"{kind} to {target}, {when}": spread(seconds)
        for kind, times in (("Box", boxes), ("Click", clicks))
        for target, seconds in zip(("segment", "screen"), np.transpose(times), strict=True)
    }


def check_next_click():
    open_case()
    box_the_prostate()
    advisor, times = clinic.work().advisor, {"Next click": [], "An answer": []}
    for trial in range(TRIALS):
        clinic.drag((LEFT - trial, TOP, K), (RIGHT, BOTTOM + trial, K))
        clinic.settle()
        for name, key in zip(times, (qt.Qt.Key_P, qt.Qt.Key_J), strict=True):
            started = time.perf_counter()
            inside.press(key)
            while advisor.busy:
                inside.wait(0.001)
            times[name].append(time.perf_counter() - started)
            clinic.proposal()
        for _step in range(2):
            inside.press(qt.Qt.Key_Z)
    return {f"{name} to the proposal": spread(seconds) for name, seconds in times.items()}


def check_prompts_while_encoding():
    open_case()
    clinic.show((LEFT, TOP, K))
    box_the_prostate()
    inside.press(qt.Qt.Key_Z)
    return {"Device": clinic.work().opened.device} | prompts("others encoding")


def check_freezes():
    figures = {}
    with freezes(figures, "while encoding"):
        inside.wait_until(lambda: not clinic.work().encoding, seconds=1800)
    with freezes(figures, "in Segment volume"):
        inside.press(qt.Qt.Key_S, qt.Qt.ShiftModifier)
        clinic.settle()
    with freezes(figures, "while predicting error"):
        clinic.settle(overlay=True)
    with freezes(figures, "while neighbours follow"):
        clinic.drag((LEFT + 30, TOP, K), (RIGHT, BOTTOM, K))
        clinic.settle()
    inside.press(qt.Qt.Key_Z)
    clinic.settle(overlay=True)
    return figures


def check_prompts_on_a_finished_volume():
    return prompts("four organs shown")


def check_memory():
    memory = []
    for _case in range(20):
        open_case()
        box_the_prostate()
        clinic.settle(overlay=True)
        own, *children = (megabytes for _pid, megabytes in inside.processes())
        memory.append((own, sum(children)))
    return {
        f"Resident memory of {name} at cases 1, 5, 10, 15, 20": (
            ", ".join(f"{series[case - 1]:.0f}" for case in (1, 5, 10, 15, 20)) + " MB"
        )
        for name, series in zip(("Slicer", "the worker"), np.transpose(memory), strict=True)
    }
