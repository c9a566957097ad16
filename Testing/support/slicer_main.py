"""What Slicer runs for `support.slicer_run`: each check in turn, and then it exits."""

import importlib.util
import json
import os
import sys
import time
import traceback
from pathlib import Path

import qt
import slicer

sys.path.append(str(Path(__file__).parents[1]))
PLAN = json.loads(os.environ["BAPMOS_CHECKS"])


def run_checks():
    from support import inside

    # An exception in a slot or an observer reaches only this hook.
    sys.excepthook = lambda *error: inside.uncaught.append(traceback.format_exception(*error))
    inside.settings.update(PLAN["settings"])
    inside.fill_screen()
    spec = importlib.util.spec_from_file_location("checks", PLAN["file"])
    checks = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(checks)
    results = {}
    for name in PLAN["checks"]:
        started, value, error = time.monotonic(), None, None
        try:
            value = getattr(checks, name)()
            inside.wait(0.05)
        except Exception:
            error = traceback.format_exc()
        results[name] = {"error": error, "value": value, "seconds": time.monotonic() - started}
        Path(PLAN["results"]).write_text(json.dumps(results), encoding="utf-8")


def main():
    status = 0
    try:
        run_checks()
    except Exception:
        traceback.print_exc()
        status = 1
    slicer.util.exit(status)


qt.QTimer.singleShot(0, main)
