"""Contour an image, or a folder of images.

With a model and no prompts, it works alone. I, J and K are voxel indices of the file as stored,
bounds are inclusive, and K is 0 for a 2D image. Prompts repeat, and apply in their order.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bapmos.cli.reporting import Console
from bapmos.cli.sam_options import add_sam_arguments
from bapmos.cli.spacing_option import add_spacing_argument
from bapmos.errors import BapmosError, explain

if TYPE_CHECKING:
    from bapmos.segmenting.segmenter import Segmenter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("image", type=Path, metavar="IMAGE|FOLDER")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE|FOLDER",
        help=".seg.nrrd, a label map (.nii.gz, .nrrd, .png), RTSTRUCT (.dcm), or a folder",
    )
    add("--model", type=Path, help="a site model; without one, stock SAM needs prompts")
    for name, form, text in (
        ("box", "ORGAN:K[-K1]:I0,J0,I1,J1", "a box on one slice, or around the whole organ"),
        ("point", "ORGAN:K:I,J", "a voxel inside the organ"),
        ("negative", "ORGAN:K:I,J", "a voxel outside the organ"),
    ):
        add(f"--{name}", dest="prompts", action="append", type=partial(_prompt, name), default=[],
            metavar=form, help=text)  # fmt: skip
    add("--organ", action="append", metavar="ORGAN", help="contour only the organs named so")
    add("--prompted-slices-only", action="store_true", help="leave every other slice empty")
    add_spacing_argument(parser)
    add("--reference", type=Path, metavar="FILE", help="contours to measure the error against")
    add("--picture", type=Path, metavar="PNG", help="draw the contours, coloured by their error")
    add("--errors", type=Path, metavar="NPZ", help="save the error along each contour")
    add("--suggestions", type=Path, metavar="JSON", help="save each slice's suggested prompts")
    add("--next-clicks", type=Path, metavar="JSON", help="save where the agent would click next")
    add("--refine", action=argparse.BooleanOptionalAction,
        help="let the agent click on new contours; by default, if that helps")  # fmt: skip
    add("--force", action="store_true", help="replace files that exist")
    add_sam_arguments(parser)


def run(args: argparse.Namespace) -> None:
    """Check everything, then segment."""
    from bapmos.cli.segment_job import Job
    from bapmos.files.images import is_one_image, read_image

    if args.image.is_dir() and not is_one_image(args.image):
        _segment_folder(args)
        return
    image = read_image(args.image, args.spacing)
    job = Job.checked(args, image, _output_for(args.image, args.out))
    with Console() as console:
        console.done(job.run(_segmenter(args), console))


def _segment_folder(args: argparse.Namespace) -> None:
    from bapmos.cli.segment_job import Job, check_request
    from bapmos.files.images import find_images, read_image

    alone = ("prompts", "reference", "picture", "errors", "suggestions", "next_clicks")
    if any(getattr(args, name) for name in alone):
        raise BapmosError(
            "Prompts, --reference, --picture, --errors, --suggestions and --next-clicks belong to"
            " one image. Give one image, or leave them out."
        )
    if not _is_folder(args.out):
        raise BapmosError(f"{args.out} is one file, for many images. Give --out a folder.")
    check_request(args)
    paths = find_images(args.image)
    segmenter, failures = _segmenter(args), []
    with Console() as console:
        for number, (name, path) in enumerate(paths.items(), 1):
            try:
                image = read_image(path, args.spacing)
                job = Job.checked(args, image, args.out / f"{name}.seg.nrrd")
                console.note(f"{name} ({number} of {len(paths)})")
                console.done(job.run(segmenter, console, quiet=number > 1))
            except Exception as error:
                if (reason := explain(error)) is None:
                    raise
                failures.append(f"{name}: {reason}")
    if failures:
        raise BapmosError(f"{len(failures)} of {len(paths)} cases failed. {' '.join(failures)}")


def _output_for(image: Path, out: Path) -> Path:
    from bapmos.files.endings import case_name

    return out / f"{case_name(image.resolve())}.seg.nrrd" if _is_folder(out) else out


def _is_folder(out: Path) -> bool:
    return out.is_dir() or not (out.suffix or out.exists())


def _segmenter(args: argparse.Namespace) -> "Segmenter":
    from bapmos.segmenting.segmenter import Segmenter

    return Segmenter(args.model, args.backbone, args.device, automatic_clicks=args.refine)


def _prompt(option: str, text: str) -> Any:
    from bapmos.cli.prompt_text import parse_box, parse_point

    return parse_box(text) if option == "box" else parse_point(text, option == "point")
