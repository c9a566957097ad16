"""Score a segmentation against reference contours, as a whole or slice by slice."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Unit
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import Orientation, canonical_segmentation
from bapmos.metrics.alignment import check_same_size, mask_named, slice_grid, stored_slice
from bapmos.metrics.surface import Score, compare


@dataclass(frozen=True)
class OrganScore:
    """One organ's mean over `count` comparisons: volumes, 2D images or slices.

    In `misses` of them only one side had the organ. Those count as Dice 0 and have no distances,
    so `msd` and `hd95` are None if all were missed.
    """

    dice: float
    msd: float | None
    hd95: float | None
    unit: Unit
    misses: int = 0
    count: int = 1


Scores = Mapping[str, OrganScore]
"""One case's scores, by organ."""


def evaluate(prediction: Segmentation, reference: Segmentation) -> dict[str, OrganScore]:
    """Each organ that `reference` contours: in 3D for a volume, else the mean over frames.

    Both are on the reference's grid. Slices that it leaves unlabelled do not count.
    """
    if not reference.grid.is_volume:
        by_slice = evaluate_slices(prediction, reference)
        return {name: average(list(scores.values())) for name, scores in by_slice.items()}
    grid = Orientation.of(reference.grid).grid
    return {
        name: _single(compare(predicted, truth, grid.sampling_kji, labelled), grid.unit)
        for name, predicted, truth, labelled in _pairs(prediction, reference)
    }


def evaluate_slices(
    prediction: Segmentation, reference: Segmentation
) -> dict[str, dict[int, OrganScore]]:
    """Each organ on each labelled axial slice where either side has it, by stored slice index."""
    orientation = Orientation.of(reference.grid)
    plane = slice_grid(orientation)
    scores = {}
    for name, predicted, truth, labelled in _pairs(prediction, reference):
        present = labelled & (predicted.any(axis=(1, 2)) | truth.any(axis=(1, 2)))
        by_index = {
            stored_slice(orientation, k): _single(
                compare(predicted[k], truth[k], plane.sampling_kji[1:]), plane.unit
            )
            for k in np.flatnonzero(present).tolist()
        }
        scores[name] = dict(sorted(by_index.items()))
    return scores


def average(scores: Sequence[OrganScore]) -> OrganScore:
    """The mean of `scores`, each with the same weight. Misses and counts add up."""
    if len({score.unit for score in scores}) > 1:
        raise BapmosError(
            "Some cases have a known spacing and some do not, so their distances have no mean. "
            "Give the spacing, or score the two kinds apart."
        )
    msds = [score.msd for score in scores if score.msd is not None]
    hd95s = [score.hd95 for score in scores if score.hd95 is not None]
    return OrganScore(
        dice=fmean(score.dice for score in scores),
        msd=fmean(msds) if msds else None,
        hd95=fmean(hd95s) if hd95s else None,
        unit=scores[0].unit,
        misses=sum(score.misses for score in scores),
        count=sum(score.count for score in scores),
    )


def by_patient(scored: Iterable[tuple[str, Scores]]) -> dict[str, dict[str, OrganScore]]:
    """Each organ's mean for each patient, from each case's patient and scores.

    Where only some cases have a known spacing, the distances are those of these cases alone.
    """
    found: dict[str, list[tuple[str, OrganScore]]] = {}
    for patient, scores in scored:
        for organ, score in scores.items():
            found.setdefault(organ, []).append((patient, score))
    means = {}
    for organ, cases in found.items():
        known = any(score.unit == "mm" for _, score in cases)
        patients: dict[str, list[OrganScore]] = {}
        for patient, score in cases:
            unlike = known and score.unit != "mm"
            comparable = replace(score, msd=None, hd95=None, unit="mm") if unlike else score
            patients.setdefault(patient, []).append(comparable)
        means[organ] = {patient: average(own) for patient, own in patients.items()}
    return means


def _pairs(
    prediction: Segmentation, reference: Segmentation
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Name, canonical predicted and true masks, and labelled slices of each contoured organ."""
    check_same_size(prediction.grid.shape, reference.grid)
    orientation = Orientation.of(reference.grid)
    canonical = canonical_segmentation(reference)
    for organ in canonical.organs:
        labelled = canonical.labelled_slices(organ)
        if labelled.any():
            predicted = orientation.to_canonical(mask_named(prediction, organ.name))
            yield organ.name, predicted, canonical.masks[organ.name], labelled


def _single(score: Score, unit: Unit) -> OrganScore:
    return OrganScore(score.dice, score.msd, score.hd95, unit, int(score.missed))
