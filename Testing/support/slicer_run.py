"""Run a file of checks inside real Slicer, from outside it.

A checks file defines functions named `check_*`. One start of Slicer runs them in order, since
starting is slow, and each becomes a test of its own:

    CHECKS = Path(__file__).with_name("inside_panel.py")

    @pytest.fixture(scope="module")
    def outcome(run_slicer):
        return run_slicer(CHECKS, settings={"model": ...})

    @pytest.mark.parametrize("check", checks_in(CHECKS))
    def test_panel(outcome, check):
        outcome.verify(check)

The checks find `settings`, the mouse and the keyboard in `support.inside`.
"""

import ast
import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HOME

ROOT = Path(__file__).parents[2]
LAPTOP_SCREEN = "1366x768x24"


def find_slicer():
    return os.environ.get("SLICER_EXECUTABLE") or shutil.which("Slicer")


def checks_in(file):
    """The names of a file's checks, without importing what only Slicer has."""
    body = ast.parse(Path(file).read_text(encoding="utf-8")).body
    return [n.name for n in body if isinstance(n, ast.FunctionDef) and n.name.startswith("check_")]


@dataclass(frozen=True)
class Outcome:
    """`results` maps each check that ended to its `error` (or None), `value` and `seconds`."""

    results: dict
    status: int | None
    log: str

    def verify(self, check):
        """Fail unless `check` passed. Returns what it returned."""
        ending = "ran out of time" if self.status is None else f"ended with status {self.status}"
        assert check in self.results, f"Slicer {ending} before {check} did:\n{self.log[-4000:]}"
        assert self.results[check]["error"] is None, self.results[check]["error"]
        return self.results[check]["value"]


def run_checks(file, home, settings=None, only=None, environment=None, seconds=1800):
    """Run the checks of `file`, or `only` some, in a Slicer whose user's home is `home`."""
    home = Path(home)
    home.mkdir(parents=True, exist_ok=True)
    results, log = home / "results.json", home / "slicer.log"
    results.write_text("{}", encoding="utf-8")
    plan = {
        "file": str(file),
        "checks": only or checks_in(file),
        "results": str(results),
        "settings": {"home": home, "python": sys.executable, **(settings or {})},
    }
    # BAPMOS_TEST_MODULES names the module folder of an unpacked package, to test that instead.
    packaged = os.environ.get("BAPMOS_TEST_MODULES")
    modules = [packaged] if packaged else [str(ROOT / "BAPMOS"), str(ROOT / "BAPMOSTraining")]
    command = [
        *(["xvfb-run", "-a", "-s", f"-screen 0 {LAPTOP_SCREEN}"] * bool(shutil.which("xvfb-run"))),
        *(find_slicer(), "--no-splash", "--ignore-slicerrc", "--additional-module-paths", *modules),
        *("--python-script", str(Path(__file__).with_name("slicer_main.py"))),
    ]
    variables = {
        **{name: value for name, value in os.environ.items() if not name.startswith("XDG_")},
        **dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), home),
        "HF_HOME": HF_HOME,  # The scratch home would hide the weights.
        # On Linux, Slicer otherwise drops to the lowest priority, and starves on a busy machine.
        "SLICER_BACKGROUND_THREAD_PRIORITY": "0",
        "BAPMOS_MODELS": home / "models",
        **({"PYTHONPATH": packaged} if packaged else {}),
        "BAPMOS_CHECKS": json.dumps(plan, default=str),
        **(environment or {}),
    }
    with log.open("wb") as output:
        process = psutil.Popen(
            command,
            env={name: str(value) for name, value in variables.items()},
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        try:
            status = process.wait(seconds)
        except psutil.TimeoutExpired:
            status = None
        finally:
            _end(process)
    return Outcome(
        json.loads(results.read_text(encoding="utf-8")),
        status,
        log.read_text(encoding="utf-8", errors="replace"),
    )


def survivors(pids, seconds=120):
    """Those of `pids` that go on living. An orphan needs a moment to see that its input closed."""

    def lives(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + seconds
    while (pids := list(filter(lives, pids))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return pids


def _end(process):
    # Slicer is a launcher, whose children outlive it.
    if process.is_running():
        for member in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
