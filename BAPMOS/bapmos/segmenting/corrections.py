"""Changes to a contour that stay near the click or the edge that asked for them."""

from collections.abc import Sequence

import numpy as np

from bapmos.geometry.field import Field, Rect, centres
from bapmos.geometry.masks import largest, radius, signed_depth
from bapmos.metrics.surface import boundary
from bapmos.prompts.geometry import Click

Sampling = tuple[float, float]
# A click reaches this far along the contour: so many times its distance from the contour, plus a
# share of the organ's radius, and no more than another share.
_REACH = (4.0, 0.3, 1.2)
# People click inside what is wrong, not on its rim, so the contour goes past the click by this
# share of the click's distance, up to a share of the organ's radius.
_OVERSHOOT = (0.6, 0.15)


def honours(mask: np.ndarray, click: Click) -> bool:
    """Whether the clicked pixel is on the right side."""
    return bool(mask[click.row, click.column]) == click.positive


def nearest_edge(mask: np.ndarray, click: Click, sampling: Sampling) -> np.ndarray:
    """The way from a click to the nearest pixel across the mask's edge; none if it is full."""
    window = Rect.around(mask).grown(0, 2).window(mask.shape)
    across = mask[window] != mask[click.row, click.column]
    if not across.any():
        return np.zeros(2)
    corner = window[0].start - click.row, window[1].start - click.column
    ways = (np.argwhere(boundary(across)) + corner) * sampling
    return ways[np.argmin(np.hypot(*ways.T))]


def apply_click(
    mask: np.ndarray,
    click: Click,
    proposal: Field | None,
    earlier: Sequence[Click],
    sampling: Sampling,
    least_reach: float = _REACH[1],
) -> np.ndarray:
    """Move the nearest stretch of a contour past `click`, and past none of the `earlier` ones.

    Where the decoder's `proposal` goes further in the same direction, the stretch follows it.
    """
    size = radius(mask, sampling)
    nearest = nearest_edge(mask, click, sampling)
    gap = float(np.hypot(*nearest))
    reach = max(min(_REACH[0] * gap + least_reach * size, _REACH[2] * size), 3 * max(sampling))
    spot = np.array([click.row, click.column]) + 0.5
    extent = (np.abs(nearest) + 2 * reach) / sampling + 4
    window = Rect.centred(spot + nearest / sampling / 2, extent).window(mask.shape)
    rows, columns = centres(window)
    here = click.row - window[0].start, click.column - window[1].start

    def offsets(point: Click) -> np.ndarray:
        down, across = rows[:, None] - point.row - 0.5, columns - point.column - 0.5
        return np.stack(np.broadcast_arrays(down * sampling[0], across * sampling[1]))

    # From here on, `side` is what the click belongs to: the organ, or the rest.
    side = mask[window] == click.positive
    depth = signed_depth(side, sampling)
    offset = offsets(click)
    if not side.any():
        depth[:] = -min(sampling)
    along = np.clip(np.tensordot(nearest, offset, 1) / max(gap**2, 1e-9), 0, 1)
    aside = np.hypot(*(offset - along * nearest[:, None, None]))
    weight = np.clip(1 - (aside / reach) ** 2, 0, 1) ** 2
    opposed = [other for other in earlier if other.positive != click.positive]
    for other in opposed:
        apart = np.hypot(*offsets(other))
        weight *= np.clip(apart / max(apart[here], 1e-9), 0, 1) ** 2 if apart[here] else 1
    if proposal is not None:
        proposed = signed_depth((proposal.at(rows, columns) > 0) == click.positive, sampling)
        depth += weight * np.clip(proposed - depth, 0, 2 * gap)
    past = max(min(_OVERSHOOT[0] * gap, _OVERSHOOT[1] * size), min(sampling) / 2)
    depth += weight * max(past - depth[here], 0)
    corrected = mask.copy()
    corrected[window] ^= largest((depth > 0) & ~side, 0, np.hypot(*offset) == 0)
    return corrected


def moved_edges(old: Rect, new: Rect) -> np.ndarray:
    """Which of top, left, bottom and right differ."""
    return np.abs(new.edges - old.edges) > 0.5


def move_edges(
    mask: np.ndarray, old: Rect, new: Rect, fresh: np.ndarray, sampling: Sampling
) -> np.ndarray:
    """Bring a contour to the edges that moved between two boxes, and leave its far side alone.

    Near those edges it takes the shape of `fresh`, the contour of the new box.
    """
    moved = moved_edges(old, new)
    window = Rect.around(mask).hull(new.hull(Rect.around(fresh))).grown(0, 2).window(mask.shape)
    rows, columns = centres(window)
    bounds = Rect.around(fresh)
    target = Rect(*np.where(moved, new.edges, bounds.edges).tolist())
    shape = Field(signed_depth(fresh[window], sampling), Rect.covering(window))
    if target.size.min() > 0:
        shape = shape.moved(bounds, target)
    down = ((rows - new.centre[0]) / new.size[0] * 2)[:, None]
    across = (columns - new.centre[1]) / new.size[1] * 2
    weight = np.zeros((len(rows), len(columns)))
    for nearness, has_moved in zip((-down, -across, down, across), moved, strict=True):
        weight = np.maximum(weight, has_moved * np.clip(1.25 * nearness, 0, 1))
    depth = signed_depth(mask[window], sampling)
    result = mask.copy()
    result[window] = depth + weight * (shape.at(rows, columns) - depth) > 0
    return result
