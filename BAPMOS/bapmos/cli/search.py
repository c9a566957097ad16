"""Search for the training settings that suit a dataset, and train the winner.

The same command continues an interrupted search. With --storage, it joins one on several machines.
"""

import argparse
from pathlib import Path

from bapmos.cli.reporting import Console
from bapmos.cli.training_options import add_training_arguments, chosen_dataset, chosen_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET")
    add("--out", type=Path, required=True, metavar="DIR", help="for the model and the report")
    add("--strategy", choices=("tpe", "random", "heuristic", "greedy"), default="tpe")
    add("--trials", type=int, metavar="N", help="the budget: 20, or 100 with --preset paper")
    add("--minutes", type=float, metavar="M", help="start no trial after this long")
    add("--storage", metavar="URL", help="postgresql://USER@HOST/DATABASE; set PGPASSWORD")
    add("--study", default="bapmos", metavar="NAME", help="the search's name in the storage")
    add("--trials-only", action="store_true", help="leave the winner to another worker")
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> None:
    """Search, and print the winner."""
    from bapmos.model.summary import summarize

    settings = chosen_settings(args)
    with Console(args.events) as console:
        dataset = chosen_dataset(args, console)
        from bapmos.searching.run import MODEL, REPORT, search

        names = ("strategy", "trials", "minutes", "storage", "study", "trials_only", "backbone")
        options = {name: getattr(args, name) for name in (*names, "device")}
        found = search(
            dataset, args.out, settings, progress=console, notify=console.note, **options
        )
        values = ", ".join(f"{name} {value:.3g}" for name, value in found.winner.params.items())
        best = f"Trial {found.winner.number} is the best of {len(found.trials)}: {values}."
        if found.card is None:
            console.done(best)
            return
        model, page = args.out / MODEL, args.out / REPORT
        verdict = found.card.training["search"]["verdict"]
        summary = f"{best}\n{verdict}\n\n{summarize(found.card)}\n\nSaved {model} and {page}"
        console.done(summary, model=str(model), report=str(page))
