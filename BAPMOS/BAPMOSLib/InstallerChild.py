"""Runs pip for the installer, and reports on it with the engine's events.

Slicer's own `pip_install` cannot be cancelled. This child can, by closing its input. It runs before
anything is installed, so it needs only the standard library.
"""

import argparse
import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from bapmos.cli.reporting import add_events_argument, emit

UNPACKING = "Installing"

# The system words its errors in the user's language, so they are known by their numbers.
_FAILURES = (
    (
        r"\[(Errno 28|WinError 112)\]",
        "The disk is full. Free some space and install again.",
    ),
    (
        r"\[(Errno 13|Errno 30|WinError 5|WinError 32)\]",
        "Slicer's folder cannot be written to. Close other copies of Slicer, or install Slicer "
        "in a folder of your own.",
    ),
    (
        "connection broken by|CERTIFICATE_VERIFY_FAILED|ProxyError|timed out",
        "The package server cannot be reached. Check the connection, or install from files.",
    ),
    (
        "ResolutionImpossible",
        "The packages would replace some that Slicer already has ({held}), so none was "
        "installed. Use other versions of them, or a fresh copy of Slicer.",
    ),
    (
        r"No matching distribution found for (?P<name>\S+)",
        "No wheel of {name} for this Slicer was found. If you install from files, add one to the "
        "folder.",
    ),
)


def heldVersions() -> list[str]:
    """Constraints that keep every installed package, Slicer's or another extension's, as it is."""
    # Reversed, so that of two copies the one that Python imports is kept.
    found = reversed([each.metadata for each in importlib.metadata.distributions()])
    versions = {
        re.sub(r"[-_.]+", "-", each["Name"]).lower(): each["Version"]
        for each in found
        if "Name" in each
    }
    return [f"{name}=={version}" for name, version in versions.items()]


def explainPip(log: str) -> str:
    """One line with the cause and the remedy of a failed installation."""
    held = ", ".join(sorted(set(re.findall(r"\(constraint\) (\S+)", log))))
    for pattern, message in _FAILURES:
        if match := re.search(pattern, log):
            return message.format(held=held, **match.groupdict())
    lastLine = log.strip().rpartition("\n")[2]
    return f"Installing failed ({lastLine}). See Slicer's application log, then try again."


def install(tool: str, arguments: list[str], scratch: Path) -> str | None:
    """Run `TOOL install ARGUMENTS`, where the tool is pip or wraps it. Returns what went wrong."""
    constraints = scratch / "held.txt"
    constraints.write_text("\n".join(heldVersions()), encoding="utf-8")
    options = ["--only-binary=:all:", "--progress-bar=raw", "--disable-pip-version-check"]
    pip = subprocess.Popen(
        [sys.executable, "-u", "-m", tool, "install", *options, "-c", constraints, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        # A cancelled download leaves its pieces here, and they go with the folder.
        env={**os.environ, "TMPDIR": str(scratch)},
    )
    unpacking = threading.Event()

    def stopWhenInputCloses() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        # Stopping now would leave half a package, which would then pass for a whole one.
        if not unpacking.is_set():
            pip.kill()

    threading.Thread(target=stopWhenInputCloses, daemon=True).start()
    log, stage = [], "Looking for packages"
    for line in pip.stdout or ():
        if match := re.match(r"Progress (\d+) of (\d+)", line):
            emit("progress", stage=stage, done=int(match[1]), total=int(match[2]))
            continue
        log.append(line)
        if match := re.match(r"Collecting ([\w.-]+)", line):
            stage = f"Downloading {match[1]}"
            emit("progress", stage=stage, done=0, total=0)
        elif line.startswith("Installing collected packages"):
            unpacking.set()
            emit("progress", stage=UNPACKING, done=0, total=0)
    failed = pip.wait() != 0
    sys.stderr.writelines(log)
    return explainPip("".join(log)) if failed else None


def main() -> None:
    """Install, and end with a "done" or an "error" event."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("tool")
    add_events_argument(parser)
    known, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        error = install(known.tool, arguments, Path(scratch))
    if error:
        emit("error", message=error)
    else:
        emit("done")


if __name__ == "__main__":
    main()
