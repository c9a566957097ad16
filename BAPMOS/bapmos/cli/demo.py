"""Train on phantoms, segment a held-out one, print its scores and draw a picture."""

import argparse
from pathlib import Path

from bapmos.cli.reporting import Console, add_events_argument
from bapmos.cli.sam_options import add_sam_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("--out", type=Path, default=Path("bapmos-demo"), metavar="DIR", help="default: bapmos-demo")
    add("--quick", action="store_true", help="train on less, for rougher contours")
    add_sam_arguments(parser)
    add_events_argument(parser)


def run(args: argparse.Namespace) -> None:
    """Run the demo, and say what it left."""
    with Console(args.events) as console:
        from bapmos.demo import PICTURE, run_demo

        table = run_demo(args.out, args.quick, args.backbone, args.device, console, console.note)
        summary = f"A phantom that the model never saw:\n{table}\n\nSee {args.out / PICTURE}"
        console.done(summary, model=str(args.out / "model"))
