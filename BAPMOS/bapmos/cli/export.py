"""Convert contours, add margins, and tabulate volumes and dimensions."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from bapmos.cli.spacing_option import add_spacing_argument
from bapmos.errors import BapmosError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("contours", type=Path, metavar="CONTOURS")
    parser.add_argument(
        "--out",
        type=Path,
        action="append",
        required=True,
        metavar="FILE",
        help=".dcm (RTSTRUCT), .seg.nrrd, a label map, or .csv for the table; may repeat",
    )
    parser.add_argument("--image", type=Path, help="the scan; RTSTRUCT needs its DICOM original")
    parser.add_argument(
        "--organ", action="append", metavar="[NEW=]NAME", help="keep only these, perhaps renamed"
    )
    parser.add_argument(
        "--margin",
        action="append",
        default=[],
        metavar="NEW=ORGAN+MM[,SIDE=MM][,avoid=ORGAN]",
        help="add a structure, as in CTV=Prostate+3,posterior=0,avoid=Bladder; may repeat",
    )
    add_spacing_argument(parser)
    parser.add_argument("--force", action="store_true", help="replace existing outputs")


def run(args: argparse.Namespace) -> None:
    from bapmos.files.atomic import check_file_writable, whole_file
    from bapmos.files.choosing import choose_organs, parse_margin
    from bapmos.files.endings import case_name
    from bapmos.files.export import check_output, write_segmentation
    from bapmos.files.labels import read_contoured
    from bapmos.files.volumes import measure, write_volumes
    from bapmos.geometry.margins import add_margin

    margins = [parse_margin(text) for text in args.margin]
    outputs = list(dict.fromkeys(args.out))
    for path in outputs:
        check_file_writable(path, args.force)
        if args.image and path.resolve() == args.image.resolve():
            raise BapmosError(f"{path} is the image. Give the output another name.")
    image, contours = read_contoured(args.contours, args.image, args.spacing)
    tables = [path for path in outputs if path.suffix.lower() == ".csv"]
    for path in outputs:
        if path not in tables:
            check_output(path, image, args.force)
    contours = choose_organs(contours, args.organ)
    for margin in margins:
        contours = add_margin(contours, *margin)
    with ExitStack() as stack:  # Either all outputs appear, or none.
        for path in outputs:
            temporary = stack.enter_context(whole_file(path, args.force))
            if path in tables:
                write_volumes(measure(contours, case_name(args.contours)), temporary)
            else:
                write_segmentation(contours, temporary, image)
    print(f"Wrote {', '.join(map(str, outputs))}.")
