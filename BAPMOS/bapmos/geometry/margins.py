"""Growing an organ by millimetres, as from prostate to CTV and PTV."""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import Orientation
from bapmos.organs import declare, find

MAX_MARGIN_MM = 50


@dataclass(frozen=True)
class Margin:
    """Millimetres towards each side of the patient, taken along the nearest image axis."""

    left: float = 0
    right: float = 0
    anterior: float = 0
    posterior: float = 0
    superior: float = 0
    inferior: float = 0

    def __post_init__(self) -> None:
        if not all(0 <= side <= MAX_MARGIN_MM for side in astuple(self)):
            raise BapmosError(f"A margin is out of range. Give 0 to {MAX_MARGIN_MM} millimetres.")

    @classmethod
    def uniform(cls, size_mm: float) -> "Margin":
        """The same size in every direction."""
        return cls(*[size_mm] * 6)


def add_margin(
    segmentation: Segmentation, name: str, organ: str, margin: Margin, avoid: tuple[str, ...] = ()
) -> Segmentation:
    """`segmentation` with one more structure, `name`: `organ` and its margin.

    The margin stays out of the organs in `avoid`. The organ itself is always kept whole.
    """
    organs = segmentation.organs
    if any(other.name.casefold() == name.casefold() for other in organs):
        raise BapmosError(f"There is already a structure called {name}. Choose another name.")
    core = segmentation.masks[find(organs, organ).name]
    if not core.any():
        raise BapmosError(f"{organ} has no contour to put a margin on. Segment it first.")
    slices = np.flatnonzero(Orientation.of(segmentation.grid).to_canonical(core).any(axis=(1, 2)))
    if segmentation.grid.is_volume and np.ptp(slices) >= len(slices):
        raise BapmosError(
            f"{organ} has slices without a contour between its ends, which a margin would leave "
            "uncovered. Contour those slices first."
        )
    grown = expand(core, segmentation.grid, margin)
    for other in avoid:
        grown &= core | ~segmentation.masks[find(organs, other).name]
    added = declare([*(other.name for other in organs), name])[-1]
    added = replace(added, value=max(other.value for other in organs) + 1)
    return Segmentation((*organs, added), {**segmentation.masks, name: grown}, segmentation.grid)


def expand(mask: np.ndarray, grid: Grid, margin: Margin) -> np.ndarray:
    """`mask` [K, J, I] grown by an ellipsoid whose six half-axes are `margin`.

    Along an axis it grows by the nearest whole number of voxels. A single slice, and each frame
    of a stack, grows only within its plane.
    """
    if grid.unit != "mm":
        raise BapmosError(
            "A margin is in millimetres, and this image's spacing is unknown. "
            "Give the spacing (--spacing)."
        )
    orientation = Orientation.of(grid)
    grown = np.zeros(grid.shape, bool)
    if not mask.any():
        return grown
    canonical = orientation.to_canonical(mask)
    costs = _step_costs(orientation.grid, margin)
    box = []
    for axis, steps in enumerate(costs):
        used = np.flatnonzero(canonical.any(axis=tuple({0, 1, 2} - {axis})))
        box.append(slice(max(0, used[0] + min(steps)), used[-1] + max(steps) + 1))
    # The ellipsoid's equation is a sum over axes, so its least value is found an axis at a time.
    least = np.where(canonical[tuple(box)], np.float32(0), np.float32(np.inf))
    for axis, steps in enumerate(costs):
        before = np.ascontiguousarray(np.moveaxis(least, axis, 0))
        after = before.copy()
        for index in np.flatnonzero((before <= 1).any(axis=(1, 2))):
            for step, cost in steps.items():
                if 0 <= index + step < len(after):
                    np.minimum(after[index + step], before[index] + cost, out=after[index + step])
        least = np.moveaxis(after, 0, axis)
    orientation.to_canonical(grown)[tuple(box)] = least <= 1 + 1e-6
    return grown


def _step_costs(canonical: Grid, margin: Margin) -> list[dict[int, float]]:
    """For each array axis, the ellipsoid's term for each signed number of voxels within reach."""
    sides = (
        (margin.right, margin.left),
        (margin.anterior, margin.posterior),
        (margin.inferior, margin.superior),
    )
    direction = np.reshape(canonical.direction_lps, (3, 3))
    costs = []
    for axis, step_mm in zip((2, 1, 0), canonical.sampling_kji, strict=True):
        steps = {0: 0.0}
        if axis < 2 or canonical.is_volume:
            # A sagittal or coronal image keeps its slice along K, so its I and J may be any axis.
            nearest = axis if canonical.is_volume else int(np.abs(direction[:, axis]).argmax())
            for sign, size_mm in zip((-1, 1), sides[nearest], strict=True):
                for count in range(1, math.floor(size_mm / step_mm + 0.5 + 1e-9) + 1):
                    steps[sign * count] = min(1.0, count * step_mm / size_mm) ** 2
        costs.append(steps)
    return costs
