"""Which slice of the image a view shows, and where its pixels are on screen."""

from dataclasses import dataclass

import numpy as np
import slicer
from numpy.typing import ArrayLike

from bapmos.geometry.grid import Index
from bapmos.prompts.drawn import Box, Point
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import Drawn
from BAPMOSLib.Volumes import Node

# VTK's own allowance, so that halfway between two slices means the one whose labels it shows.
_ROUNDING = 0.5 + 7.62939453125e-06


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points [..., 3] under a 4 x 4 `matrix`."""
    return np.ascontiguousarray(points @ matrix[:3, :3].T + matrix[:3, 3])


def cornersOf(box: Box) -> np.ndarray:
    """The lowest and the highest I, J, K [2, 3]."""
    return np.sort([box.first_ijk, box.second_ijk], axis=0)


def toIndex(ijk: ArrayLike) -> Index:
    i, j, k = np.floor(np.add(ijk, _ROUNDING)).astype(int).tolist()
    return i, j, k


@dataclass(frozen=True, eq=False)
class SlicePlane:
    """Slice `index` along `axis_ijk`. XY counts a view's pixels from its bottom left."""

    axis_ijk: int
    index: int
    size_ijk: Index
    xy_to_ijk: np.ndarray

    @classmethod
    def of(cls, sliceNode: Node, case: Case) -> "SlicePlane | None":
        """None if the view is tilted, so that it cuts through several slices."""
        xy_to_world = slicer.util.arrayFromVTKMatrix(sliceNode.GetXYToRAS())
        matrix = np.linalg.solve(case.ijkToWorld, xy_to_world)
        size = case.grid.size_ijk
        normal = np.cross(matrix[:3, 0], matrix[:3, 1])
        axis = int(np.abs(normal).argmax())
        drift = np.delete(np.abs(normal) * size, axis).sum() / abs(normal[axis])
        if drift > 0.5:
            return None
        middle = np.array([*sliceNode.GetDimensions()[:2], 0]) / 2
        return cls(axis, toIndex(transformed(matrix, middle))[axis], size, matrix)

    @property
    def inImage(self) -> bool:
        return 0 <= self.index < self.size_ijk[self.axis_ijk]

    @property
    def axes_ijk(self) -> list[int]:
        """The two axes that lie in the plane."""
        return [axis for axis in range(3) if axis != self.axis_ijk]

    def voxelAt(self, xy: np.ndarray) -> np.ndarray:
        """The I, J, K under a pixel of the view, which may be outside the image."""
        ijk = np.array(toIndex(transformed(self.xy_to_ijk, np.array([*xy, 0]))))
        ijk[self.axis_ijk] = self.index
        return ijk

    def toXy(self, ijk: np.ndarray) -> np.ndarray:
        """Where points [..., 3] are in the view, as if they were in the plane."""
        flat = self.xy_to_ijk[self.axes_ijk]
        return (np.asarray(ijk)[..., self.axes_ijk] - flat[:, 3]) @ np.linalg.inv(flat[:, :2]).T

    def shows(self, prompt: Drawn) -> bool:
        """A point on this slice, a box drawn on it, or a 3D box that it cuts."""
        if isinstance(prompt, Point):
            return prompt.ijk[self.axis_ijk] == self.index
        low, high = cornersOf(prompt)
        spans = (low < high)[self.axes_ijk].all()
        return bool(spans and low[self.axis_ijk] <= self.index <= high[self.axis_ijk])

    def outline(self, box: Box) -> np.ndarray:
        """The corners [4, 2] of `box` in the view, in order, at the outer edges of its voxels."""
        ends = cornersOf(box) + np.array([[-0.5], [0.5]])
        corners = np.zeros((4, 3))
        first, second = self.axes_ijk
        corners[:, first] = ends[[0, 1, 1, 0], first]
        corners[:, second] = ends[[0, 0, 1, 1], second]
        return self.toXy(corners)
