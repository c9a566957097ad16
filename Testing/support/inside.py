"""The user's hands, for checks that run inside Slicer. Everything goes through Qt's events."""

import contextlib
import json
import os
import subprocess
import time

import numpy as np
import qt
import slicer

settings = {}
"""What the test passed to `run_slicer`, and the scratch `home`. Paths arrive as text."""

uncaught = []

_TICK_MS = 10
_PATIENCE_SECONDS = 600
"""Only a hang may reach it, however busy the machine is."""


def fill_screen():
    window = slicer.util.mainWindow()
    window.setGeometry(slicer.app.screens()[0].geometry)
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    wait(0.1)


def wait(seconds):
    """Let Slicer run. Fails if a slot or an observer has raised meanwhile.

    The time is counted in turns of the event loop, so that a stall of a busy machine does not
    use it up before the panel's own timers have had theirs.
    """
    loop, timer = qt.QEventLoop(), qt.QTimer()
    timer.connect("timeout()", loop.quit)
    timer.start(min(_TICK_MS, round(seconds * 1000)))
    for _tick in range(max(1, round(seconds * 1000 / _TICK_MS))):
        loop.exec_()
    timer.stop()
    errors = "".join(line for error in uncaught for line in error)
    uncaught.clear()
    assert not errors, f"Exception in a slot or an observer:\n{errors}"


def wait_until(condition, seconds=_PATIENCE_SECONDS, explain=lambda: ""):
    """Let Slicer run until `condition()` holds, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {seconds} s. {explain()}"
        wait(0.02)
    return value


def mouse(widget, kind, xy, modifiers=qt.Qt.NoModifier, held=True):
    """One event of the left button. `xy` counts from the widget's top left."""
    button = qt.Qt.NoButton if kind == qt.QEvent.MouseMove else qt.Qt.LeftButton
    buttons = qt.Qt.LeftButton if held and kind != qt.QEvent.MouseButtonRelease else qt.Qt.NoButton
    event = qt.QMouseEvent(kind, qt.QPointF(*map(float, xy)), button, buttons, modifiers)
    qt.QApplication.sendEvent(widget, event)


def hover(widget, xy):
    mouse(widget, qt.QEvent.MouseMove, xy, held=False)


def drag(widget, start_xy, end_xy, modifiers=qt.Qt.NoModifier):
    hover(widget, start_xy)
    mouse(widget, qt.QEvent.MouseButtonPress, start_xy, modifiers)
    for xy in np.linspace(start_xy, end_xy, 4)[1:]:
        mouse(widget, qt.QEvent.MouseMove, xy, modifiers)
    mouse(widget, qt.QEvent.MouseButtonRelease, end_xy, modifiers)


def click(widget, xy=None, modifiers=qt.Qt.NoModifier):
    """Click at `xy`, or in the middle, of a widget that a user could click."""
    assert widget.visible, f"{widget.objectName} is hidden"
    assert widget.enabled, f"{widget.objectName} is disabled"
    xy = (widget.width / 2, widget.height / 2) if xy is None else xy
    drag(widget, xy, xy, modifiers)


def press(key, modifiers=qt.Qt.NoModifier):
    """Press and release a key, such as `qt.Qt.Key_S`, in the main window."""
    window = slicer.util.mainWindow()
    qt.QApplication.setActiveWindow(window)  # No window manager does it on a virtual screen.
    for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
        qt.QApplication.sendEvent(window, qt.QKeyEvent(kind, key, modifiers))


@contextlib.contextmanager
def answering(*answers):
    """Call each of `answers` with the next modal dialog that opens. All must be used."""
    waiting = list(answers)

    def answer():
        if waiting and (dialog := qt.QApplication.activeModalWidget()):
            try:
                waiting.pop(0)(dialog)
            except Exception:
                dialog.reject()
                raise

    timer = qt.QTimer()
    timer.connect("timeout()", answer)
    timer.start(50)
    try:
        yield
        wait_until(lambda: not waiting, 120, lambda: "A dialog never opened.")
    finally:
        timer.stop()


def processes():
    """The ID and resident megabytes of Slicer, and then of each of its descendants."""
    code = f"""
import contextlib, os, psutil
top, found = psutil.Process({os.getpid()}), []
for each in [top, *top.children(True)]:
    with contextlib.suppress(psutil.NoSuchProcess):
        found += [[each.pid, each.memory_info().rss / 2**20]] * (each.pid != os.getpid())
print(found)
"""
    # Slicer has no psutil, and the tests' Python must not see Slicer's paths.
    environment = slicer.util.startupEnvironment()
    return json.loads(subprocess.check_output([settings["python"], "-c", code], env=environment))


def screenshot(path, widget=None):
    wait(0.3)
    assert (widget or slicer.util.mainWindow()).grab().save(str(path))
