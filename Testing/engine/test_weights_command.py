import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [([], "bapmos weights FILE"), (["absent.pth"], ".safetensors or .pth")],
)
def test_with_no_network_or_no_file_one_line_says_what_to_do(arguments, remedy, tmp_path):
    folders = {"HF_HUB_CACHE": str(tmp_path / "hub"), "BAPMOS_WEIGHTS": str(tmp_path / "kept")}
    result = subprocess.run(
        [sys.executable, "-m", "bapmos", "weights", *arguments],
        env={**os.environ, **folders, "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert remedy in line
    assert not (tmp_path / "kept").exists()
