"""Score contours against reference contours: Dice, MSD and HD95."""

import argparse
import json
import sys
from pathlib import Path

from bapmos.cli.spacing_option import add_spacing_argument
from bapmos.errors import BapmosError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prediction", type=Path, help="the contours to score: a file or a folder")
    parser.add_argument("reference", type=Path, help="the true contours; folders pair by case name")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--by-slice", action="store_true", help="score each axial slice in 2D")
    add_spacing_argument(parser)
    parser.add_argument(
        "--image",
        type=Path,
        help="the scan, or a folder of scans: needed for structure sets, and shown in the picture",
    )
    parser.add_argument("--picture", type=Path, metavar="FILE.png", help="draw one case's error")
    parser.add_argument("--force", action="store_true", help="replace an existing picture")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from bapmos.metrics.cases import find_pairs
    from bapmos.metrics.report import Report

    pairs, warnings = find_pairs(args.prediction, args.reference, args.image)
    if args.picture:
        from bapmos.pictures.contours import check_picture, save_measured_error

        check_picture(args.picture, args.force)
        if len(pairs) > 1:
            raise BapmosError("A picture shows one case. Give one prediction, not a folder.")
        if args.picture.exists() and any(
            path and args.picture.samefile(path)
            for path in (pairs[0].prediction, pairs[0].reference, pairs[0].image)
        ):
            raise BapmosError(f"{args.picture} is an input. Give the picture another name.")

    report = Report(args.by_slice)
    with tqdm(pairs, unit="case", leave=False, delay=2, disable=None) as progress:
        for pair in progress:
            prediction, reference, image = pair.load(args.spacing)
            report.add(pair.name, prediction, reference)
    text = (
        json.dumps(report.as_json(), indent=2, allow_nan=False) if args.json else report.as_table()
    )
    if args.picture:
        save_measured_error(args.picture, image, prediction, reference, args.force)
    if unscored := report.unscored():
        warnings.append(f"Not scored, as no reference contours them: {', '.join(unscored)}.")
    for warning in warnings:
        print(warning, file=sys.stderr)
    print(text)
