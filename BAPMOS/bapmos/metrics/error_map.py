"""Error along an organ's contours, measured against a reference or predicted without one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bapmos.geometry.grid import Index


@dataclass(frozen=True)
class Place:
    """A stretch of contour that is worth a look, and its error."""

    organ: str
    ijk: Index
    error: float


@dataclass(frozen=True, eq=False)
class ErrorMap:
    """One value for each pixel of an organ's outline on every axial slice that can be judged.

    `points_ijk` is [N, 3] and `values` is [N]. A measured value is the distance to the
    reference's surface, positive where the contour lies outside the reference. A predicted one
    is the expected size of that distance, and `bounds` is what it stays under nine times in ten.
    With the unit "rank", values only order the points. `places` has the worst first.
    """

    organ: str
    kind: Literal["measured", "predicted"]
    unit: Literal["mm", "px", "rank"]
    points_ijk: np.ndarray
    values: np.ndarray
    places: tuple[Place, ...]
    bounds: np.ndarray | None = None
