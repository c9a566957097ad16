"""Volume nodes as the engine's images, and the other way round."""

import json
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from bapmos.errors import BapmosError
from bapmos.files.raster import to_grey
from bapmos.geometry.grid import Grid, Index
from bapmos.geometry.image import Image
from BAPMOSLib.Translation import tr as _

Node = Any
"""A node of the scene. Slicer's classes have no type information."""

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_UNKNOWN_AXES = "BAPMOS.UnknownSpacing"
_STACK = "BAPMOS.Stack"
_SOURCE = "BAPMOS.Source"


def ijkToRas(volume: Node) -> np.ndarray:
    """Where the voxels are before any transform."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def ijkToWorld(volume: Node) -> np.ndarray:
    """Where the voxels are seen."""
    matrix = vtk.vtkMatrix4x4()
    if transform := volume.GetParentTransformNode():
        if not transform.IsTransformToWorldLinear():
            raise BapmosError(
                _("This volume is under a warping transform. Harden or remove the transform.")
            )
        transform.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix) @ ijkToRas(volume)


def gridOf(volume: Node, ijk_to_ras: np.ndarray, size_ijk: Index) -> Grid:
    """The grid of `volume` when placed by `ijk_to_ras`.

    Slicer shows 1 mm where a file gives no spacing. So a step of 1 counts only beside another
    value, or once the engine's reader or the user has vouched for it.
    """
    matrix = _RAS_TO_LPS @ ijk_to_ras
    lengths = np.linalg.norm(matrix[:3, :3], axis=0)
    steps = lengths.round(9)  # A rotation must not change them.
    unknown = volume.GetAttribute(_UNKNOWN_AXES) or ("IJK" if (steps == 1).all() else "")
    i, j, k = (
        None if step == 1 and axis in unknown else step
        for axis, step in zip("IJK", steps.tolist(), strict=True)
    )
    return Grid(
        size_ijk,
        (i, j, k),
        tuple(matrix[:3, 3].tolist()),
        tuple((matrix[:3, :3] / lengths).ravel().tolist()),
        stack=k is None and bool(volume.GetAttribute(_STACK)),
    )


def imageOf(volume: Node) -> Image:
    """Grey, and where it is seen. A copy, since other modules change a volume's pixels in place."""
    data = volume.GetImageData()
    if not data or not data.GetPointData().GetScalars() or not data.GetNumberOfPoints():
        raise BapmosError(_("This volume has no pixels. Choose another."))
    values = vtk_to_numpy(data.GetPointData().GetScalars())
    # A scalar node can hold colour, so count the components.
    pixels = np.array(to_grey(values.reshape(*data.GetDimensions()[::-1], -1)))
    return Image(pixels, gridOf(volume, ijkToWorld(volume), data.GetDimensions()))


def pixelStamp(volume: Node) -> int:
    """A number that changes whenever the pixels may have."""
    return volume.GetImageData().GetMTime() if volume.GetImageData() else 0


def addVolume(image: Image, name: str) -> Node:
    """A node for `image` that remembers what is unknown about it, and what export needs."""
    volume = slicer.mrmlScene.AddNewNodeByClass(
        "vtkMRMLScalarVolumeNode", slicer.mrmlScene.GenerateUniqueName(name)
    )
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(_RAS_TO_LPS @ image.grid.ijk_to_lps))
    slicer.util.updateVolumeFromArray(volume, image.pixels)
    _noteUnknown(volume, image.grid.spacing_mm)
    if image.grid.stack:
        volume.SetAttribute(_STACK, "1")
    if image.source:
        note = {"digest": image.digest, "source": dict(image.source)}
        volume.SetAttribute(_SOURCE, json.dumps(note))
    volume.CreateDefaultDisplayNodes()
    return volume


def putAt(volume: Node, ijk_to_world: np.ndarray) -> None:
    """Give an untransformed `volume` a transform, if it needs one to be seen at `ijk_to_world`."""
    matrix = ijk_to_world @ np.linalg.inv(ijkToRas(volume))
    if not np.allclose(matrix, np.eye(4)):
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
        volume.SetAndObserveTransformNodeID(transform.GetID())


def setSpacing(volume: Node, spacing_mm: tuple[float | None, ...]) -> None:
    """Take the user's word for the spacing along I, J and K."""
    steps = zip(spacing_mm, volume.GetSpacing(), strict=True)
    volume.SetSpacing([given or old for given, old in steps])
    _noteUnknown(volume, spacing_mm)


def asStored(volume: Node, image: Image, digest: str) -> Image:
    """`image` without its transform, and with its DICOM source if the pixels are still those."""
    grid = gridOf(volume, ijkToRas(volume), image.grid.size_ijk)
    note = json.loads(volume.GetAttribute(_SOURCE) or "{}")
    return Image(image.pixels, grid, note["source"] if note.get("digest") == digest else None)


def _noteUnknown(volume: Node, spacing_mm: tuple[float | None, ...]) -> None:
    axes = "".join(axis for axis, step in zip("IJK", spacing_mm, strict=True) if step is None)
    volume.SetAttribute(_UNKNOWN_AXES, axes or "none")
