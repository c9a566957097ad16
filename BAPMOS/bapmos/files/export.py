"""Writing contours in the format that a file's ending names."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.atomic import check_file_writable
from bapmos.files.declarations import organ_notes
from bapmos.files.endings import DICOM, SEGMENTS, WRITTEN_RASTERS, ending
from bapmos.files.images import fingerprint
from bapmos.files.labels import IMAGE_NOTE
from bapmos.files.nesting import flatten
from bapmos.files.placing import place
from bapmos.files.raster import Raster
from bapmos.files.rasters import check_fits, write_raster
from bapmos.files.segments import segments_raster
from bapmos.geometry.image import Image, Segmentation


def check_output(path: str | Path, image: Image | None, overwrite: bool = False) -> None:
    """Refuse, before any work, an output that could not take contours of `image`."""
    path = Path(path)
    if ending(path) not in (SEGMENTS, DICOM, *WRITTEN_RASTERS):
        raise BapmosError(
            f"Cannot write contours as {path}. End the name in {SEGMENTS}, in .dcm for a DICOM "
            f"structure set, or in {', '.join(WRITTEN_RASTERS)} for a label map."
        )
    check_file_writable(path, overwrite)
    if ending(path) == DICOM:
        from bapmos.files.dicom.structure_set import check_replaceable, referable_source

        referable_source(image)
        check_replaceable(path)
    elif image is not None:
        check_fits(path, image.grid)


def write_segmentation(
    segmentation: Segmentation, path: str | Path, image: Image | None, overwrite: bool = False
) -> None:
    """Write `segmentation` on the grid of `image`, and bound to it, if there is one."""
    path = Path(path)
    check_output(path, image, overwrite)
    organs = tuple(organ for organ in segmentation.organs if organ.name in segmentation.masks)
    masks = {organ.name: np.asarray(segmentation.masks[organ.name], bool) for organ in organs}
    segmentation = Segmentation(organs, masks, segmentation.grid)
    if image is not None:
        segmentation = place(segmentation, image.grid)
        if ending(path) == DICOM:
            from bapmos.files.dicom.structure_set import write_structure_set

            write_structure_set(segmentation, path, image, overwrite)
            return
    if ending(path) == SEGMENTS:
        raster = segments_raster(segmentation)
    else:
        raster = Raster(flatten(segmentation)[..., None], segmentation.grid, organ_notes(organs))
    if image is not None:
        raster = replace(raster, header={**raster.header, IMAGE_NOTE: fingerprint(image)})
    write_raster(raster, path, overwrite)
