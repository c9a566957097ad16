"""The part of `panel.py` that needs a Slicer in which neither panel has been opened."""

import sys
import time

import slicer

from support import inside


def check_opening():
    assert "BAPMOSLib.Case" not in sys.modules
    figures = {}
    for when in ("first", "again"):
        for module in ("BAPMOS", "BAPMOSTraining"):
            slicer.util.selectModule("Data")
            inside.wait(0.5)
            started, used = time.perf_counter(), time.thread_time()
            slicer.util.selectModule(module)
            slicer.util.getModule(module).widgetRepresentation().repaint()
            seconds, used = time.perf_counter() - started, time.thread_time() - used
            assert slicer.util.getModuleWidget(module).panel.setup.ready
            figures[f"Opening {module}, {when}"] = (
                f"{seconds * 1000:.0f} ms ({used * 1000:.0f} ms on the processor)"
            )
    return figures
