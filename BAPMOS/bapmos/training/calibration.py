"""Fits the predicted boundary error to the error measured on held-out patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bapmos.geometry.image import Segmentation
from bapmos.metrics.boundary_error import measure_error, outline_points
from bapmos.model.card import ErrorModel
from bapmos.segmenting.doubt import expected_error, signs_of_error
from bapmos.segmenting.scan import Scan
from bapmos.training.regression import fit

COVERAGE = 0.9
_POINTS = 2000
_PULL = 0.3


@dataclass(frozen=True, eq=False)
class Observation:
    """Points on one organ's contours: their signs, and errors as shares of the image's width."""

    organ: str
    signs: dict[str, np.ndarray]
    errors: np.ndarray


def observe(scan: Scan, found: Segmentation, reference: Segmentation) -> list[Observation]:
    """Compare canonical contours with their reference, wherever that is labelled."""
    grid, observations = scan.grid, []
    for organ in found.organs:
        mask, labelled = found.masks[organ.name], reference.labelled_slices(organ)
        if not mask[labelled].any():
            continue
        # A contour that is right to the pixel is still a quarter of a pixel off, on average.
        floor = min(grid.sampling_kji[1:]) / 4
        errors = np.maximum(np.abs(measure_error(organ.name, mask, reference).values), floor)
        measured = labelled[outline_points(mask, grid)[:, 2]]
        some = slice(None, None, 1 + len(errors) // (_POINTS if grid.is_volume else _POINTS // 10))
        signs = signs_of_error(scan, organ.name, mask)
        signs = {name: values[measured][some] for name, values in signs.items() if name != "slice"}
        observations.append(Observation(organ.name, signs, errors[some] / grid.width))
    return observations


def predictions(observations: Sequence[Observation], model: ErrorModel | None) -> np.ndarray:
    """Rows of the measured error, the error that `model` expects, and its bound."""
    rows = [np.zeros((0, 3))]
    for seen in observations:
        if model and seen.organ in model.organ_offsets:
            expected = expected_error(seen.signs, seen.organ, model)
            rows.append(np.column_stack([seen.errors, expected, expected * model.bound_factor]))
    return np.concatenate(rows)


def fit_error_model(observations: Sequence[Observation]) -> ErrorModel:
    """A gamma regression with a log link, so that it predicts the mean error."""
    names = [name for name in observations[0].signs if all(name in o.signs for o in observations)]
    organs = sorted({observation.organ for observation in observations})
    errors = np.concatenate([o.errors for o in observations])
    signs = np.concatenate([np.stack([o.signs[name] for name in names], 1) for o in observations])
    which = np.concatenate([np.full(len(o.errors), organs.index(o.organ)) for o in observations])
    mean, spread = signs.mean(0), signs.std(0) + 1e-6
    inputs = np.column_stack([(signs - mean) / spread, np.eye(len(organs))[which]])

    def gamma(total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratio = errors / np.exp(total)
        return 1 - ratio, np.maximum(ratio, 0.5)

    prior = np.r_[np.zeros(len(names)), np.full(len(organs), np.log(errors.mean()))]
    pulls = np.r_[np.full(len(names), _PULL), np.full(len(organs), 1e-3)]
    fitted = fit(inputs, gamma, prior, pulls)
    weights = fitted[: len(names)] / spread
    offsets = fitted[len(names) :] - weights @ mean
    return ErrorModel(
        dict(zip(names, weights.round(5).tolist(), strict=True)),
        dict(zip(organs, offsets.round(5).tolist(), strict=True)),
        round(float(np.quantile(errors / np.exp(inputs @ fitted), COVERAGE)), 3),
    )
