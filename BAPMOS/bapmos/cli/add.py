"""Add a finished case to a dataset, or start a dataset with it."""

import argparse
from pathlib import Path

from bapmos.cli.spacing_option import add_spacing_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument("image", type=Path, metavar="IMAGE", help="a file or a DICOM folder")
    parser.add_argument("contours", type=Path, metavar="CONTOURS")
    parser.add_argument("--patient", help="default: a pseudonym of the DICOM patient ID")
    parser.add_argument("--name", help="the case's name; default: a digest of its pixels")
    parser.add_argument(
        "--organ", action="append", metavar="[NEW=]NAME", help="add only these, perhaps renamed"
    )
    add_spacing_argument(parser)
    parser.add_argument("--force", action="store_true", help="replace a case of the same name")


def run(args: argparse.Namespace) -> None:
    from bapmos.datasets.adding import add_case
    from bapmos.datasets.dataset import declared_organs
    from bapmos.files.choosing import choose_organs
    from bapmos.files.labels import read_contoured

    organs = declared_organs(args.dataset)
    image, contours = read_contoured(args.contours, args.image, args.spacing, organs)
    assert image is not None
    contours = choose_organs(contours, args.organ)
    name = add_case(args.dataset, image, contours, args.patient, args.name, args.force)
    drawn = ", ".join(organ.name for organ in contours.organs if contours.masks[organ.name].any())
    print(f"Added {name} to {args.dataset}, with {drawn}.")
