"""Contours in any supported format, as one mask for each organ."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.contents import Contents, contents
from bapmos.files.declarations import distinct, noted_organs, unnamed
from bapmos.files.endings import LABEL_FOLDERS, case_name, check_input, is_raster
from bapmos.files.images import fingerprint, read_image, with_spacing
from bapmos.files.label_map import label_map_segmentation
from bapmos.files.nesting import fill_parents
from bapmos.files.placing import place
from bapmos.files.raster import NOTE_PREFIX
from bapmos.files.rasters import read_raster
from bapmos.files.segments import has_segments, segments_segmentation
from bapmos.files.terminology import organ_in, term_for
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ, declare

IMAGE_NOTE = f"{NOTE_PREFIX}image"


def read_segmentation(
    path: str | Path, image: Image | None = None, organs: Sequence[Organ] | None = None
) -> Segmentation:
    """The contours in a file, or in a folder with a file for each organ.

    They lie on the grid of `image`, if one is given. `organs` name the values of a label map
    whose header does not. An organ that encloses one declared inside it comes out solid.
    """
    path = Path(path)
    check_input(path)
    if not path.is_dir():
        return fill_parents(_read_file(path, image, organs)[0])
    found = _labels_in(path)
    image_name = case_name(found.images[0].path) if len(found.images) == 1 else ""
    return read_label_files(found.labels, image, organs, image_name)


def read_contoured(
    path: Path,
    image_path: Path | None = None,
    spacing_mm: Sequence[float | None] | None = None,
    organs: Sequence[Organ] | None = None,
) -> tuple[Image | None, Segmentation]:
    """Contours and their image, if there is one, with the user's spacing for both."""
    image = read_image(image_path) if image_path else None
    # Labels share their image's header, right or wrong, so it is corrected after they are placed.
    if image is not None and spacing_mm is not None and image.grid.unit != "mm":
        image = replace(image, grid=with_spacing(image.grid, spacing_mm))
    segmentation = read_segmentation(path, image, organs)
    if spacing_mm is None:
        return image, segmentation
    grid = with_spacing(segmentation.grid, spacing_mm)
    return image and replace(image, grid=grid), replace(segmentation, grid=grid)


def find_labels(path: Path) -> dict[str, Path]:
    """A label file, or those at any depth under a folder, by their path without its ending."""
    check_input(path)
    if not path.is_dir():
        return {case_name(path): path}
    files = _labels_in(path).labels
    places = ((*file.parent.relative_to(path).parts, case_name(file)) for file in files)
    names = ["_".join(part for part in parts if part not in LABEL_FOLDERS) for parts in places]
    return dict(zip(distinct(names), files, strict=True))


def read_label_files(
    paths: Sequence[Path], image: Image | None, organs: Sequence[Organ] | None, image_name: str
) -> Segmentation:
    """The contours of one image, called `image_name`, from files that each hold some of them."""
    parts = []
    for path in paths:
        check_input(path)
        part, named = _read_file(path, image, organs)
        parts.append(part if named else _named_by_file(part, path, image_name, len(paths) == 1))
    if len(parts) == 1:
        return fill_parents(parts[0])

    masks, colors = {}, {}
    files: dict[str, Path] = {}
    for path, part in zip(paths, parts, strict=True):
        part = place(part, parts[0].grid, f"The labels in {path}")
        for organ in part.organs:
            if not part.masks[organ.name].any():
                continue
            if (earlier := files.setdefault(organ.name.casefold(), path)) != path:
                raise BapmosError(
                    f"{earlier} and {path.name} both hold {organ.name} for one image. "
                    "Keep one of them, and move the other out of the folder."
                )
            masks[organ.name] = part.masks[organ.name]
            if len(part.organs) > 1:
                colors[organ.name] = organ.color
    merged = tuple(replace(o, color=colors.get(o.name, o.color)) for o in declare(list(masks)))
    return fill_parents(Segmentation(merged, masks, parts[0].grid))


def _labels_in(path: Path) -> Contents:
    found = contents(path)
    for message in found.failures.values():
        raise BapmosError(message)
    if not found.labels:
        raise BapmosError(f"{path} holds no contours. Give a label file, or a folder of masks.")
    return found


def _named_by_file(part: Segmentation, path: Path, image_name: str, lone: bool) -> Segmentation:
    """A single mask under the name that its file adds to the image's, or that its folder has."""
    drawn = [organ for organ in part.organs if part.masks[organ.name].any()]
    own = re.sub(rf"(?i)^{re.escape(image_name)}([\W_]+|$)", "", case_name(path))
    name = organ_in(own) or organ_in(path.parent.name)
    if len(drawn) != 1 or not name:
        return part
    # An only mask may be named after its case or its author instead.
    nameless = drawn[0].name in (unnamed(1), unnamed(255))
    plausible = nameless and organ_in(own) and not re.search(r"\d", name)
    standard = term_for(name) and (nameless or organ_in(own))
    if lone and not (plausible or standard):
        return part
    return Segmentation(declare([name]), {name: part.masks[drawn[0].name]}, part.grid)


def _read_file(
    path: Path, image: Image | None, organs: Sequence[Organ] | None
) -> tuple[Segmentation, bool]:
    """The contours in one file, and whether the file itself names them."""
    if not is_raster(path):
        from bapmos.files.dicom.labels import read_dicom_labels

        return read_dicom_labels(path, image), True
    raster = read_raster(path)
    bound_to = raster.header.get(IMAGE_NOTE)
    if image is not None and bound_to and bound_to != fingerprint(image):
        raise BapmosError(
            f"{path} was made for an image with other pixels. Give that image; or, if this "
            "is the same scan, free the labels with 'bapmos export' and no --image."
        )
    if has_segments(raster.header):
        segmentation = segments_segmentation(raster, path)
    else:
        segmentation = label_map_segmentation(raster, path, organs)
    if image is not None:
        segmentation = place(segmentation, image.grid, f"The labels in {path}", bool(bound_to))
    return segmentation, has_segments(raster.header) or bool(noted_organs(raster.header, path))
