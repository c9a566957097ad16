"""Contours in any supported format, as one mask for each organ."""

from collections.abc import Sequence
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.endings import check_input
from bapmos.files.images import fingerprint
from bapmos.files.label_map import label_map_segmentation
from bapmos.files.nesting import fill_parents
from bapmos.files.placing import place
from bapmos.files.raster import NOTE_PREFIX
from bapmos.files.rasters import read_raster
from bapmos.files.segments import has_segments, segments_segmentation
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ

IMAGE_NOTE = f"{NOTE_PREFIX}image"


def read_segmentation(
    path: str | Path, image: Image | None = None, organs: Sequence[Organ] | None = None
) -> Segmentation:
    """The contours at `path`, on the grid of `image` if one is given.

    `organs` name the values of a label map whose header does not. Parents come out solid.
    """
    path = Path(path)
    check_input(path)
    raster = read_raster(path)
    if image is not None and IMAGE_NOTE in raster.header:
        if raster.header[IMAGE_NOTE] != fingerprint(image):
            raise BapmosError(
                f"{path} was made for an image with other pixels. Give that image; or, if this "
                "is the same scan, unbind the labels with 'bapmos export' and no --image."
            )
    if has_segments(raster.header):
        segmentation = segments_segmentation(raster, path)
    else:
        segmentation = label_map_segmentation(raster, path, organs)
    if image is not None:
        segmentation = place(segmentation, image.grid, f"The labels in {path}")
    return fill_parents(segmentation)
