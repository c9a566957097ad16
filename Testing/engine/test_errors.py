"""Running out of memory has many faces, and each must end in the same cause and remedy."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import pytest

from bapmos import cli
from bapmos.datasets import dataset
from bapmos.errors import OUT_OF_MEMORY, BapmosError, explain

STARVED = """
import ctypes, importlib.util, pathlib, sys, threading
from bapmos.cli import exit_status
from bapmos.errors import BapmosError
from support.steered import leave_memory

def blame_a_file():
    try:
        raise RuntimeError("could not create a primitive")
    except RuntimeError as error:
        raise BapmosError("The file is damaged.") from error

def start_a_thread():
    threading.stack_size(2**26)
    threading.Thread().start()

def load_a_library():
    folder = pathlib.Path(importlib.util.find_spec("torch").origin).with_name("lib")
    ctypes.CDLL(folder / "libtorch_cpu.so")

leave_memory(2**21)
sys.exit(exit_status(globals()[sys.argv[1]], events=True))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
@pytest.mark.parametrize("failure", ["blame_a_file", "start_a_thread", "load_a_library"])
def test_a_failure_that_gives_no_cause_is_put_down_to_memory_when_there_is_none(failure):
    line = [sys.executable, "-c", STARVED, failure]
    child = subprocess.run(line, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert (child.returncode, child.stderr) == (2, f"bapmos: {OUT_OF_MEMORY}\n")
    assert json.loads(child.stdout) == {"event": "error", "message": OUT_OF_MEMORY}


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(errno.ENOMEM, "Nicht genügend Hauptspeicher", "scan.nrrd"),
        OSError("[WinError 1455] Die Auslagerungsdatei ist zu klein. Error loading shm.dll"),
        RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"),
        RuntimeError("std::bad_alloc"),
        RuntimeError("Exception thrown in SimpleITK: Failed to allocate memory for image."),
    ],
)
def test_a_failed_allocation_is_known_by_its_words_even_behind_a_damaged_file(error):
    blamed = BapmosError("The file is damaged.")
    blamed.__cause__ = error
    assert explain(error) == explain(blamed) == OUT_OF_MEMORY


def test_with_memory_to_spare_other_failures_keep_their_own_cause():
    assert explain(RuntimeError("could not create a primitive")) is None
    assert explain(BapmosError("'out of memory' is no organ.")) == "'out of memory' is no organ."
    assert explain(OSError(errno.ENOENT, "Absent", "out of memory.nrrd")).startswith("Absent")


def test_running_out_of_memory_while_wording_a_failure_is_still_reported(monkeypatch, capfd):
    def starved(_error):
        raise MemoryError

    monkeypatch.setattr(cli, "explain", starved)
    assert cli.exit_status(lambda: 1 / 0, events=True) == 2
    event, line = capfd.readouterr()
    assert json.loads(event) == {"event": "error", "message": OUT_OF_MEMORY}
    assert line == f"bapmos: {OUT_OF_MEMORY}\n"


def test_a_case_is_not_left_out_for_lack_of_memory(phantom_dataset, monkeypatch):
    def starved(*_):
        raise BapmosError("The file is damaged.") from RuntimeError("std::bad_alloc")

    monkeypatch.setattr(dataset, "read_found", starved)
    with pytest.raises(BapmosError) as caught:
        dataset.scan_dataset(phantom_dataset)
    assert explain(caught.value) == OUT_OF_MEMORY
