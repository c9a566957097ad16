"""The prompts that a user gives, in voxel indices of the image as it is stored."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bapmos.errors import BapmosError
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

    @property
    def origin_ijk(self) -> Index:
        """The slice's first voxel."""
        i, j, k = (self.index if axis == self.axis_ijk else 0 for axis in range(3))
        return i, j, k


Prompt = Box | Point | Contour

NO_LOCATOR = (
    "Nothing says where the organs are. Give a box or a point, or use a site model that has a"
    " locator, as the default preset's do."
)
NO_AGENT = "Only a site model with an agent clicks by itself. Train one without --no-agent."


def check_prompts(prompts: Iterable[Prompt], size_ijk: Index) -> None:
    """Refuse a prompt that lies outside an image of that size."""
    for prompt in prompts:
        if isinstance(prompt, Contour):
            shape = tuple(n for axis, n in enumerate(size_ijk) if axis != prompt.axis_ijk)[::-1]
            if np.shape(prompt.mask) != shape:
                raise BapmosError(
                    f"The contour of {prompt.organ} has shape {np.shape(prompt.mask)}, and its"
                    f" slice {shape}. Give a mask of the whole slice."
                )
            places = [prompt.origin_ijk]
        elif isinstance(prompt, Box):
            places = [prompt.first_ijk, prompt.second_ijk]
        else:
            places = [prompt.ijk]
        for place in places:
            for name, index, size in zip("IJK", place, size_ijk, strict=True):
                if not 0 <= index < size:
                    raise BapmosError(
                        f"A prompt for {prompt.organ} has {name} = {index}, which is outside the"
                        f" image. Use 0 to {size - 1}."
                    )
