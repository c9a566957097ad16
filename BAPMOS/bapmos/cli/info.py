"""Describe an image, a file of contours, or a folder of cases and its problems."""

import argparse
import json
from pathlib import Path

from bapmos.cli.reporting import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE|FOLDER")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(args: argparse.Namespace) -> None:
    from bapmos.datasets.summary import describe

    with Console() as console:
        summary = describe(args.path, console)
    print(json.dumps(summary.as_json(), indent=2) if args.json else summary.as_text())
