"""Every format that holds one plain array, behind one reader and one writer."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file
from bapmos.files.endings import SEGMENTS, ending
from bapmos.files.itk import read_itk, write_itk
from bapmos.files.png import read_png, write_png
from bapmos.files.raster import Raster
from bapmos.geometry.grid import Grid


def read_raster(path: Path) -> Raster:
    """The array in a NRRD, NIfTI, MetaImage or PNG file."""
    return read_png(path) if ending(path) == ".png" else read_itk(path)


def fits_png(grid: Grid, dtype: DTypeLike = np.uint8) -> bool:
    """Whether a PNG can hold such an array exactly."""
    return grid.size_ijk[2] == 1 and np.dtype(dtype) in (np.uint8, np.uint16)


def check_fits(path: Path, grid: Grid, dtype: DTypeLike = np.uint8) -> None:
    """Refuse an array that the format of `path` cannot hold."""
    if ending(path) == ".png" and not fits_png(grid, dtype):
        raise BapmosError(
            f"{path} cannot hold this: a PNG is one slice of 8 or 16 bits. Use .nrrd or .nii.gz."
        )


def write_raster(raster: Raster, path: Path, overwrite: bool) -> None:
    """Write `raster` whole, in the format that the ending of `path` names."""
    check_fits(path, raster.grid, raster.values.dtype)
    with whole_file(path, overwrite) as temporary:
        if ending(path) == ".png":
            write_png(raster, temporary)
        else:
            write_itk(raster, temporary, allow_2d=ending(path) != SEGMENTS)
