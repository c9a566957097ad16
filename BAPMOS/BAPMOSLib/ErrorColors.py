"""How errors become colours in the views.

Measured error runs from blue through white to orange; predicted error is a dotted line from blue
through green to yellow. Neither needs red told from green. The scales are fixed, so that a colour
means the same in every case.
"""

from dataclasses import dataclass

import numpy as np

from bapmos.metrics.error_map import ErrorMap
from BAPMOSLib.Translation import tr as _

MISSED, ADDED = (31, 143, 255), (255, 122, 0)
_MEASURED = (MISSED, (244, 244, 244), ADDED)
_PREDICTED = ((53, 95, 141), (33, 145, 140), (68, 191, 112), (189, 223, 38), (253, 231, 37))
_LIMITS = {"mm": 6.0, "px": 18.0, "rank": 1.0}


@dataclass(frozen=True)
class Scale:
    measured: bool
    unit: str

    @classmethod
    def of(cls, errors: ErrorMap) -> "Scale":
        return cls(errors.kind == "measured", errors.unit)

    @property
    def range(self) -> tuple[float, float]:
        return -_LIMITS[self.unit] if self.measured else 0.0, _LIMITS[self.unit]

    @property
    def notable(self) -> float:
        """A quarter of the scale, or the worst fifth of a ranking."""
        return 0.8 if self.unit == "rank" else _LIMITS[self.unit] / 4

    @property
    def title(self) -> str:
        if self.measured:
            return _("MEASURED error ({unit})").format(unit=self.unit)
        if self.unit == "rank":
            return _("PREDICTED doubt (rank only)")
        return _("PREDICTED error ({unit})").format(unit=self.unit)

    def colors(self, values: np.ndarray) -> np.ndarray:
        """RGB bytes [N, 3]."""
        stops = np.array(_MEASURED if self.measured else _PREDICTED)
        at = np.linspace(*self.range, len(stops))
        return np.stack([np.interp(values, at, each) for each in stops.T], axis=1).astype(np.uint8)


def scaled(errors: ErrorMap, values: np.ndarray) -> np.ndarray:
    """Some of the `values` of `errors` on its scale, which for a mere ranking is from 0 to 1."""
    if errors.unit == "rank" and len(values):
        shares = np.linspace(0, 1, 11)
        sample = errors.values[:: 1 + len(errors.values) // 2000]
        values = np.interp(values, np.quantile(sample, shares), shares)
    return values
