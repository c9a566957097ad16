"""One image's worth of `bapmos segment`."""

import argparse
import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bapmos.cli.reporting import Console
from bapmos.errors import BapmosError
from bapmos.files.atomic import check_file_writable, whole_file
from bapmos.files.export import check_output, write_segmentation
from bapmos.files.labels import read_segmentation
from bapmos.geometry.image import Image, Segmentation
from bapmos.metrics.error_map import ErrorMap
from bapmos.model.card import ModelCard, read_card
from bapmos.organs import roster
from bapmos.prompts.drawn import NO_AGENT, NO_LOCATOR, Contour, Point, Prompt, check_prompts

if TYPE_CHECKING:
    from bapmos.segmenting.segmenter import Segmenter
    from bapmos.segmenting.session import Session


def check_request(args: argparse.Namespace) -> ModelCard | None:
    """Refuse organs and prompts that the model cannot serve, and return its card."""
    card = read_card(args.model) if args.model else None
    if card:
        roster(card.organs, [*(p.organ for p in args.prompts), *(args.organ or ())], others=False)
    if not (card and card.has_locator) and (args.suggestions or not args.prompts):
        raise BapmosError(NO_LOCATOR)
    if args.refine and not (card and card.agent):
        raise BapmosError(NO_AGENT)
    if args.prompted_slices_only and not args.prompts:
        raise BapmosError("--prompted-slices-only has no prompt. Give a --box or a --point.")
    return card


@dataclass(frozen=True, eq=False)
class Job:
    """An image whose prompts and outputs have been checked, before SAM is loaded."""

    args: argparse.Namespace
    image: Image
    out: Path
    reference: Segmentation | None

    @classmethod
    def checked(cls, args: argparse.Namespace, image: Image, out: Path) -> "Job":
        """The job, or the first thing that is wrong with it."""
        card = check_request(args)
        check_prompts(args.prompts, image.grid.size_ijk)
        asked = out, args.picture, args.errors, args.suggestions, args.next_clicks
        outputs = [path for path in asked if path]
        paths = [path.resolve() for path in (*outputs, args.image, args.reference) if path]
        if len(set(paths)) < len(paths):
            raise BapmosError("An output has the name of an input or another output. Rename it.")
        check_output(out, image, args.force)
        for path in outputs:
            check_file_writable(path, args.force)
        if args.picture:
            from bapmos.pictures.contours import check_picture

            check_picture(args.picture, args.force)
        organs = card.organs if card else None
        reference = read_segmentation(args.reference, image, organs) if args.reference else None
        if reference:
            located = [organ.name for organ in card.organs] if card and card.has_locator else []
            names = args.organ or [*located, *(prompt.organ for prompt in args.prompts)]
            if not {n.casefold() for n in names} & {o.name.casefold() for o in reference.organs}:
                raise BapmosError(
                    f"{args.reference} has none of {', '.join(dict.fromkeys(names))}. Use its own"
                    f" names: {', '.join(organ.name for organ in reference.organs)}."
                )
        return cls(args, image, out, reference)

    def run(self, segmenter: "Segmenter", console: Console, quiet: bool = False) -> str:
        """Segment, write every output or none, and say what was found."""
        args, session = self.args, segmenter.open(self.image)
        if not quiet:
            console.note(f"Segmenting on the {segmenter.device.description}.")
        if warning := session.unfamiliar:
            console.note(warning)
        if args.prompted_slices_only:
            wanted = {name.casefold() for name in args.organ or ()}
            prompts = [p for p in args.prompts if not wanted or p.organ.casefold() in wanted]
            found = session.gather(session.segment_slices(prompts))
        else:
            found = session.segment_volume(args.prompts, args.organ, console)
        errors = (
            self._errors(session, found) if args.picture or args.errors or args.reference else []
        )
        with ExitStack() as stack:

            def staged(path: Path) -> Path:
                return stack.enter_context(whole_file(path, args.force))

            if args.picture:
                from bapmos.pictures.contours import save_picture

                save_picture(staged(args.picture), self.image, found, errors, self.reference)
            if args.errors:
                _save_errors(staged(args.errors), errors)
            if args.suggestions:
                _save_suggestions(staged(args.suggestions), session, args.organ)
            if args.next_clicks:
                _save_next_clicks(staged(args.next_clicks), session, found, args.prompts)
            write_segmentation(found, self.out, self.image, args.force)
        lines = [_found(found, organ.name) for organ in found.organs]
        return "\n".join([*lines, *map(_worst, filter(_has_places, errors)), f"Saved {self.out}"])

    def _errors(self, session: "Session", found: Segmentation) -> list[ErrorMap]:
        from bapmos.metrics.boundary_error import measure_error

        if self.reference is None:
            return [session.predict_error(n, m, self.args.prompts) for n, m in found.masks.items()]
        known = {organ.name.casefold() for organ in self.reference.organs}
        shared = {name: mask for name, mask in found.masks.items() if name.casefold() in known}
        return [measure_error(name, mask, self.reference) for name, mask in shared.items()]


def _found(found: Segmentation, name: str) -> str:
    count, grid = np.count_nonzero(found.masks[name]), found.grid
    if not count:
        return f"{name}: not found"
    if grid.is_volume and grid.unit == "mm":
        return f"{name}: {count * np.prod(grid.sampling_kji) / 1000:.1f} cc"
    return f"{name}: {count} pixels"


def _has_places(error: ErrorMap) -> bool:
    return bool(error.places)


def _worst(error: ErrorMap) -> str:
    place = error.places[0]
    where = f"{error.organ}: look first at I,J,K = {','.join(map(str, place.ijk))}"
    if error.unit == "rank":
        return f"{where} (a ranking only: this model's error is not calibrated)"
    return f"{where} ({error.kind} error {place.error:.1f} {error.unit})"


def _save_errors(path: Path, errors: list[ErrorMap]) -> None:
    arrays: dict[str, Any] = {}
    for error in errors:
        fields = {name: getattr(error, name) for name in ("kind", "unit", "points_ijk", "values")}
        fields["places_ijk"] = np.reshape([place.ijk for place in error.places], (-1, 3))
        if error.bounds is not None:
            fields["bounds"] = error.bounds
        arrays |= {f"{error.organ}.{name}": value for name, value in fields.items()}
    with path.open("wb") as stream:
        np.savez_compressed(stream, **arrays)


def _save_suggestions(path: Path, session: "Session", organs: list[str] | None) -> None:
    listed = [
        {
            "organ": suggestion.contour.organ,
            "slice": index,
            "arm": suggestion.preference.arm.label,
            "scores": suggestion.preference.scores,
            "prompts": [asdict(prompt) for prompt in suggestion.prompts],
        }
        for index in range(session.encoded[1])
        for suggestion in session.suggest(index, organs)
    ]
    path.write_text(json.dumps(listed, indent=1), "utf-8")


def _save_next_clicks(
    path: Path, session: "Session", found: Segmentation, prompts: list[Prompt]
) -> None:
    axis, listed = session.axial_axis_ijk, []
    points = [prompt for prompt in prompts if isinstance(prompt, Point)]
    for name, masks in found.masks.items():
        own = [point for point in points if point.organ.casefold() == name.casefold()]
        for index, mask in enumerate(np.moveaxis(masks, 2 - axis, 0)):
            given = [Contour(name, axis, index, mask)]
            advice = session.next_click(name, index, given, own)
            if advice:
                listed.append(asdict(advice.point) | {"worthwhile": advice.worthwhile})
    path.write_text(json.dumps(listed, indent=1), "utf-8")
