"""Train a site model on a folder of contoured cases."""

import argparse
from pathlib import Path

from bapmos.cli.reporting import Console
from bapmos.cli.training_options import add_training_arguments, chosen_dataset, chosen_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET")
    add("--out", type=Path, required=True, metavar="MODEL", help="the folder to write")
    add("--resume", action="store_true", help="continue an interrupted run")
    add("--force", action="store_true", help="replace a model, or an unfinished run, at --out")
    add("--estimate", action="store_true", help="only say about how long it would take")
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> None:
    """Train, and print the model's summary."""
    from bapmos.model.library import report_file
    from bapmos.model.summary import summarize

    settings = chosen_settings(args)
    with Console(args.events) as console:
        if args.estimate:
            from bapmos.datasets.dataset import scan_dataset
            from bapmos.training.estimate import duration_text, training_seconds
            from bapmos.training.ground import Ground

            ground = Ground.read(scan_dataset(args.dataset), settings, args.backbone, args.device)
            seconds, device = training_seconds(ground), ground.corpus.embedder.device.description
            limit = "at most " if settings.patience else ""
            summary = f"Training will take {limit}{duration_text(seconds)} on the {device}."
            console.done(summary, seconds=seconds)
            return
        dataset = chosen_dataset(args, console)
        from bapmos.training.run import train

        card = train(
            dataset,
            args.out,
            settings,
            backbone=args.backbone,
            device=args.device,
            resume=args.resume,
            overwrite=args.force,
            progress=console,
            notify=console.note,
        )
        page = report_file(args.out)
        summary = f"{summarize(card)}\n\nSaved {args.out}, and {page.name} beside it"
        console.done(summary, model=str(args.out), report=str(page))
