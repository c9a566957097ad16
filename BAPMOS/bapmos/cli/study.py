"""Repeat the papers' experiments on a dataset."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from bapmos.cli.reporting import Console, add_events_argument
from bapmos.cli.sam_options import add_sam_arguments
from bapmos.cli.training_options import chosen_dataset
from bapmos.errors import BapmosError

if TYPE_CHECKING:
    from bapmos.datasets.dataset import Dataset
    from bapmos.study.common import Findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare each study and its arguments."""
    studies = parser.add_subparsers(required=True, metavar="STUDY")

    def study(name: str, text: str, work: object) -> argparse.ArgumentParser:
        command = studies.add_parser(name, help=text, description=text)
        command.set_defaults(work=work, out=None, name=name)
        command.add_argument("dataset", type=Path, metavar="DATASET")
        command.add_argument("--out", type=Path, metavar="DIR", help=f"default: study-{name}")
        command.add_argument("--input-size", type=int, metavar="N", help="SAM's input in pixels")
        command.add_argument("--seed", type=count_from(0), default=42, metavar="N")
        command.add_argument("--force", action="store_true", help="replace earlier findings")
        add_sam_arguments(command)
        add_events_argument(command)
        return command

    points = study("points", "How many points a contour needs, and where.", _points)
    points.add_argument("--model", type=Path, help="a site model; without one, stock SAM")
    points.add_argument("--repeats", type=count_from(1), default=5, metavar="N")
    agent = study("agent", "The published click agent beside four other selectors.", _agent)
    agent.add_argument("--episodes", type=count_from(1), metavar="N", help="of training")
    for command in (points, agent):
        command.add_argument("--organ", help="default: the dataset's first")


def run(args: argparse.Namespace) -> None:
    """Run a study, print its tables, and save them with its plots."""
    from bapmos.files.atomic import check_writable

    args.out = args.out or Path(f"study-{args.name}")
    if args.out.is_file():
        raise BapmosError(f"{args.out} is a file. Give --out a folder.")
    check_writable(args.out, args.force)
    with Console(args.events) as console:
        findings = args.work(args, chosen_dataset(args, console), console)
        findings.save(args.out)
        console.done(f"{findings.text}\n\nSaved {args.out}", folder=str(args.out))


def count_from(least: int) -> Callable[[str], int]:
    """The type of an option that is a whole number from `least` on."""

    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is too small; use {least} or more")
        return int(text)

    return count


def _points(args: argparse.Namespace, dataset: "Dataset", console: Console) -> "Findings":
    from bapmos.segmenting.segmenter import STOCK_INPUT_SIZE, Segmenter
    from bapmos.study.common import chosen_organ
    from bapmos.study.points import study_points

    if args.model and args.input_size:
        raise BapmosError("A site model has its own input size. Leave out --input-size.")
    organ, size = chosen_organ(dataset, args.organ), args.input_size or STOCK_INPUT_SIZE
    segmenter = Segmenter(args.model, args.backbone, args.device, input_size=size)
    return study_points(dataset, organ, segmenter, args.repeats, args.seed, console)


def _agent(args: argparse.Namespace, dataset: "Dataset", console: Console) -> "Findings":
    from bapmos.study.agent import study_agent
    from bapmos.study.common import chosen_organ

    names = ("episodes", "input_size", "seed", "backbone", "device")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    return study_agent(dataset, chosen_organ(dataset, args.organ), progress=console, **given)
