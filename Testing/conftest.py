"""Fixtures for every level. The tests touch none of the user's caches or models."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[1]
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
    # Threads that outnumber the cores spend their time waiting for each other.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // int(workers))))
# Enough to find a phantom's organs, and no more.
TINY = """
input_size = 112
decoder_steps = 48
batch_prompts = 8
locator_steps = 300
copies = 0
agent_episodes = 16
"""


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CACHE", "MODELS", "WEIGHTS"):
            patch.setenv(f"BAPMOS_{name}", str(root / name.lower()))
        patch.setenv("PYTHONPATH", str(ROOT / "BAPMOS"))
        yield root


@pytest.fixture(scope="session")
def phantom_dataset(tmp_path_factory):
    """Four patients to learn from and one to validate on."""
    from bapmos.phantom.dataset import write_phantom_dataset

    folder = tmp_path_factory.mktemp("data") / "phantoms"
    write_phantom_dataset(folder, 5, (112, 112, 12))
    rows = [f"phantom{n:03d},patient-{n},{'val' if n == 4 else 'train'}" for n in range(5)]
    (folder / "cases.csv").write_text("\n".join(["case,patient,split", *rows]), "utf-8")
    return folder


@pytest.fixture(scope="session")
def site_model(request, private_folders, tmp_path_factory):
    """A small model, trained in a child process so that torch stays out of this one."""
    if kept := os.environ.get("BAPMOS_TEST_MODEL"):
        return Path(kept)
    # Parallel workers have their folders side by side, and the first to come trains for all.
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared-models"
    folder.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "phantom").exists():
            (folder / "tiny.toml").write_text(TINY, "utf-8")
            data = request.getfixturevalue("phantom_dataset")
            options = ["--out", folder / "phantom", "--config", folder / "tiny.toml"]
            subprocess.run([sys.executable, "-m", "bapmos", "train", data, *options], check=True)
    return folder / "phantom"
