"""How errors become colours. The two kinds differ in hue, stroke and words, for any eyesight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from bapmos.metrics.error_map import ErrorMap

MISSED, ADDED = "#1f8fff", "#ff7a00"
_MEASURED = LinearSegmentedColormap.from_list("measured", [MISSED, "#f4f4f4", ADDED])
# The darkest part of viridis would vanish on ultrasound.
_PREDICTED = LinearSegmentedColormap.from_list(
    "predicted", colormaps["viridis"](np.linspace(0.3, 1, 32))
)


@dataclass(frozen=True)
class Scale:
    """Error maps of one kind and unit, with the colours and words that they share."""

    errors: tuple[ErrorMap, ...]
    colours: ScalarMappable
    title: str
    label: str

    @property
    def measured(self) -> bool:
        """Whether the errors come from a reference."""
        return self.errors[0].kind == "measured"

    @property
    def unit(self) -> str:
        """The errors' unit, or "rank"."""
        return self.errors[0].unit


def scales_for(errors: Sequence[ErrorMap]) -> list[Scale]:
    """One scale for each kind and unit among `errors`, the measured first."""
    keys = sorted({(error.kind, error.unit) for error in errors})
    return [_scale(tuple(e for e in errors if (e.kind, e.unit) == key)) for key in keys]


def _scale(errors: tuple[ErrorMap, ...]) -> Scale:
    kind, unit = errors[0].kind, errors[0].unit
    if unit == "rank":
        return Scale(
            tuple(replace(error, values=_ranks(error.values)) for error in errors),
            ScalarMappable(Normalize(0, 1), _PREDICTED),
            "Predicted doubt, ranking only: these are not distances",
            "Order of doubt within each organ (ranking only)",
        )
    # The floor keeps a good contour from looking alarming; the percentile, an outlier from
    # washing out the rest.
    tops = [np.percentile(np.abs(error.values), 98) for error in errors if error.values.size]
    limit = max([1.0 if unit == "mm" else 2.0, *tops])
    if kind == "measured":
        return Scale(
            errors,
            ScalarMappable(Normalize(-limit, limit), _MEASURED),
            "Measured error, against the reference",
            f"Measured distance ({unit}): \N{MINUS SIGN} inside the reference, + outside",
        )
    return Scale(
        errors,
        ScalarMappable(Normalize(0, limit), _PREDICTED),
        "Predicted error: the model's estimate, not a measurement",
        f"Expected distance ({unit})",
    )


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values) / max(values.size - 1, 1)
