"""Tabulate the volume and dimensions of each organ in many cases."""

import argparse
from pathlib import Path

from bapmos.cli.spacing_option import add_spacing_argument
from bapmos.errors import BapmosError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "contours", type=Path, nargs="+", metavar="CONTOURS", help="files, or folders of them"
    )
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="default: print the table")
    add_spacing_argument(parser)
    parser.add_argument("--force", action="store_true", help="replace an existing table")


def run(args: argparse.Namespace) -> None:
    from bapmos.files.atomic import check_file_writable
    from bapmos.files.labels import find_labels, read_contoured
    from bapmos.files.volumes import measure, volumes_text, write_volumes

    if args.out:
        if args.out.suffix.lower() != ".csv":
            raise BapmosError(f"Cannot write the table as {args.out}. End the name in .csv.")
        check_file_writable(args.out, args.force)
    files = [entry for path in args.contours for entry in find_labels(path).items()]
    rows = []
    for name, path in files:
        rows += measure(read_contoured(path, spacing_mm=args.spacing)[1], name)
    if args.out:
        write_volumes(rows, args.out, args.force)
    else:
        print(volumes_text(rows).replace("\r\n", "\n"), end="")
