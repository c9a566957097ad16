"""A picture of contours on a few slices, coloured by their error if it is known."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bapmos.errors import BapmosError
from bapmos.files.atomic import check_file_writable, whole_file
from bapmos.geometry.image import Image, Segmentation
from bapmos.metrics.alignment import mask_named, slice_grid
from bapmos.metrics.boundary_error import measure_error
from bapmos.metrics.error_map import ErrorMap
from bapmos.pictures.panel import REGION_ALPHA, draw_slice
from bapmos.pictures.scales import ADDED, MISSED, Scale, scales_for
from bapmos.pictures.view import View

_SETTINGS = {
    "text.parse_math": False,  # Organ names are the user's text, never mathematics.
    "figure.facecolor": "#14161a",
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.06,
}
_STYLE: list[Any] = ["default", "dark_background", _SETTINGS]
_COLUMNS = 3


def check_picture(path: str | Path, overwrite: bool = False) -> None:
    """Refuse, before any work, a path that could not take the picture."""
    if Path(path).suffix.lower() != ".png":
        raise BapmosError(f"Cannot write a picture as {path}. End the name in .png.")
    check_file_writable(path, overwrite)


def save_picture(
    path: str | Path,
    image: Image,
    segmentation: Segmentation,
    errors: Sequence[ErrorMap] = (),
    reference: Segmentation | None = None,
    overwrite: bool = False,
) -> None:
    """Write `draw_picture` as a PNG."""
    check_picture(path, overwrite)
    figure = draw_picture(image, segmentation, errors, reference)
    with whole_file(path, overwrite) as temporary, style.context(_STYLE):
        figure.savefig(temporary, dpi=130, facecolor=figure.get_facecolor())


def save_measured_error(
    path: str | Path,
    image: Image | None,
    prediction: Segmentation,
    reference: Segmentation,
    overwrite: bool = False,
) -> None:
    """`save_picture` with the error of each of the reference's organs; on black without `image`."""
    errors = [
        measure_error(organ.name, mask_named(prediction, organ.name), reference)
        for organ in reference.organs
    ]
    image = image or Image(np.zeros(reference.grid.shape, np.uint8), reference.grid)
    save_picture(path, image, prediction, errors, reference, overwrite)


def draw_picture(
    image: Image,
    segmentation: Segmentation,
    errors: Sequence[ErrorMap] = (),
    reference: Segmentation | None = None,
) -> Figure:
    """Up to six axial slices, the worst places among them, in a section for each kind of error.

    Everything is on the image's grid. With a `reference`, missed and added regions are shaded.
    """
    view = View.of(image, segmentation, reference)
    scales: Sequence[Scale | None] = scales_for(errors) or [None]
    slices = view.choose_slices(errors, _COLUMNS * (2 if len(scales) == 1 else 1))
    columns = 2 if len(slices) == 4 else min(len(slices), _COLUMNS)
    rows = -(-len(slices) // columns)
    across, down = view.limits(slices)
    _, step_j, step_i = slice_grid(view.orientation).sampling_kji
    tallness = np.clip(np.ptp(down) * step_j / (np.ptp(across) * step_i), 0.3, 1.6)
    width_inches = max(4.0 * columns, 6.5)
    keys_inches = 0.65 * bool(errors) + 0.3 * (reference is not None)
    height_inches = rows * (width_inches / columns * tallness + 0.2) + 0.3 + keys_inches
    with style.context(_STYLE):
        figure = Figure((width_inches, height_inches * len(scales)), layout="constrained")
        sections = figure.subfigures(len(scales), squeeze=False).ravel()
        for section, scale in zip(sections, scales, strict=True):
            # Beside a measured section, a predicted one leaves the reference out.
            compared = reference is not None and scale is scales[0]
            for n, k in enumerate(slices, 1):
                axes = section.add_subplot(rows, columns, n, xlim=across, ylim=down)
                draw_slice(axes, view, k, scale, compared)
            _explain(section, scale, compared, width_inches)
    return figure


def _explain(section: SubFigure, scale: Scale | None, compared: bool, width_inches: float) -> None:
    section.suptitle(scale.title if scale else "Contours", x=0.01, ha="left", weight="bold")
    if scale:
        ranked = scale.unit == "rank"
        bar = section.colorbar(
            scale.colours,
            ax=section.axes,
            location="bottom",
            label=scale.label,
            extend="neither" if ranked else "both" if scale.measured else "max",
            shrink=5 / width_inches,
            aspect=40,
            pad=0.02,
        )
        if ranked:
            bar.set_ticks([0, 1], labels=["least", "most"])
    if compared:
        keys: list[Artist] = [
            Line2D([], [], color="white", linewidth=0.8, linestyle="dashed", label="Reference"),
            Patch(color=MISSED, alpha=REGION_ALPHA + 0.2, label="Missed"),
            Patch(color=ADDED, alpha=REGION_ALPHA + 0.2, label="Added"),
        ]
        section.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
