"""Time loading, export and scanning at clinical size: python Testing/benchmarks/files.py"""

import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import SimpleITK as sitk

sys.path.insert(0, str(Path(__file__).parents[1]))

from bapmos.datasets.adding import add_case
from bapmos.datasets.dataset import scan_dataset
from bapmos.files.export import write_segmentation
from bapmos.files.images import read_image
from bapmos.files.labels import read_segmentation
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from bapmos.geometry.margins import Margin, add_margin
from bapmos.phantom.scan import make_phantom
from support.contoured import dice
from support.dicom import write_series


def timed(label, job, *arguments):
    """Print the median of three runs, and return the last one's result."""
    times = []
    for _ in range(3):
        start = time.perf_counter(), time.process_time()
        result = job(*arguments)
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    wall, cpu = np.median(times, axis=0)
    print(f"{label:<46}{wall:6.2f} s wall {cpu:6.2f} s CPU", flush=True)
    return result


def noise(grid, seed):
    return Image(np.random.default_rng(seed).integers(0, 256, grid.shape, np.uint8), grid)


def one_case(folder):
    write_series(noise(Grid((600, 600, 150), (0.15, 0.15, 0.5)), 0), folder / "long")
    timed("Load 150 files of 600 x 600", read_image, folder / "long")

    phantom, truth = make_phantom(0, (600, 600, 100))
    write_series(phantom, folder / "series")
    image = read_image(folder / "series")
    for ending in (".dcm", ".seg.nrrd", ".nii.gz"):
        path = folder / f"contours{ending}"
        timed(f"Export 600 x 600 x 100 as {ending}", write_segmentation, truth, path, image, True)
        read = timed("  read it back", read_segmentation, path, image)
        print("  Dice", *(f"{n} {dice(read.masks[n], m):.4f}" for n, m in truth.masks.items()))
    timed("A 5 mm margin", add_margin, truth, "CTV", "Prostate", Margin.uniform(5))
    check_independently(folder, truth)


def check_independently(folder, truth):
    if not shutil.which("plastimatch") or not shutil.which("dciodvfy"):
        print("Install plastimatch and dicom3tools to check the structure set.")
        return
    path = folder / "contours.dcm"
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, check=False)
    print(
        "dciodvfy:",
        report.stderr.count("Error"),
        "errors",
        report.stderr.count("Warning"),
        "warnings",
    )
    options = [
        "--input",
        path,
        "--output-prefix",
        folder / "out",
        "--referenced-ct",
        folder / "series",
    ]
    subprocess.run(["plastimatch", "convert", *options], check=True, capture_output=True)
    for name, mask in truth.masks.items():
        theirs = sitk.GetArrayFromImage(sitk.ReadImage(folder / "out" / f"{name}.mha")) > 0
        print(f"plastimatch: {name} Dice {dice(theirs, mask):.4f}")


def many_cases(folder):
    phantom, truth = make_phantom(0, (400, 400, 12))
    for start, stop in ((0, 10), (10, 100)):
        for seed in range(start, stop):
            image = noise(phantom.grid, seed)
            add_case(folder / "nnU-Net", image, truth)
            slices = write_series(image, folder / "one", f"ID{seed}", prefix=f"US{seed}_")
            original = read_image(slices[0])
            contours = Segmentation(truth.organs, truth.masks, original.grid)
            write_segmentation(contours, folder / "one" / f"RS{seed}.dcm", original)
            shutil.copytree(folder / "one", folder / "DICOM", dirs_exist_ok=True)
            shutil.rmtree(folder / "one")
        for layout in ("nnU-Net", "DICOM"):
            dataset = timed(f"Scan {stop} {layout} cases of 400 x 400 x 12", scan, folder / layout)
            assert len(dataset.cases) == stop
            tracemalloc.start()
            scan(folder / layout)
            print(f"  peak of arrays and objects {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
            tracemalloc.stop()


def scan(folder):
    """A changed folder, so that no listing is remembered from the run before."""
    (folder / "touched").write_text(str(time.time()))
    return scan_dataset(folder)


if __name__ == "__main__":
    for part in (one_case, many_cases):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
