"""Describe an image, a file of contours, or a folder of cases and its problems."""

import argparse
import json
from pathlib import Path

from bapmos.cli.reporting import Console, add_events_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE|FOLDER")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    add_events_argument(parser)


def run(args: argparse.Namespace) -> None:
    from bapmos.datasets.summary import describe

    with Console(args.events) as console:
        summary = describe(args.path, console)
        fields = summary.as_json()
        console.done(json.dumps(fields, indent=2) if args.json else summary.as_text(), **fields)
