"""The option of every command that can be told an image's spacing."""

import argparse


def add_spacing_argument(parser: argparse.ArgumentParser) -> None:
    """Give a command `--spacing`."""
    parser.add_argument(
        "--spacing",
        type=spacing,
        metavar="X,Y,Z",
        help="millimetres along I, J and K, in place of the file's",
    )


def spacing(text: str) -> tuple[float, ...]:
    """The numbers in "X,Y,Z". argparse puts this function's name in its message."""
    return tuple(float(part) for part in text.split(","))
