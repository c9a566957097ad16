"""Train a site model on a folder of contoured cases."""

import argparse
from pathlib import Path

from bapmos.cli.reporting import Console, add_events_argument
from bapmos.cli.sam_options import add_sam_arguments
from bapmos.progress import ignore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET")
    add("--out", type=Path, required=True, metavar="MODEL", help="the folder to write")
    add("--preset", choices=("default", "paper"), default="default")
    add(
        "--policy",
        metavar="NAME",
        help="ucb-tuned (default), ucb1, ucb1-global, epsilon-greedy, epsilon-decay, box, point,"
        " both, or a box:point:both ratio such as 2:3:5",
    )
    add("--epochs", type=int, metavar="N", help="the most passes over the data")
    add("--input-size", type=int, metavar="N", help="SAM's input in pixels: 224, 448, 1024...")
    add("--seed", type=int, metavar="N")
    add("--config", type=Path, metavar="FILE", help="a TOML file of other settings")
    add("--resume", action="store_true", help="continue an interrupted run")
    add("--force", action="store_true", help="replace a model, or an unfinished run, at --out")
    add_sam_arguments(parser)
    add_events_argument(parser)


def run(args: argparse.Namespace) -> None:
    """Train, and print the model's summary."""
    from bapmos.datasets.dataset import open_dataset
    from bapmos.model.summary import summarize
    from bapmos.training.config import read_config
    from bapmos.training.settings import preset

    changes = read_config(args.config) if args.config else {}
    given = {name: getattr(args, name) for name in ("policy", "epochs", "input_size", "seed")}
    settings = preset(args.preset, **(changes | {k: v for k, v in given.items() if v is not None}))
    with Console(args.events) as console:
        # A person sees no progress until the input has proved good.
        dataset = open_dataset(args.dataset, console if args.events else ignore)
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
        console.done(f"{summarize(card)}\n\nSaved {args.out}", model=str(args.out))
