"""Coloured strokes in a view's pixels, gathered into one mesh."""

import zlib

import numpy as np
import vtk
from numpy.typing import ArrayLike
from vtk.util.numpy_support import numpy_to_vtk

_SHADOW = (0, 0, 0)
_DASH_PIXELS = 6


def cells(corners: np.ndarray) -> vtk.vtkCellArray:
    """Polygons, from each one's point numbers [M, corners]."""
    array = vtk.vtkCellArray()
    array.SetData(corners.shape[1], numpy_to_vtk(corners.ravel().astype(np.int64), 1))
    return array


class Strokes:
    """Later strokes lie on top. Positions are [N, 2]; a colour is RGB bytes, for all or each."""

    def __init__(self) -> None:
        self._quads = [np.zeros((0, 4, 2))]
        self._colors = [np.zeros((0, 4), np.uint8)]

    def quads(self, corners: np.ndarray, color: ArrayLike, alpha: int = 255) -> None:
        """Filled shapes [N, 4, 2]."""
        colors = np.full((len(corners), 4), alpha, np.uint8)
        colors[:, :3] = color
        self._quads.append(corners)
        self._colors.append(colors)

    def lines(self, starts: np.ndarray, ends: np.ndarray, width: float, color: ArrayLike) -> None:
        """With square caps and a dark rim, which shows on bright and dark echoes alike."""
        along = ends - starts
        length = np.linalg.norm(along, axis=1, keepdims=True)
        along = np.where(length > 0, along / np.maximum(length, 1e-9), [1, 0])
        for half, paint, alpha in ((width / 2 + 1, _SHADOW, 160), (width / 2, color, 255)):
            cap, side = along * half, along[:, ::-1] * [-half, half]
            first, last = starts - cap, ends + cap
            corners = np.stack([first - side, last - side, last + side, first + side], axis=1)
            self.quads(corners, paint, alpha)

    def dots(self, centres: np.ndarray, width: float, color: ArrayLike) -> None:
        self.lines(centres, centres, width, color)

    def loop(self, corners: np.ndarray, width: float, color: ArrayLike, dashed: bool) -> None:
        starts, ends = corners, np.roll(corners, -1, axis=0)
        if dashed:
            counts = np.clip(np.linalg.norm(ends - starts, axis=1) // _DASH_PIXELS // 2, 1, 200)
            sides = zip(starts, ends, counts.astype(int), strict=True)
            stops = np.concatenate([np.linspace(a, b, 2 * n + 2) for a, b, n in sides])
            starts, ends = stops[::2], stops[1::2]
        self.lines(starts, ends, width, color)

    def checksum(self) -> int:
        """Tells whether a view must be rendered again."""
        return zlib.crc32(np.concatenate(self._quads).tobytes() + np.concatenate(self._colors).data)

    def mesh(self) -> vtk.vtkPolyData:
        corners = np.concatenate(self._quads).reshape(-1, 2)
        points = vtk.vtkPoints()
        # A pixel's centre is half a unit past its number.
        points.SetData(numpy_to_vtk(np.pad(corners + 0.5, [(0, 0), (0, 1)]), 1))
        mesh = vtk.vtkPolyData()
        mesh.SetPoints(points)
        mesh.SetPolys(cells(np.arange(len(corners)).reshape(-1, 4)))
        colors = np.repeat(np.concatenate(self._colors), 4, axis=0)
        mesh.GetPointData().SetScalars(numpy_to_vtk(colors, 1))
        return mesh
