"""Score site models on the same held-out patients of a dataset."""

import argparse
import json
from pathlib import Path

from bapmos.cli.reporting import Console, add_events_argument
from bapmos.cli.sam_options import add_sam_arguments
from bapmos.cli.training_options import chosen_dataset

_NOT_HELD_OUT = "No patient is held out, so a model that learned from these scores too well."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument("--json", action="store_true", help="print JSON, with every case's scores")
    add_sam_arguments(parser)
    add_events_argument(parser)


def run(args: argparse.Namespace) -> None:
    """Score, and print a table for each model."""
    from bapmos.model.card import read_card
    from bapmos.model.summary import score_table

    for model in args.models:
        read_card(model)
    with Console(args.events) as console:
        dataset = chosen_dataset(args, console)
        from bapmos.training.comparing import score_models

        found = score_models(dataset, args.models, args.backbone, args.device, console)
        parts = [f"Scores on {found['scored_on']}.", *[_NOT_HELD_OUT] * (not found["held_out"])]
        parts += [f"\n{each['model']}\n{score_table(each['scores'])}" for each in found["models"]]
        console.done(json.dumps(found, indent=2) if args.json else "\n".join(parts), **found)
