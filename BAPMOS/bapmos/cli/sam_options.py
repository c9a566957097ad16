"""The options of every command that runs SAM."""

import argparse


def add_sam_arguments(parser: argparse.ArgumentParser) -> None:
    """Give a command `--backbone` and `--device`."""
    parser.add_argument(
        "--backbone",
        metavar="NAME|FILE",
        help="sam-vit-base, or a SAM or MedSAM ViT-B file (.safetensors or .pth)",
    )
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "cuda"),
        default="auto",
        help="auto takes the GPU if one works",
    )
