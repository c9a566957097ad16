"""Run as a child of Slicer: reads one case of a dataset exactly as training sees it.

The case goes back inside the "done" event, so that no copy of a patient's scan is written.
"""

import argparse
import base64
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bapmos.cli import exit_status
from bapmos.cli.reporting import Console, add_events_argument
from bapmos.datasets.dataset import Case, Labelling, declared_organs
from bapmos.datasets.layouts import CaseFiles
from bapmos.datasets.names import SiteName, organs_of
from bapmos.files.contents import FoundImage
from bapmos.geometry.grid import Grid
from bapmos.worker.messages import CODEC, Contours, LoadedCase


def read(folder: Path, image: Path, labels: Sequence[Path], names: list[SiteName]) -> LoadedCase:
    """Given the dataset's `names`, this reads no other case."""
    declared = declared_organs(folder)
    targets = {entry.name.casefold(): entry.organ for entry in names if entry.organ}
    labelling = Labelling(declared, organs_of(names, declared, defaultdict(set)), targets)
    files = CaseFiles("", FoundImage(image.parent, image), tuple(labels), "", None)
    pixels, contours = Case("", "", "train", Grid((1, 1, 1)), (), files, labelling).load()
    return LoadedCase(pixels, Contours.of(contours))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("labels", type=Path, nargs="+")
    parser.add_argument("--name", action="append", default=[], help="a site's name")
    parser.add_argument("--organ", action="append", default=[], help="the organ of each --name")
    add_events_argument(parser)
    args = parser.parse_args()
    names = [SiteName(*pair, True, 1) for pair in zip(args.name, args.organ, strict=True)]

    def run() -> None:
        with Console(args.events) as console:
            frame = CODEC.dumps(read(args.dataset, args.image, args.labels, names))
            console.done("", case=base64.b64encode(frame).decode())

    return exit_status(run, args.events)


if __name__ == "__main__":
    sys.exit(main())
