"""The table of each organ's volume and dimensions."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np

from bapmos.files.tables import table_text, write_table
from bapmos.geometry.grid import Grid, Unit
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import canonical_segmentation


@dataclass(frozen=True)
class Measures:
    """One organ, or one `frame` of it in a stack. What cannot be known is None.

    `width`, `height` and `length` are extents in `unit` along the image axes nearest to
    left-right, anterior-posterior and superior-inferior. `slices` counts the axial slices with a
    contour, and `gaps` those without one between them, whose areas are interpolated.
    """

    case: str
    organ: str
    frame: int | None
    volume_cm3: float | None
    area_mm2: float | None
    width: float
    height: float
    length: float | None
    unit: Unit
    voxels: int
    slices: int
    gaps: int


def measure(segmentation: Segmentation, case: str = "") -> list[Measures]:
    """A row for each organ; in a stack, for each frame that shows it."""
    canonical = canonical_segmentation(segmentation)
    grid, rows = canonical.grid, []
    for organ in canonical.organs:
        mask = canonical.masks[organ.name]
        if grid.stack and mask.any():
            frames = np.flatnonzero(mask.any(axis=(1, 2))).tolist()
            rows += [_measures(case, organ.name, k, mask[k : k + 1], grid) for k in frames]
        else:
            rows.append(_measures(case, organ.name, None, mask, grid))
    return rows


def volumes_text(rows: Iterable[Measures]) -> str:
    """`rows` as CSV, under a header."""
    return table_text([[field.name for field in fields(Measures)], *map(astuple, rows)])


def write_volumes(rows: Iterable[Measures], path: str | Path, overwrite: bool = False) -> None:
    """Save `rows` as a CSV file."""
    write_table(volumes_text(rows), Path(path), overwrite)


def _measures(case: str, organ: str, frame: int | None, mask: np.ndarray, grid: Grid) -> Measures:
    used = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    spans = [int(np.ptp(indices)) + 1 if indices.size else 0 for indices in used]
    step_k, step_j, step_i = grid.sampling_kji
    voxels = int(np.count_nonzero(mask))
    counts = [np.count_nonzero(mask[k]) for k in used[0]]
    filled = np.interp(used[0][0] + np.arange(spans[0]), used[0], counts).sum() if voxels else 0
    area, known = float(filled) * step_i * step_j, grid.unit == "mm"
    return Measures(
        case,
        organ,
        frame,
        volume_cm3=round(area * step_k / 1000, 3) if known and grid.is_volume else None,
        area_mm2=round(area, 2) if known and not grid.is_volume else None,
        width=round(spans[2] * step_i, 2),
        height=round(spans[1] * step_j, 2),
        length=round(spans[0] * step_k, 2) if grid.is_volume else None,
        unit=grid.unit,
        voxels=voxels,
        slices=used[0].size,
        gaps=spans[0] - used[0].size,
    )
