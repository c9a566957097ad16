"""DICOM contours of either kind, on the image that they refer to."""

from collections.abc import Sequence
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.contents import FoundImage, contents
from bapmos.files.dicom.contours import contour_masks
from bapmos.files.dicom.source import References, Source
from bapmos.files.dicom.structures import read_structures
from bapmos.files.images import read_found
from bapmos.geometry.image import Image, Segmentation


def read_dicom_labels(path: Path, image: Image | None) -> Segmentation:
    """An RTSTRUCT or SEG file. A structure set without `image` needs its series beside it."""
    structures = read_structures(path)
    if image is None and structures.modality == "RTSTRUCT":
        nearby = contents(path.parent, arrays=False, depth=1).images
        beside = referred_images(structures.references, nearby)
        if len(beside) != 1:
            raise BapmosError(
                f"{path} is a structure set, which has no grid without its images. "
                "Give the series (--image), or put it in the same folder."
            )
        image = read_found(beside[0])
    if image is not None and (source := Source.of(image)):
        structures.references.check(path, source)
    if image is not None and structures.modality == "RTSTRUCT":
        return contour_masks(structures, image, path)
    from bapmos.files.dicom.seg import seg_masks

    return seg_masks(structures.organs, image, path)


def referred_images(references: References, images: Sequence[FoundImage]) -> list[FoundImage]:
    """Those of `images` that contours name: by series if they name one, else by space."""
    by_series = any(references.series_uids)
    wanted = references.series_uids if by_series else references.frame_of_reference_uids
    return [
        image
        for image in images
        if image.series is not None
        and (uid := image.series.series_uid if by_series else image.series.frame_of_reference_uid)
        and uid in wanted
    ]
