"""Drawing one slice, in canonical pixel coordinates."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from skimage.measure import find_contours

from bapmos.metrics.alignment import slice_grid, stored_slice
from bapmos.metrics.error_map import ErrorMap
from bapmos.pictures.scales import ADDED, MISSED, Scale
from bapmos.pictures.view import Layer, View

REGION_ALPHA = 0.4
UNSCORED = "#a0a0a0"
_HALO = [withStroke(linewidth=2.2, foreground="black")]
_MARKED_PLACES = 3


def draw_slice(
    axes: Axes, view: View, k: int, scale: Scale | None, with_reference: bool = True
) -> None:
    """Slice `k` within the limits that `axes` has, its contours coloured by `scale` if given."""
    plane = slice_grid(view.orientation)
    _, step_j, step_i = plane.sampling_kji
    darkest, brightest = np.percentile(view.pixels[k].astype(np.float32), (1, 99.5))
    # Leaving white unused lets pale contours stand out on bright tissue.
    white = darkest + 1.2 * (brightest - darkest) if brightest > darkest else darkest + 1
    axes.imshow(view.pixels[k], "gray", vmin=darkest, vmax=white, interpolation="bilinear")
    errors = {error.organ.casefold(): error for error in (scale.errors if scale else ())}
    for key, layer in view.layers.items():
        compared = with_reference and layer.labelled[k]
        if compared:
            _draw_reference(axes, layer, k)
        lines = _lines(layer.mask[k])
        if not (scale and key in errors and _draw_error(axes, view, k, lines, errors[key], scale)):
            colour = UNSCORED if scale else layer.organ.color
            axes.add_collection(LineCollection(lines, colors=[colour], linewidths=1.6))
        named = layer.mask[k] if lines or not compared else layer.truth[k]
        _draw_name(axes, named, layer.organ.name if lines else f"{layer.organ.name} (missed)")
    if len(view.pixels) > 1:
        word = "Frame" if view.orientation.stored.stack else "Slice"
        axes.set_title(f"{word} {stored_slice(view.orientation, k)}", fontsize=10, loc="left")
    if plane.unit == "mm":
        _draw_ruler(axes, step_i)
    axes.set_aspect(step_j / step_i)
    axes.set_axis_off()


def _lines(mask: np.ndarray) -> list[np.ndarray]:
    """Closed lines of I, J around `mask`, the pixels' steps smoothed."""
    lines = []
    for line in find_contours(np.pad(mask, 1), 0.5) if mask.any() else ():
        smooth = gaussian_filter1d(line[:-1, ::-1] - 1, min(1.2, len(line) / 16), 0, mode="wrap")
        lines.append(np.concatenate([smooth, smooth[:1]]))
    return lines


def _draw_reference(axes: Axes, layer: Layer, k: int) -> None:
    mask, truth = layer.mask[k], layer.truth[k]
    regions = np.zeros((*mask.shape, 4), np.float32)
    regions[truth & ~mask] = to_rgba(MISSED, REGION_ALPHA)
    regions[mask & ~truth] = to_rgba(ADDED, REGION_ALPHA)
    if regions.any():
        axes.imshow(regions, interpolation="nearest")
    axes.add_collection(
        LineCollection(_lines(truth), colors="white", linewidths=0.8, linestyles="dashed")
    )


def _draw_error(
    axes: Axes, view: View, k: int, lines: list[np.ndarray], error: ErrorMap, scale: Scale
) -> bool:
    """Colour `lines` by the nearest of the error's points. False if it has none on this slice."""
    here = error.points_ijk[:, view.orientation.axes_ijk[2]] == stored_slice(view.orientation, k)
    if not lines or not here.any():
        return False
    points = [view.orientation.index_to_canonical(ijk)[:2] for ijk in error.points_ijk[here]]
    segments = np.concatenate([np.stack([line[:-1], line[1:]], axis=1) for line in lines])
    middles = segments.mean(axis=1)
    colours = scale.colours.to_rgba(error.values[here][KDTree(points).query(middles)[1]])
    if scale.measured:
        axes.add_collection(LineCollection(lines, colors="black", linewidths=3.4))
        axes.add_collection(
            LineCollection(list(segments), colors=colours, linewidths=2.2, capstyle="round")
        )
    else:
        travelled = np.cumsum(np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1))
        _, dots = np.unique(travelled // (np.ptp(axes.get_xlim()) / 56), return_index=True)
        across, down = middles[dots].T
        axes.scatter(across, down, s=20, c=colours[dots], edgecolors="black", linewidths=0.4)
    for rank, place in enumerate(error.places[:_MARKED_PLACES], 1):
        i, j, place_k = view.orientation.index_to_canonical(place.ijk)
        if place_k == k:
            size = f"{place.error:+.1f}" if scale.measured else f"about {place.error:.1f}"
            text = f"doubt {rank}" if scale.unit == "rank" else f"{size} {scale.unit}"
            _mark(axes, i, j, text, "o" if scale.measured else "D")
    return True


def _mark(axes: Axes, i: int, j: int, text: str, marker: str) -> None:
    axes.plot(i, j, marker, ms=11, mfc="none", mec="white", mew=1.2, path_effects=_HALO)
    # Outwards, clear of the contour, unless that would leave the panel.
    across = (i - axes.get_xlim()[0]) / np.ptp(axes.get_xlim())
    side = 1 if across < 0.3 or 0.5 < across < 0.7 else -1
    _write(axes, text, (i, j), (9 * side, 0), ha="left" if side > 0 else "right", weight="bold")


def _draw_name(axes: Axes, mask: np.ndarray, name: str) -> None:
    """Inside the organ's lower edge, or above an organ too narrow to hold it."""
    rows, columns = np.nonzero(mask)
    if rows.size:
        middle = np.sort(columns)[columns.size // 2]
        crossed = rows[columns == middle]
        if np.ptp(columns) < np.ptp(axes.get_xlim()) / 6:
            _write(axes, name, (middle, crossed.min()), (0, 10), ha="center")
        else:
            row = max(crossed.mean(), crossed.max() - np.ptp(axes.get_ylim()) / 22)
            _write(axes, name, (middle, row), (0, 0), ha="center")


def _draw_ruler(axes: Axes, step_mm: float) -> None:
    width_mm = np.ptp(axes.get_xlim()) * step_mm
    length_mm = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, width_mm)[1]
    end = 0.04 + length_mm / width_mm
    axes.plot([0.04, end], [0.04, 0.04], "w", transform=axes.transAxes, solid_capstyle="butt")
    _write(axes, f"{length_mm:g} mm", (0.04, 0.04), (0, 8), xycoords="axes fraction")


def _write(
    axes: Axes, text: str, at: tuple[float, float], offset: tuple[float, float], **style: Any
) -> None:
    note = axes.annotate(
        text, at, offset, textcoords="offset points", va="center", fontsize=8.5, **style
    )
    note.set(path_effects=_HALO, in_layout=False)
