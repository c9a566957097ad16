"""Where negative points go."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ring:
    """The band around an organ in which negative points fall; it widens with the organ.

    `min_radius` is in pixels of a slice whose long side is `reference_side`, or in pixels of any
    slice if that is None.
    """

    alpha: float = 0.108
    min_radius: int = 10
    reference_side: int | None = None

    def radius(self, mask: np.ndarray) -> int:
        """The ring's width around `mask`, in pixels."""
        scale = max(mask.shape) / self.reference_side if self.reference_side else 1
        floor = max(1, round(self.min_radius * scale))
        return max(floor, math.floor(self.alpha * math.sqrt(np.count_nonzero(mask))))
