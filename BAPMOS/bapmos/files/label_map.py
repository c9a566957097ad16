"""Label maps: one value for each organ, or one channel for each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.declarations import nearby_organs, noted_organs, unnamed
from bapmos.files.endings import stem
from bapmos.files.limits import MAX_ORGANS, check_organ_count
from bapmos.files.raster import Raster
from bapmos.files.segments import has_segments
from bapmos.files.terminology import suggests_labels
from bapmos.geometry.image import Segmentation
from bapmos.organs import Organ, declare

_WHITE = (255, 65535)
_FEW = 32


def label_map_segmentation(
    raster: Raster, path: Path, organs: Sequence[Organ] | None = None
) -> Segmentation:
    """The masks in `raster`, named by its header, else by `organs`, else by a `dataset.json`."""
    named = noted_organs(raster.header, path) or tuple(organs or nearby_organs(path))
    values = _without_colour(raster, path)
    found = _label_values(values, MAX_ORGANS)
    if found is None:
        raise BapmosError(
            f"{path} looks like an image: it has fractions, negative values or more than "
            f"{MAX_ORGANS} values. Give the labels, with a whole number for each organ."
        )
    check_organ_count(path, values.shape[3])
    if values.shape[3] > 1:
        if len(found) > 1:
            raise BapmosError(
                f"{path} has several channels, and they are not masks. "
                "Save one mask in each channel, or a label map with a single channel."
            )
        masks = {n + 1: values[..., n] != 0 for n in range(values.shape[3])}
    else:
        masks = {value: values[..., 0] == value for value in found}
        listed = [organ.value for organ in named]
        if len(found) == 1 and found[0] in _WHITE and found[0] not in listed and len(listed) < 2:
            masks = {(listed or [1])[0]: masks[found[0]]}

    extra = {unnamed(v): v for v in masks if v not in {organ.value for organ in named}}
    everyone = declare({organ.name: organ.value for organ in named} | extra)
    named += everyone[len(named) :]
    by_name = {o.name: masks.get(o.value, np.zeros(raster.grid.shape, bool)) for o in named}
    return Segmentation(named, by_name, raster.grid)


def looks_like_labels(raster: Raster, path: Path) -> bool:
    """Whether a file that could be either holds labels rather than an image."""
    if has_segments(raster.header) or noted_organs(raster.header, path):
        return True
    try:
        values = _without_colour(raster, path)
    except BapmosError:
        return False
    found = _label_values(values, _FEW)
    if found is None or values.all():
        return False
    if suggests_labels(stem(path)) or suggests_labels(path.parent.name):
        return True
    return bool(found) and (found[-1] <= _FEW or (len(found) == 1 and found[0] in _WHITE))


def _label_values(values: np.ndarray, most: int) -> list[int] | None:
    """The values above 0 in an array [K, ...], if all are whole, not negative and few enough."""
    found: set[int] = set()
    for frame in values:
        flat = frame.ravel()
        # Labels come in long runs, and only the start of each needs sorting.
        starts = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
        if starts[0] < 0 or not np.isfinite(starts).all() or (starts != np.rint(starts)).any():
            return None
        found.update(int(value) for value in starts[: most + 2] if value)
        if len(found) > most:
            return None
    return sorted(found)


def _without_colour(raster: Raster, path: Path) -> np.ndarray:
    """A mask drawn in one colour, or a label map saved as grey colours, as a single channel."""
    values = raster.values
    if path.suffix.lower() != ".png" or values.shape[3] == 1:
        return values
    if values.shape[3] in (2, 4):
        opaque = values[..., -1:] > 0
        values = values[..., :-1] * opaque
        if not values.any() and not opaque.all():  # Painted black on a clear background.
            values = opaque.view(np.uint8)
    if (values == values[..., :1]).all():
        return values[..., :1]
    painted = values.max(axis=3) > 0
    if (values[painted] != values[painted][0]).any():
        raise BapmosError(
            f"{path} has several colours, which name no organs. "
            "Save one mask for each organ, or a grey label map with values 1, 2, 3."
        )
    return painted[..., None].view(np.uint8)
