"""Map a site's names for structures to organs, and save the table with the dataset."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from bapmos.cli.reporting import Console
from bapmos.errors import BapmosError

if TYPE_CHECKING:
    from bapmos.datasets.names import SiteName


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument(
        "changes",
        nargs="*",
        metavar="NAME=ORGAN",
        help="the organ of a name; nothing after = leaves the name out",
    )
    parser.add_argument("--accept", action="store_true", help="save the proposals as well")


def run(args: argparse.Namespace) -> None:
    from bapmos.datasets.names import save_names
    from bapmos.datasets.summary import names_text

    names = _site_names(args.dataset)
    if not names:
        raise BapmosError(f"{args.dataset} has no contours. See why with 'bapmos info'.")
    organs = {entry.name: entry.organ for entry in names if args.accept and not entry.saved}
    for change in args.changes:
        name, equals, organ = (part.strip() for part in change.rpartition("="))
        if not equals or name.casefold() not in (entry.name.casefold() for entry in names):
            known = ", ".join(entry.name for entry in names)
            raise BapmosError(f"Cannot use '{change}'. Write NAME=ORGAN, with a name of: {known}.")
        organs[name] = organ or None
    if organs:
        save_names(args.dataset, organs)
        names = _site_names(args.dataset)
    print(names_text(names))


def _site_names(folder: Path) -> "tuple[SiteName, ...]":
    from bapmos.datasets.dataset import scan_dataset

    with Console() as console:
        return scan_dataset(folder, console).names
