"""Repeat the papers' experiments on a dataset."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bapmos.cli.reporting import Console, add_events_argument
from bapmos.cli.sam_options import add_sam_arguments
from bapmos.cli.training_options import add_recipe_arguments, chosen_dataset, chosen_settings
from bapmos.errors import BapmosError
from bapmos.files.atomic import check_writable

if TYPE_CHECKING:
    from bapmos.study.common import Findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare each study and its arguments."""
    studies = parser.add_subparsers(required=True, metavar="STUDY")

    def study(name: str, text: str, work: object) -> argparse.ArgumentParser:
        command = studies.add_parser(name, help=text, description=text)
        command.set_defaults(work=work, out=Path(f"study-{name}"))
        command.add_argument("dataset", type=Path, metavar="DATASET")
        command.add_argument("--out", type=Path, metavar="DIR", help=f"default: study-{name}")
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
        command.add_argument("--input-size", type=int, metavar="N", help="SAM's input in pixels")
        command.add_argument("--seed", type=count_from(0), default=42, metavar="N")

    compare = study("compare", "The bandit beside other policies, models and searches.", _compare)
    add_recipe_arguments(compare)
    add = compare.add_argument
    count = partial(add, type=count_from(1), metavar="N")
    names = "tuning, organs, policies, baselines, search, ablations, main, or single rows"
    add("--only", nargs="+", metavar="NAME", help=names)
    add("--skip", nargs="+", metavar="NAME", default=[], help="tables or rows to leave out")
    count("--seeds", default=3, help="for each row; default: 3")
    count("--trials", default=35, help="for each strategy; default: 35")
    count("--tuning-epochs", help="for the tables that tune the whole model, which is slow")
    add("--medsam", type=Path, metavar="FILE", help="MedSAM's weights, for its rows")
    count("--nnunet-epochs", help="run nnU-Net for so long; its own schedule has 1000")
    add("--estimate", action="store_true", help="only say about how long it would take")


def run(args: argparse.Namespace) -> None:
    """Run a study, print its tables, and save them with its plots."""
    if args.out.is_file():
        raise BapmosError(f"{args.out} is a file. Give --out a folder.")
    with Console(args.events) as console:
        if findings := args.work(args, console):
            findings.save(args.out)
            console.done(f"{findings.text}\n\nSaved {args.out}", folder=str(args.out))


def count_from(least: int) -> Callable[[str], int]:
    """The type of an option that is a whole number from `least` on."""

    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is too small; use {least} or more")
        return int(text)

    return count


def _points(args: argparse.Namespace, console: Console) -> "Findings":
    from bapmos.segmenting.segmenter import STOCK_INPUT_SIZE, Segmenter
    from bapmos.study.common import chosen_organ
    from bapmos.study.points import study_points

    if args.model and args.input_size:
        raise BapmosError("A site model has its own input size. Leave out --input-size.")
    check_writable(args.out, args.force)
    dataset = chosen_dataset(args, console)
    organ, size = chosen_organ(dataset, args.organ), args.input_size or STOCK_INPUT_SIZE
    segmenter = Segmenter(args.model, args.backbone, args.device, input_size=size)
    return study_points(dataset, organ, segmenter, args.repeats, args.seed, console)


def _agent(args: argparse.Namespace, console: Console) -> "Findings":
    from bapmos.study.agent import study_agent
    from bapmos.study.common import chosen_organ

    check_writable(args.out, args.force)
    dataset = chosen_dataset(args, console)
    names = ("episodes", "input_size", "seed", "backbone", "device")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    return study_agent(dataset, chosen_organ(dataset, args.organ), progress=console, **given)


def _compare(args: argparse.Namespace, console: Console) -> "Findings | None":
    from bapmos.study.compare.design import Design
    from bapmos.study.compare.estimate import comparison_seconds
    from bapmos.study.compare.rows import chosen_rows
    from bapmos.study.compare.run import Comparison
    from bapmos.study.compare.tables import findings
    from bapmos.training.estimate import duration_text

    rows = chosen_rows(args.only, args.skip)
    scale = args.seeds, args.trials, args.tuning_epochs, args.medsam, args.nnunet_epochs
    design, dataset = Design(chosen_settings(args), *scale), chosen_dataset(args, console)
    comparison = Comparison(dataset, args.out, design, rows, args.backbone, args.device, args.force)
    seconds = comparison_seconds(comparison)
    left = f"Runs to do: {len(comparison.pending)}, in {duration_text(seconds)}."
    if args.estimate:
        console.done(left, seconds=seconds)
        return None
    comparison.ground.announce(console.note)
    console.note(left)
    comparison.run(console)
    return findings(comparison)
