"""An image and its contours, as arrays on a grid."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bapmos.geometry.grid import Grid
from bapmos.organs import Organ


def pixel_hash(pixels: np.ndarray) -> str:
    """A digest of an array's shape, type and values."""
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype.str}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Image:
    """Grey `pixels` [K, J, I] of any numeric type.

    `source` is what export needs to refer back to a DICOM original, as JSON values. It
    identifies the patient, so it never enters a model, a report or a log.
    """

    pixels: np.ndarray
    grid: Grid
    source: Mapping[str, Any] | None = field(default=None, repr=False)

    @cached_property
    def digest(self) -> str:
        """The hash that binds work to these pixels."""
        return pixel_hash(self.pixels)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """One boolean mask [K, J, I] for each of `organs`, by name. Masks may overlap."""

    organs: tuple[Organ, ...]
    masks: Mapping[str, np.ndarray]
    grid: Grid

    def labelled_slices(self, organ: Organ) -> np.ndarray:
        """Which slices [K] say where `organ` is or is not, when these are reference contours.

        Not contoured is not empty: a missing organ, the gaps between contoured slices, and
        whatever lies beyond an open-ended organ say nothing. An organ contoured on every n-th
        slice may end anywhere in the n - 1 slices past its last contour.
        """
        if organ.name not in self.masks:
            return np.zeros(self.grid.shape[0], bool)
        labelled = np.asarray(self.masks[organ.name].any(axis=(1, 2)))
        contoured = np.flatnonzero(labelled)
        if contoured.size and self.grid.is_volume and not organ.open_ended:
            stride = int(np.median(np.diff(contoured))) if contoured.size > 1 else 1
            labelled[: max(0, contoured[0] - stride + 1)] = True
            labelled[contoured[-1] + stride :] = True
        return labelled
