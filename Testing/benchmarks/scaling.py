"""Time and peak memory of a training on about 200 and 2,000 slices of 600 x 600 phantoms.

    python Testing/benchmarks/scaling.py FOLDER [options of 'bapmos train']

The phantoms are kept in FOLDER. Each training starts from an empty cache. It needs POSIX.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import bapmos

SLICES = 40

if __name__ == "__main__":
    folder, options = Path(sys.argv[1]), sys.argv[2:]
    for patients in (5, 50):
        data = folder / f"{patients}-patients"
        if not data.exists():
            bapmos.write_phantom_dataset(data, patients, (600, 600, SLICES))
            splits = ("train", "train", "train", "val", "test")
            rows = [f"phantom{n:03d},{n},{splits[n % 5]}" for n in range(patients)]
            (data / "cases.csv").write_text("\n".join(["case,patient,split", *rows]), "utf-8")
        with tempfile.TemporaryDirectory() as scratch:
            line = [sys.executable, "-m", "bapmos", "train", data, "--out", f"{scratch}/model"]
            environment = os.environ | {"BAPMOS_CACHE": scratch}
            child = subprocess.Popen([*line, *options], env=environment, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        print(
            f"{patients * SLICES} slices: {usage.ru_utime + usage.ru_stime:.0f} s of processor"
            f" time, {usage.ru_maxrss * 1024 / 1e9:.2f} GB at the peak",
            flush=True,
        )
