"""Predicts how wrong each stretch of a contour is, with no reference."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy import ndimage, special

from bapmos.geometry.field import Field, Rect
from bapmos.metrics.surface import boundary
from bapmos.model.card import ErrorModel
from bapmos.progress import Pause, carry_on
from bapmos.prompts.geometry import SlicePrompt
from bapmos.segmenting.scan import Scan

_UNCALIBRATED = ErrorModel({"decoder_doubt": 1.0, "locator_doubt": 1.0}, {}, 1.0)
Signs = dict[str, np.ndarray]
"""Named signs of error, each with one value for every point of an outline."""


def signs_of_error(scan: Scan, organ: str, masks: np.ndarray, pause: Pause = carry_on) -> Signs:
    """The signs along the outline of a canonical mask [K, J, I] that is not empty, in order.

    Lengths are shares of the image's width, so that one model serves any resolution. There are
    few signs because a handful of held-out patients cannot weigh many.
    """
    areas = np.count_nonzero(masks, axis=(1, 2))
    present = np.flatnonzero(areas).tolist()
    hull, slices = Rect.around(np.asarray(masks.any(0))), []
    for k in present:
        pause()
        (decoded,) = scan.decode([(organ, k, SlicePrompt(Rect.around(masks[k])), None)], pause)
        points = np.array(np.nonzero(boundary(masks[k]))) + 0.5
        image = _blurred(Field(scan.canvas(k) / 255, Rect(0, 0, *scan.frame.shape)), 0.015)
        signs = _of_logits("decoder", decoded, points)
        signs["edge"] = np.log(_sample(_slope(image), points) + 0.5)
        if scan.locates(organ):
            logits, spread, around = scan.opinion(organ, k)
            signs |= _of_logits("locator", logits, points)
            signs["spread"] = np.log(_sample(_blurred(spread, 0.05), points) + 0.004)
            if scan.grid.is_volume:
                signs["doubt_around"] = np.log(_sample(around, points) + 0.005)
        whole: dict[str, float] = {"slice": k}
        if scan.grid.is_volume:
            whole["narrowing"] = 1 - areas[k] / areas.max()
            whole["height"] = (k - present[0]) / (present[-1] + 1 - present[0])
            signs["lateral"] = np.abs(points[1] - hull.centre[1]) / hull.size[1]
        slices.append(signs | {name: np.full(points.shape[1], v) for name, v in whole.items()})
    return {name: np.concatenate([each[name] for each in slices]) for name in slices[0]}


def expected_errors(
    signs: Signs, organ: str, models: Mapping[str, ErrorModel], drawn: Collection[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The expected error at each point and its bound. The user prompted the `drawn` slices."""
    expected, bound = np.zeros((2, len(signs["slice"])))
    prompted = np.isin(signs["slice"], list(drawn))
    for kind, chosen in (("drawn", prompted), ("suggested", ~prompted)):
        model = models.get(kind) or next(iter(models.values()), _UNCALIBRATED)
        errors = expected_error(signs, organ, model)
        expected[chosen], bound[chosen] = errors[chosen], errors[chosen] * model.bound_factor
    return expected, bound


def expected_error(signs: Signs, organ: str, model: ErrorModel) -> np.ndarray:
    """What one model expects at each point."""
    total = sum(weight * signs[name] for name, weight in model.weights.items() if name in signs)
    # No contour is further from the truth than the image is wide.
    return np.exp(np.minimum(total + model.organ_offsets.get(organ, 0.0), 0))


def _of_logits(name: str, logits: Field, points: np.ndarray) -> Signs:
    """How unsure a network is around each point, and how far its own contour is."""
    probability = special.expit(logits.values)
    doubt = Field(4 * probability * (1 - probability), logits.extent)
    slope = _sample(_blurred(_slope(logits), 0.01), points) + 10
    return {
        f"{name}_doubt": np.log(_sample(_blurred(doubt, 0.02), points) + 0.05),
        f"{name}_wide_doubt": _sample(_blurred(doubt, 0.035), points) ** 2,
        f"{name}_slope": np.log(slope),
        f"{name}_gap": np.log(np.abs(_sample(logits, points)) / slope + 0.005),
    }


def _blurred(field: Field, share: float) -> Field:
    sigma = share * max(field.values.shape)
    return Field(ndimage.gaussian_filter(field.values, sigma, truncate=2.5), field.extent)


def _slope(field: Field) -> Field:
    slopes = [ndimage.sobel(field.values, axis) / 8 for axis in (0, 1)]
    return Field(np.hypot(*slopes) * max(field.values.shape), field.extent)


def _sample(field: Field, points: np.ndarray) -> np.ndarray:
    """`field` at the positions [2, N]."""
    cells = (points.T - field.extent.edges[:2]) * field.values.shape / field.extent.size - 0.5
    return ndimage.map_coordinates(field.values, cells.T, order=1, mode="nearest")
