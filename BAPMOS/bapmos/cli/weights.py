"""Download SAM's weights, or import them from a file, so that later runs need no network."""

import argparse
from pathlib import Path

from bapmos.cli.reporting import Console, add_events_argument
from bapmos.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help="a .safetensors or .pth file to import"
    )
    add_events_argument(parser)


def run(args: argparse.Namespace) -> None:
    """Fetch the weights, and say where they are kept."""
    from bapmos.model.weights import find_weights, import_weights

    with Console(args.events) as console:
        if args.file:
            source = find_weights(args.file)
            console(Progress("Importing weights", 0, 0))
            path = import_weights(source)
        else:
            path = find_weights(progress=console)
        console.done(f"The weights are at {path}", weights=str(path))
