"""The whole table of speeds, each beside its baseline in the same run on one device.

    python Testing/benchmarks/speed.py [--dataset FOLDER] [--published FOLDER] [--model MODEL]
                                       [--device cpu] [--only GROUP ...]

--dataset has 2D images and a validation split, for training and the search. --published is a
checkout of the first paper's code. --model is a site model of 600 x 600 phantoms, for the whole
volume. Rows that lack their input are left out. Where a baseline would take hours, a few of its
steps are timed and scaled.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import metrics
import speed_segmenting
import speed_training
import torch
from timing import Row, command

import bapmos
from bapmos.model.device import choose_device

GROUPS = ("segmenting", "training", "search", "metrics", "start", "panels")


def metric_rows():
    for shape, sampling in metrics.GRIDS:
        masks = metrics.gland(shape, sampling, 2.0, 1.0), metrics.gland(shape, sampling)
        methods = metrics.ours, *metrics.installed_baselines().values()
        ours, *others = (metrics.best_seconds(partial(m, *masks, sampling)) for m in methods)
        theirs = min(others, key=lambda timed: timed[0])
        size = " x ".join(map(str, shape[::-1]))
        accuracy = f"MSD {theirs[1][1]:.2f} and {ours[1][1]:.2f} mm"
        yield Row(f"Dice, MSD and HD95 at {size}", theirs[0], ours[0], accuracy)


def rows(args, device, scratch):
    data = args.dataset and bapmos.open_dataset(args.dataset)
    if "segmenting" in args.only:
        yield from speed_segmenting.rows(device, args.model, args.repeats, scratch)
    if "training" in args.only and data:
        model = args.keep or scratch / "model"
        yield from speed_training.rows(data, args.device, args.published, model, scratch)
    if "search" in args.only and data:
        yield speed_training.search_row(data, args.device, scratch)
    if "start" in args.only:
        yield Row("bapmos --help", None, min(command("--help") for _ in range(5)))
    if "metrics" in args.only:
        yield from metric_rows()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dataset", "published", "model"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--keep", type=Path, metavar="MODEL", help="keep the trained model here")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    args = parser.parse_args()
    device = choose_device(args.device)
    threads = torch.get_num_threads()
    print(f"{device.description}, threads {threads}, {device.precision}, bf16 {device.bf16}")
    print(f"{'':52}{'Baseline':>13}{'BAPMOS':>12}{'Ratio':>9}  Accuracy of each", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for row in rows(args, device, Path(scratch)):
            print(row, flush=True)
    if "panels" in args.only:
        subprocess.run([sys.executable, Path(__file__).with_name("panel.py")], check=False)
