"""The prompts that a user gives, in voxel indices of the image as it is stored."""

from dataclasses import dataclass

import numpy as np

from bapmos.geometry.grid import Index


@dataclass(frozen=True)
class Box:
    """Two opposite corners, inclusive and in any order.

    A box that is one voxel thick bounds the organ on that axial, sagittal or coronal slice.
    A thicker one bounds the whole organ.
    """

    organ: str
    first_ijk: Index
    second_ijk: Index


@dataclass(frozen=True)
class Point:
    """A voxel that is inside the organ, or outside it if not `positive`."""

    organ: str
    ijk: Index
    positive: bool = True


@dataclass(frozen=True, eq=False)
class Contour:
    """An organ's exact mask on one slice: what `masks.take(index, axis=2 - axis_ijk)` holds.

    As a prompt it is kept as it is, and an empty one says that the organ is not on that slice.
    """

    organ: str
    axis_ijk: int
    index: int
    mask: np.ndarray


Prompt = Box | Point | Contour
