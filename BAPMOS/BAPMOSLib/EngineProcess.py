"""Starts Slicer's Python as a child, so that torch never loads in Slicer's own process."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import qt

_MODULE_FOLDER = Path(__file__).resolve().parent.parent


def startEngine(
    process: qt.QProcess, arguments: list[str], variables: Mapping[str, str] | None = None
) -> None:
    """Start `PythonSlicer ARGUMENTS` in `process`, with `bapmos` importable and UTF-8 streams.

    PythonSlicer is a launcher, and killing it leaves its child alive: to end the child, close its
    input. A failure to start arrives as the `errorOccurred` signal. `variables` are for this
    child alone, and a PYTHONPATH among them adds to the usual one.
    """
    environment = qt.QProcessEnvironment.systemEnvironment()
    own = dict(variables or {})
    searchPath = [str(_MODULE_FOLDER), own.pop("PYTHONPATH", ""), environment.value("PYTHONPATH")]
    environment.insert("PYTHONPATH", os.pathsep.join(filter(None, searchPath)))
    for name, value in own.items():
        environment.insert(name, value)
    # Files in whatever folder Slicer was started from must not shadow packages.
    environment.insert("PYTHONSAFEPATH", "1")
    environment.insert("PYTHONUTF8", "1")
    environment.insert("PYTHONIOENCODING", "utf-8")
    process.setProcessEnvironment(environment)
    process.start(shutil.which("PythonSlicer") or "PythonSlicer", arguments)
