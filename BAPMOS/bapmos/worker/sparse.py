"""Masks that are cheap to keep, compare and send: cropped bits, slice by slice."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bapmos.geometry.grid import Index


@dataclass(frozen=True)
class Patch:
    """The bounding rectangle of a slice's pixels, as packed bits."""

    corner: tuple[int, int]
    shape: tuple[int, int]
    bits: bytes
    count: int

    @classmethod
    def of(cls, plane: np.ndarray, offset: tuple[int, int] = (0, 0)) -> "Patch | None":
        """The patch of a boolean `plane` that starts at `offset`, or None if it is empty."""
        rows = np.flatnonzero(plane.any(axis=1))
        if not rows.size:
            return None
        columns = np.flatnonzero(plane[rows[0] : rows[-1] + 1].any(axis=0))
        crop = plane[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cls(
            (int(rows[0]) + offset[0], int(columns[0]) + offset[1]),
            (crop.shape[0], crop.shape[1]),
            np.packbits(crop).tobytes(),
            int(np.count_nonzero(crop)),
        )

    @property
    def window(self) -> tuple[slice, slice]:
        """Where in its slice the patch lies."""
        (row, column), (height, width) = self.corner, self.shape
        return slice(row, row + height), slice(column, column + width)

    @property
    def pixels(self) -> np.ndarray:
        """The boolean pixels of `window`."""
        bits = np.frombuffer(self.bits, np.uint8)
        return np.unpackbits(bits, count=self.shape[0] * self.shape[1]).reshape(self.shape) > 0

    @cached_property
    def checksum(self) -> int:
        """A number that changes when the patch does."""
        return zlib.crc32(f"{self.corner}{self.shape}".encode() + self.bits)


@dataclass(frozen=True)
class SparseMask:
    """A [K, J, I] mask as one patch for each slice along `axis_ijk`.

    Versions of a mask share the patches that they have in common, so a long history is small.
    """

    shape: Index
    axis_ijk: int
    patches: tuple[Patch | None, ...]

    @classmethod
    def empty(cls, shape: Index, axis_ijk: int) -> "SparseMask":
        return cls(shape, axis_ijk, (None,) * shape[2 - axis_ijk])

    @classmethod
    def of(cls, mask: np.ndarray, axis_ijk: int) -> "SparseMask":
        k, j, i = mask.shape
        return cls((k, j, i), axis_ijk, tuple(map(Patch.of, np.moveaxis(mask, 2 - axis_ijk, 0))))

    @cached_property
    def count(self) -> int:
        """The number of voxels."""
        return sum(patch.count for patch in self.patches if patch)

    @property
    def slices(self) -> list[int]:
        """The slices that are not empty."""
        return [index for index, patch in enumerate(self.patches) if patch]

    @cached_property
    def checksums(self) -> tuple[int, ...]:
        """One for each slice."""
        return tuple(patch.checksum if patch else 0 for patch in self.patches)

    def with_patches(self, patches: Mapping[int, Patch | None]) -> "SparseMask":
        """This mask with some slices replaced."""
        return replace(self, patches=tuple(patches.get(n, p) for n, p in enumerate(self.patches)))

    def differences(self, other: "SparseMask") -> list[int]:
        """The slices on which the two differ."""
        if other is self:
            return []
        pairs = enumerate(zip(self.patches, other.patches, strict=True))
        return [index for index, (mine, its) in pairs if mine is not its and mine != its]

    def dense(self) -> np.ndarray:
        """The boolean [K, J, I] array."""
        mask = np.zeros(self.shape, bool)
        for plane, patch in zip(np.moveaxis(mask, 2 - self.axis_ijk, 0), self.patches, strict=True):
            if patch:
                plane[patch.window] = patch.pixels
        return mask

    def plane(self, axis_ijk: int, index: int) -> np.ndarray:
        """What `dense().take(index, axis=2 - axis_ijk)` holds, without making the whole."""
        own, cut = 2 - self.axis_ijk, 2 - axis_ijk
        plane = np.zeros([size for axis, size in enumerate(self.shape) if axis != cut], bool)
        if own == cut:
            if patch := self.patches[index]:
                plane[patch.window] = patch.pixels
            return plane
        across = cut - (cut > own)
        lines = np.moveaxis(plane, own - (own > cut), 0)
        for line, patch in zip(lines, self.patches, strict=True):
            if patch and 0 <= (at := index - patch.corner[across]) < patch.shape[across]:
                line[patch.window[1 - across]] = patch.pixels.take(at, axis=across)
        return plane
