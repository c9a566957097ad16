"""NRRD, NIfTI and MetaImage, and the PLUS sequences stored in them, through SimpleITK."""

import math
import os
import re
import shutil
import tempfile
import threading
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import SimpleITK as sitk

from bapmos.errors import BapmosError
from bapmos.files import metaimage, nifti
from bapmos.files.endings import damaged, ending
from bapmos.files.limits import check_size
from bapmos.files.raster import NOTE_PREFIX, Raster
from bapmos.geometry.grid import Grid

_KNOWN_AXES = f"{NOTE_PREFIX}known_spacing"
_FRAMES = f"{NOTE_PREFIX}frames"
_UNITS_MM = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}
_STDERR_LOCK = threading.RLock()


def read_itk(path: Path) -> Raster:
    """The array at `path`. A fourth axis becomes channels, or the frames of a 2D sequence."""
    kind, image_io = _format(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    path.open("rb").close()  # ITK would report a lack of permission as damage.
    try:
        with _plainly_named(path) as name, silenced() as printed:
            reader.SetFileName(name)
            reader.ReadImageInformation()
            size = (*reader.GetSize(), 1)[: max(3, reader.GetDimension())]
            if len(size) not in (3, 4):
                raise BapmosError(f"{path} has {reader.GetDimension()} axes. Save it as 2D or 3D.")
            sample = sitk.Image([1, 1], reader.GetPixelID())
            channels = reader.GetNumberOfComponents() * math.prod(size[3:])
            check_size(
                path, (size[0], size[1], size[2]), channels * sample.GetSizeOfPixelComponent()
            )
            # SimpleITK cannot be asked for a key in a legacy encoding, and none such is needed.
            keys = filter(str.isascii, reader.GetMetaDataKeys())
            header = {key: reader.GetMetaData(key) for key in keys}
            if kind == "NIfTI":
                header |= nifti.read_notes(path, header)
            elif kind == "MetaImage":
                metaimage.check_data_files(path, reader.GetSize())
            values = sitk.GetArrayFromImage(reader.Execute())
            printed.seek(0)
            if b"Uncompress failed" in printed.read():  # MetaIO goes on with what it has.
                raise zlib.error
    except (RuntimeError, EOFError, OSError, ValueError, zlib.error) as error:
        raise _unreadable(path, kind, error) from error
    if values.dtype.kind == "c":
        raise BapmosError(f"{path} holds complex numbers. Save their magnitude instead.")

    values = np.moveaxis(values.reshape(-1, *size[2::-1], reader.GetNumberOfComponents()), 0, 3)
    fields = _nrrd_fields(path) if kind == "NRRD" else {}
    # ITK reads a list of frames or layers as it reads the components of a colour.
    kinds = [name for name in fields.get("kinds", []) if name not in ("domain", "space")]
    listed = len(size) == 4 or kinds == ["list"]
    sequence = _FRAMES in header or any(key.startswith("Seq_Frame") for key in header)
    if listed and size[2] == 1 and sequence:
        values, listed = values.swapaxes(0, 3 if len(size) == 4 else 4), False
    values = values.reshape(*values.shape[:3], -1)
    unit_mm = _UNITS_MM.get(next(iter(fields.get("space units", [])), ""))
    if kind == "NIfTI" and nifti.spacings_disagree(header):
        unit_mm = None
    grid = _grid(reader, values.shape[2::-1], header, sequence, unit_mm)
    return Raster(values, grid, header, colour=not listed and values.shape[3] <= 4)


def write_itk(raster: Raster, path: Path, allow_2d: bool = True) -> None:
    """Write `raster` into a scratch folder, noting which of its spacings are real."""
    grid = raster.grid
    image = to_itk(raster.values, grid)
    planar = grid.size_ijk[2] == 1 and grid.spacing_mm[2] is None
    if allow_2d and planar and np.array_equal(grid.ijk_to_lps[2], (0, 0, 1, 0)):
        image = image[:, :, 0]
    known = "".join(axis for axis, step in zip("IJK", grid.spacing_mm, strict=True) if step)
    notes = {_KNOWN_AXES: known or "none", **raster.header}
    if grid.stack:
        notes[_FRAMES] = "unrelated"
    kind, image_io = _format(path)
    # ITK insists on its own spelling of the ending.
    plain = path.with_name(f"{uuid.uuid4().hex}{'.nii' if kind == 'NIfTI' else ending(path)}")
    name = itk_name(plain)
    for key, text in notes.items():
        image.SetMetaData(key, text)
    try:
        with silenced():
            sitk.WriteImage(image, name, kind != "NIfTI", 2, imageIO=image_io)
        if kind == "NIfTI":
            nifti.write_notes(plain, notes, path)
        else:
            plain.replace(path)
        read_itk(path)  # ITK does not report every failed write.
    except (RuntimeError, BapmosError) as error:
        raise BapmosError(
            f"{path.name} could not be written whole. Free some disk space and try again."
        ) from error


def itk_name(path: Path) -> str:
    """`path` for SimpleITK, which aborts the process on a name that is not Unicode."""
    name = str(path).encode(errors="replace").decode()
    if name != str(path):
        raise BapmosError(f"The path {name} is in an outdated encoding. Rename its file or folder.")
    return name


def to_itk(values: np.ndarray, grid: Grid) -> sitk.Image:
    """An ITK image of `values` [K, J, I, channel], with unit steps along unknown axes."""
    several = values.shape[3] > 1
    image = sitk.GetImageFromArray(values if several else values[..., 0], isVector=several)
    image.SetSpacing([step or 1.0 for step in grid.spacing_mm])
    image.SetOrigin(grid.origin_lps)
    image.SetDirection(grid.direction_lps)
    return image


def _grid(
    reader: sitk.ImageFileReader,
    size_ijk: Sequence[int],
    header: Mapping[str, str],
    stack: bool,
    unit_mm: float | None,
) -> Grid:
    count = reader.GetDimension()
    axes = min(3, count)
    direction, origin = np.eye(3), np.zeros(3)
    direction[:axes, :axes] = np.reshape(reader.GetDirection(), (count, count))[:axes, :axes]
    origin[:axes] = np.multiply(reader.GetOrigin()[:axes], unit_mm or 1)
    # Undo rounding noise, such as NIfTI's single precision, which turns 0.8 into 0.800000012.
    digits = 7 if "nifti_type" in header else 14
    steps = [float(f"{step:.{digits}g}") for step in reader.GetSpacing()[: 2 if stack else axes]]
    # Writers put 1 where they know nothing, so it counts only beside a real value or our note.
    known = header.get(_KNOWN_AXES, "IJK" if set(steps) != {1.0} else "")
    spacing: list[float | None] = [None, None, None]
    for axis, step in enumerate(steps):
        if unit_mm and 0 < step < math.inf and (step != 1 or "IJK"[axis] in known):
            spacing[axis] = step * unit_mm
    return Grid(
        (size_ijk[0], size_ijk[1], size_ijk[2]),
        (spacing[0], spacing[1], spacing[2]),
        tuple((origin + 0.0).tolist()),
        tuple((direction.ravel() + 0.0).tolist()),
        stack=stack and size_ijk[2] > 1,
    )


def _format(path: Path) -> tuple[str, str]:
    if ending(path).startswith(".nii"):
        return "NIfTI", "NiftiImageIO"
    if ending(path).startswith(".mh"):
        return "MetaImage", "MetaImageIO"
    return "NRRD", "NrrdImageIO"


def _nrrd_fields(path: Path) -> dict[str, list[str]]:
    """The words of the header fields that ITK does not pass on."""
    with path.open("rb") as stream:
        start = stream.read(4096).decode("latin-1")
    fields = re.findall(r"^(kinds|space units): (.*)", start, re.MULTILINE)
    return {name: text.replace('"', " ").split() for name, text in fields}


def _unreadable(path: Path, kind: str, error: Exception) -> BapmosError:
    if "orthonormal" in str(error):
        return BapmosError(f"{path} has a sheared grid. Resample it onto perpendicular axes.")
    if "dependent axis" in str(error):
        return BapmosError(
            f"{path} is a sequence of colour frames, which SimpleITK {sitk.__version__} cannot "
            "read from NRRD. Save it in grey or as .igs.mha, or update SimpleITK."
        )
    if ending(path) in (".mhd", ".nhdr"):
        return BapmosError(
            f"{path} is damaged, or the data file that it names is missing or truncated. "
            "Copy both files again."
        )
    return damaged(path, kind)


@contextmanager
def _plainly_named(path: Path) -> Iterator[str]:
    """The file's name, or that of a private copy where ITK would go astray.

    It takes the pixels of `a.nii.gz` from an `a.nii` beside it, and does not know NIfTI's ending
    in every letter case.
    """
    name, end = itk_name(path), ending(path)
    namesake = end == ".nii.gz" and path.with_suffix("").exists()
    misspelt = end.startswith(".nii") and not name.endswith(end)
    if namesake or misspelt:
        with tempfile.TemporaryDirectory() as folder:
            yield str(shutil.copyfile(path, Path(folder, f"copy{end}")))
    else:
        yield name


@contextmanager
def silenced() -> Iterator[IO[bytes]]:
    """Yield a file that takes what ITK's C and C++ readers would print to standard error."""
    with _STDERR_LOCK, tempfile.TemporaryFile(buffering=0) as printed:
        saved = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            yield printed
        finally:
            os.dup2(saved, 2)
            os.close(saved)
