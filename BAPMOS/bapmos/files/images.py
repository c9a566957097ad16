"""Images in any supported format, as grey pixels on the file's own grid."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.contents import FoundImage, contents, image_names
from bapmos.files.declarations import distinct
from bapmos.files.endings import (
    IMAGE_FOLDERS,
    SEGMENTS,
    WRITTEN_RASTERS,
    case_name,
    check_input,
    ending,
    is_raster,
    visible,
)
from bapmos.files.raster import Raster, to_grey
from bapmos.files.rasters import read_raster, write_raster
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image
from bapmos.geometry.orientation import canonical_image


def read_image(path: str | Path, spacing_mm: Sequence[float | None] | None = None) -> Image:
    """The image in a file, or in a folder of DICOM files. `spacing_mm` overrides the header.

    A DICOM slice with a position stands for its whole series.
    """
    path = Path(path)
    check_input(path)
    if ending(path) == SEGMENTS:
        raise BapmosError(f"{path} holds contours. Give the image that they were drawn on.")
    image = image_of(read_raster(path), path) if is_raster(path) else _read_dicom(path)
    if spacing_mm is None:
        return image
    return replace(image, grid=with_spacing(image.grid, spacing_mm))


def image_of(raster: Raster, path: Path) -> Image:
    """`raster`, read from `path`, as a grey image."""
    values, grid = raster.values, raster.grid
    if raster.palette is not None:
        values = raster.palette[values[..., 0]]
    elif values.shape[3] > 1 and not raster.colour:
        if grid.size_ijk[2] > 1:
            raise BapmosError(
                f"{path} holds {values.shape[3]} volumes or channels. Save the one to use alone."
            )
        values = values.swapaxes(0, 3)
        grid = replace(
            grid,
            size_ijk=(*grid.size_ijk[:2], len(values)),
            spacing_mm=(*grid.spacing_mm[:2], None),
            stack=True,
        )
    pixels = to_grey(values)
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
        # Resampling tools mark what lies outside the scan as not a number.
        pixels[~finite] = pixels[finite].min() if finite.any() else 0
    return Image(pixels, grid)


def with_spacing(grid: Grid, spacing_mm: Sequence[float | None]) -> Grid:
    """`grid` with the user's spacing along I, J and perhaps K, which makes a stack a volume."""
    if len(spacing_mm) not in (2, 3) or not all(s is None or 0 < s < math.inf for s in spacing_mm):
        raise BapmosError("A spacing is two or three positive millimetres, such as 0.2,0.2,5.")
    given = (*spacing_mm, None)
    i, j, k = (given[axis] or grid.spacing_mm[axis] for axis in range(3))
    return replace(grid, spacing_mm=(i, j, k), stack=grid.stack and k is None)


def write_image(image: Image, path: str | Path, overwrite: bool = False) -> None:
    """Write the pixels and grid of `image`, and nothing that identifies its patient."""
    path = Path(path)
    if ending(path) not in WRITTEN_RASTERS:
        raise BapmosError(f"Cannot write an image as {path}. Use {', '.join(WRITTEN_RASTERS)}.")
    write_raster(Raster(image.pixels[..., None], image.grid), path, overwrite)


def fingerprint(image: Image) -> str:
    """A digest that stays the same in any format, numeric type and order of axes."""
    pixels = canonical_image(image).pixels
    digest = hashlib.sha256(str(pixels.shape).encode())
    for frame in pixels:
        digest.update(np.ascontiguousarray(frame, "<f4").data)
    return digest.hexdigest()[:32]


def find_images(folder: str | Path) -> dict[str, Path]:
    """The images at any depth under `folder`, by case name.

    Label files are left out. A file that cannot be read is listed, so that reading it says why.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise BapmosError(f"{folder} is not a folder. Check the path.")
    if nnunet := [folder / name for name in IMAGE_FOLDERS if (folder / name).is_dir()]:
        paths = [path for images in nnunet for path in visible(images) if is_raster(path)]
        names = [case_name(path) for path in paths]
    else:
        found = contents(folder)
        images = found.images + [FoundImage(path.parent, path) for path in found.failures]
        paths, names = [image.path for image in images], image_names(folder, images)
    if not paths:
        raise BapmosError(
            f"{folder} holds no images. Give a folder of DICOM, NRRD, NIfTI, MetaImage or PNG."
        )
    return dict(sorted(zip(distinct(names), paths, strict=True)))


def is_one_image(path: str | Path) -> bool:
    """Whether `path` is a file, or a folder whose only image is a DICOM series directly in it."""
    path = Path(path)
    if not path.is_dir():
        return True
    return len(contents(path, arrays=False, depth=0).images) == 1 == len(contents(path).images)


def read_found(found: FoundImage) -> Image:
    """An image that `contents` listed, without sorting its folder again."""
    if found.series is None:
        return read_image(found.path)
    from bapmos.files.dicom.series import read_series

    return read_series(found.series)


def _read_dicom(path: Path) -> Image:
    if path.is_file():
        from bapmos.files.dicom.catalogue import series_of

        return read_found(FoundImage(path.parent, path, series_of(path)))
    found = contents(path, arrays=False)
    images = found.images
    # Even one unreadable file may be the first or last slice, and leave no gap to notice.
    for message in found.failures.values():
        raise BapmosError(message)
    if not images:
        raise BapmosError(f"{path} holds no DICOM images. Give the image's own file or folder.")
    if len(images) > 1:
        raise BapmosError(
            f"{path} holds {len(images)} DICOM images. "
            f"Give a file of the one to use, such as {images[0].path}."
        )
    return read_found(images[0])
