"""The options of every command that trains."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from bapmos.cli.reporting import Console, add_events_argument
from bapmos.cli.sam_options import add_sam_arguments
from bapmos.progress import ignore

if TYPE_CHECKING:
    from bapmos.datasets.dataset import Dataset
    from bapmos.training.settings import Settings


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    """Give a command the options that choose a preset and change it."""
    add = parser.add_argument
    add("--preset", choices=("default", "paper"), default="default")
    add("--epochs", type=int, metavar="N", help="the most passes over the data")
    add("--input-size", type=int, metavar="N", help="SAM's input in pixels: 224, 448, 1024...")
    add("--seed", type=int, metavar="N")
    add("--config", type=Path, metavar="FILE", help="a TOML file of other settings")


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    """Give a command the options that choose settings, weights and a device."""
    add_recipe_arguments(parser)
    add = parser.add_argument
    add(
        "--policy",
        metavar="NAME",
        help="ucb-tuned (default), ucb-tuned-global, ucb1, ucb1-global, epsilon-greedy,"
        " epsilon-decay, box, point, both, or a box:point:both ratio such as 2:3:5",
    )
    add("--no-agent", dest="agent_episodes", action="store_const", const=0,
        help="do not train the agent that places clicks")  # fmt: skip
    add_sam_arguments(parser)
    add_events_argument(parser)


def chosen_settings(args: argparse.Namespace) -> "Settings":
    """The preset, changed by the file of settings and then by the options."""
    from bapmos.training.config import read_config
    from bapmos.training.settings import preset

    changes = read_config(args.config) if args.config else {}
    names = ("policy", "epochs", "input_size", "seed", "agent_episodes")
    given = {name: value for name in names if (value := vars(args).get(name)) is not None}
    return preset(args.preset, **(changes | given))


def chosen_dataset(args: argparse.Namespace, console: Console) -> "Dataset":
    """The dataset, opened. A person sees no progress until the input has proved good."""
    from bapmos.datasets.dataset import open_dataset

    return open_dataset(args.dataset, console if args.events else ignore)
