"""What a picture shows: which slices, and which part of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from bapmos.geometry.image import Image, Segmentation
from bapmos.geometry.orientation import Orientation, canonical_segmentation
from bapmos.metrics.alignment import check_same_size, mask_named, slice_grid
from bapmos.metrics.error_map import ErrorMap
from bapmos.metrics.surface import bounds
from bapmos.organs import Organ


@dataclass(frozen=True, eq=False)
class Layer:
    """One organ's canonical mask and, on the slices that are `labelled`, its reference."""

    organ: Organ
    mask: np.ndarray
    truth: np.ndarray
    labelled: np.ndarray


@dataclass(frozen=True, eq=False)
class View:
    """An image and its organs in the canonical orientation."""

    orientation: Orientation
    pixels: np.ndarray
    layers: Mapping[str, Layer]

    @classmethod
    def of(cls, image: Image, segmentation: Segmentation, reference: Segmentation | None) -> "View":
        """The organs of either side, paired by name in any letter case."""
        reference = reference or Segmentation((), {}, image.grid)
        check_same_size(image.grid.shape, segmentation.grid)
        check_same_size(image.grid.shape, reference.grid)
        orientation = Orientation.of(image.grid)
        contours, truth = (
            canonical_segmentation(replace(each, grid=image.grid))
            for each in (segmentation, reference)
        )
        labelled = {organ.name.casefold(): truth.labelled_slices(organ) for organ in truth.organs}
        organs = {organ.name.casefold(): organ for organ in (*truth.organs, *contours.organs)}
        nowhere = np.zeros(orientation.grid.shape[0], bool)
        layers = {
            key: Layer(
                organ,
                mask_named(contours, organ.name),
                mask_named(truth, organ.name),
                labelled.get(key, nowhere),
            )
            for key, organ in organs.items()
        }
        return cls(orientation, orientation.to_canonical(image.pixels), layers)

    def choose_slices(self, errors: Sequence[ErrorMap], count: int) -> list[int]:
        """Each organ's worst places and worst miss, then slices spread over the organs."""
        queues = [
            [self.orientation.index_to_canonical(place.ijk)[2] for place in error.places]
            for error in sorted(errors, key=lambda e: -abs(e.places[0].error) if e.places else 0)
        ]
        drawn, judged = np.zeros((2, len(self.pixels)), bool)
        for layer in self.layers.values():
            has_mask, has_truth = layer.mask.any(axis=(1, 2)), layer.truth.any(axis=(1, 2))
            drawn |= has_mask
            judged |= has_truth
            # A slice that was missed altogether has no contour, and so no place.
            if missed := np.flatnonzero(has_truth & ~has_mask).tolist():
                queues.append([max(missed, key=layer.truth.sum(axis=(1, 2)).__getitem__)])
        worst = (k for k in chain.from_iterable(zip_longest(*queues)) if k is not None)
        # One panel is kept for an ordinary slice, so that the picture is not only failures.
        chosen = list(dict.fromkeys(worst))[: count - 1]
        pool = np.flatnonzero(judged if judged.any() else drawn)
        while len(chosen) < count and np.setdiff1d(pool, chosen).size:
            taken = np.array([pool[0] - 1, pool[-1] + 1, *chosen])
            chosen.append(int(pool[np.abs(pool[:, None] - taken).min(axis=1).argmax()]))
        return sorted(chosen) or [len(self.pixels) // 2]

    def limits(self, slices: Sequence[int]) -> tuple[tuple[float, float], tuple[float, float]]:
        """The left and right, and the bottom and top, of the organs and their surroundings."""
        shape = np.array(self.pixels.shape[1:])
        masks = [m[k] for it in self.layers.values() for m in (it.mask, it.truth) for k in slices]
        window = (bounds(*masks) if masks else None) or tuple(slice(0, size) for size in shape)
        low, high = np.array([(part.start, part.stop) for part in window], float).T
        steps = np.array(slice_grid(self.orientation).sampling_kji[1:])
        side = max(1.2 * ((high - low) * steps).max(), 0.4 * (shape * steps).max())
        size = np.minimum(side / steps, shape)
        top, left = np.clip((low + high - size) / 2, 0, shape - size) - 0.5
        return (left, left + size[1]), (top + size[0], top)
