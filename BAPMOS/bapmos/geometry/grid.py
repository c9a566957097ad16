"""Where voxels are. Arrays are indexed [K, J, I]; tuples named `_ijk` are in the other order."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Index = tuple[int, int, int]
Spacing = tuple[float | None, float | None, float | None]
Unit = Literal["mm", "px"]


@dataclass(frozen=True)
class Grid:
    """A lattice of voxels in the patient's LPS space. A 2D image has one slice.

    `spacing_mm` is None along each axis where it is not known. `direction_lps` is a row-major
    3 x 3 matrix whose columns are the I, J and K axes. A `stack` holds frames with no spatial
    relation, such as a cine loop, and has no 3D measures.
    """

    size_ijk: Index
    spacing_mm: Spacing = (None, None, None)
    origin_lps: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction_lps: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
    stack: bool = False

    @property
    def shape(self) -> Index:
        """The shape of arrays on this grid."""
        return self.size_ijk[2], self.size_ijk[1], self.size_ijk[0]

    @property
    def is_volume(self) -> bool:
        """Whether neighbouring slices are neighbours in space."""
        return self.size_ijk[2] > 1 and not self.stack

    @property
    def unit(self) -> Unit:
        """The unit of distances: millimetres only if every axis that they span is known."""
        return "px" if None in self.spacing_mm[: 3 if self.is_volume else 2] else "mm"

    @property
    def sampling_kji(self) -> tuple[float, float, float]:
        """The step along each array axis, in `unit`."""
        i, j, k = self.spacing_mm if self.unit == "mm" else (None, None, None)
        return k or 1.0, j or 1.0, i or 1.0

    @property
    def width(self) -> float:
        """The longer side of a slice, in `unit`."""
        return float(np.multiply(self.shape, self.sampling_kji)[1:].max())

    @property
    def ijk_to_lps(self) -> np.ndarray:
        """The 4 x 4 matrix from voxel indices to space, with unit steps along unknown axes."""
        matrix = np.eye(4)
        steps = [step or 1.0 for step in self.spacing_mm]
        matrix[:3, :3] = np.reshape(self.direction_lps, (3, 3)) * steps
        matrix[:3, 3] = self.origin_lps
        return matrix
