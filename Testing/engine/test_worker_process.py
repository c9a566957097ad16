"""The real child: its streams, its end, and its crashes."""

import numpy as np
import pytest

from bapmos.files.images import write_image
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image
from bapmos.worker.client import Client
from bapmos.worker.messages import Open, ReadCase, SegmentSlices
from support.worker import Workers

NOISY = """
import os, sys
print("before", flush=True)
from bapmos.worker import __main__, chores
read = chores.read_image
def noisy(path):
    print("from Python"), os.write(1, b"\\xff\\xfeBAPMOS from C"), sys.stdin.read()
    return read(path)
chores.read_image = noisy
__main__.main()
"""
DIES_ONCE = """
import pathlib, sys, psutil
if not (mark := pathlib.Path(sys.argv[1])).exists():
    mark.touch(), sys.stdin.buffer.read(1), psutil.Process().kill()
from bapmos.worker import __main__
__main__.main()
"""
IMAGE = Image(np.arange(24, dtype=np.uint16).reshape(2, 3, 4), Grid((4, 3, 2), (0.2, 0.2, 5.0)))


@pytest.fixture
def scan(tmp_path):
    write_image(IMAGE, tmp_path / "Übung 前立腺.nrrd")
    return tmp_path / "Übung 前立腺.nrrd"


def ask(workers, client, request):
    answers = []
    client.send(request, answers.append, answers.append)
    workers.run_until(lambda: answers)
    return answers[0]


def test_stray_prints_are_harmless_and_closing_the_input_ends_it(scan):
    workers = Workers(("-c", NOISY))
    client = Client(workers.launch)
    assert not workers.children
    assert ask(workers, client, ReadCase(scan)).image.digest == IMAGE.digest
    assert "does not exist" in ask(workers, client, ReadCase(scan.with_name("gone.nrrd")))
    client.stop()
    assert workers.children[0].process.wait(240) == 0


def test_a_request_outlives_its_worker(scan):
    workers = Workers(("-c", DIES_ONCE, scan.with_name("died")))
    client = Client(workers.launch)
    loaded = ask(workers, client, ReadCase(scan))
    assert loaded.image.digest == IMAGE.digest
    assert len(workers.children) == 2
    client.stop()


def test_a_worker_that_cannot_live_is_given_up_on(scan):
    workers = Workers(("-c", "raise SystemExit(1)"))
    assert "keeps stopping" in ask(workers, Client(workers.launch), ReadCase(scan))
    assert len(workers.children) == 3


def test_prompts_repeat_why_the_model_did_not_load(tmp_path):
    workers = Workers()
    client = Client(workers.launch)
    problem = ask(workers, client, Open(tmp_path, IMAGE))
    assert str(tmp_path) in problem
    assert ask(workers, client, SegmentSlices(())) == problem
    client.stop()
