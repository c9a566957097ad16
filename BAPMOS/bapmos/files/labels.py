"""Contours in any supported format, as one mask for each organ."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.contents import Contents, contents, without_prefix
from bapmos.files.declarations import distinct, noted_organs
from bapmos.files.endings import case_name, check_input, is_raster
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
        return fill_parents(_read_file(path, image, organs))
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
    image = read_image(image_path, spacing_mm) if image_path else None
    segmentation = read_segmentation(path, image, organs)
    if image is None and spacing_mm is not None:
        segmentation = replace(segmentation, grid=with_spacing(segmentation.grid, spacing_mm))
    return image, segmentation


def find_labels(path: Path) -> dict[str, Path]:
    """A label file, or those at any depth under a folder, by their path without its ending."""
    check_input(path)
    if not path.is_dir():
        return {case_name(path): path}
    files = _labels_in(path).labels
    names = ["_".join([*file.parent.relative_to(path).parts, case_name(file)]) for file in files]
    return dict(zip(distinct(names), files, strict=True))


def read_label_files(
    paths: Sequence[Path], image: Image | None, organs: Sequence[Organ] | None, image_name: str
) -> Segmentation:
    """The contours of one image, called `image_name`, from files that each hold some of them."""
    parts = []
    for path in paths:
        check_input(path)
        own_name = organ_in(without_prefix(path, image_name))
        # A lone mask is often named after its case, which is no organ.
        lone = len(paths) == 1 and not term_for(own_name)
        parts.append(_read_file(path, image, organs, "" if lone else own_name))
    if len(parts) == 1:
        return fill_parents(parts[0])

    masks, colors, files = {}, {}, {}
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


def _read_file(
    path: Path, image: Image | None, organs: Sequence[Organ] | None, mask_name: str = ""
) -> Segmentation:
    """`mask_name` names a single mask that has no name in its header."""
    if not is_raster(path):
        from bapmos.files.dicom.labels import read_dicom_labels

        return read_dicom_labels(path, image)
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
        drawn = [mask for mask in segmentation.masks.values() if mask.any()]
        if mask_name and len(drawn) == 1 and not noted_organs(raster.header, path):
            segmentation = Segmentation(declare([mask_name]), {mask_name: drawn[0]}, raster.grid)
    if image is None:
        return segmentation
    return place(segmentation, image.grid, f"The labels in {path}")
