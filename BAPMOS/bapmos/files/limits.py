"""How large an input may be. Each limit is checked from the header, before pixels are read."""

import math
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Index

MAX_SIDE = 8192
MAX_VOXELS = 600_000_000
MAX_BYTES = 2 * 2**30
MAX_ORGANS = 128


def check_size(path: Path, size_ijk: Index, bytes_per_voxel: int) -> None:
    """Refuse a grid that is empty or past the limits."""
    size = " x ".join(map(str, size_ijk))
    voxels = math.prod(size_ijk)
    if min(size_ijk) < 1:
        raise BapmosError(f"{path} holds no pixels ({size}). Export it again.")
    if max(size_ijk) > MAX_SIDE or voxels > MAX_VOXELS or voxels * bytes_per_voxel > MAX_BYTES:
        raise BapmosError(
            f"{path} is too large: {size} voxels, {voxels * bytes_per_voxel / 2**30:.1f} GiB. "
            f"Crop or resample it to at most {MAX_SIDE} a side, "
            f"{MAX_VOXELS // 10**6} million voxels and {MAX_BYTES // 2**30} GiB."
        )


def check_organ_count(path: Path, count: int) -> None:
    """Refuse more structures than masks can be held for."""
    if count > MAX_ORGANS:
        raise BapmosError(
            f"{path} holds {count} structures or label values, and the limit is {MAX_ORGANS}. "
            "Check that it is a label file and not an image, or keep only the organs."
        )


def check_file_size(path: Path) -> None:
    """Refuse a file that would be read whole, and that no admitted image could fill."""
    if path.stat().st_size > MAX_BYTES * 1.1:
        raise BapmosError(
            f"{path} is too large: the limit is {MAX_BYTES // 2**30} GiB. Export a part of it."
        )
