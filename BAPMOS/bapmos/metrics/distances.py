"""Exact distances between sparse sets of pixels, such as two boundaries.

A distance transform makes one pass along each axis, over every pixel and to any distance. Here
only the pass along I is whole. The pass along K goes no deeper than the queries need, and the
one along J is made at the queries alone. The cost grows with the distances, mostly small ones.
"""

import math
from collections.abc import Sequence

import numpy as np

# Values in one array operation: enough to hide Python's overhead, few enough to stay in cache.
_SLAB, _LOOKUPS = 200_000, 12_000


def distances_to(target: np.ndarray, source: np.ndarray, sampling: Sequence[float]) -> np.ndarray:
    """How far each true pixel of `source`, in array order, is from the nearest of `target`.

    The masks are 2D or 3D, `sampling` is the step along each axis, and `target` is not empty.
    """
    if target.ndim == 2:
        target, source, sampling = target[None], source[None], (1.0, *sampling)
    depth, height, width = target.shape
    # In steps along I, squares are whole numbers wherever possible, and so exact in float32.
    step_k, step_j = float(sampling[0] / sampling[2]), float(sampling[1] / sampling[2])
    nearest = _nearest_in_row(target)
    k, j, i = np.unravel_index(np.flatnonzero(source), source.shape)
    squares = np.empty(i.size)

    # After the pass along I, columns are independent: take a slab of them at a time.
    columns = min(max(_SLAB // (depth * height), 32), width)
    slab_of = (i // columns).astype(np.uint16)
    reach = 1
    for slab in np.flatnonzero(np.bincount(slab_of)).tolist():
        start, asked = slab * columns, np.flatnonzero(slab_of == slab)
        span = np.arange(start, min(start + columns, width), dtype=np.float32)
        table = nearest[:, :, start : start + columns].copy()
        table -= np.tile(span, (height, 1))
        table *= table
        # Flat indices into the array that `_search_rows` makes.
        queries = ((j[asked] + 1) * depth + k[asked]) * span.size + i[asked] - start
        squares[asked] = found = _search_slab(table, queries, step_k, step_j, reach)
        reach = int(math.sqrt(found.max()) / step_k)  # The next slab will need about the same.
    return np.sqrt(squares) * sampling[2]


def _nearest_in_row(target: np.ndarray) -> np.ndarray:
    """The I of the nearest target in each pixel's row; infinite if the row has none."""
    width = target.shape[2]
    pixels = np.flatnonzero(target)
    rows, columns = np.divmod(pixels, width)
    # Each target pixel owns a run that starts at its row's start or half way from the last one.
    edges = np.concatenate([[0], rows[1:] * width, [target.size]])
    np.copyto(edges[1:-1], (pixels[:-1] + pixels[1:]) // 2 + 1, where=rows[:-1] == rows[1:])
    nearest = np.repeat(columns.astype(np.float32), np.diff(edges)).reshape(-1, width)
    nearest[np.bincount(rows, minlength=len(nearest)) == 0] = np.inf
    return nearest.reshape(target.shape)


def _search_slab(
    table: np.ndarray, queries: np.ndarray, step_k: float, step_j: float, reach: int
) -> np.ndarray:
    """The least squared distances, looking `reach` slices each way and then further if need be."""
    last = len(table) - 1
    spread, shifted = (table.copy(), np.empty_like(table)) if last else (table, table)
    best = np.empty(queries.size, np.float32)
    active, done = np.arange(queries.size), 0
    while active.size:
        reach = min(reach, last)
        for dk in range(done + 1, reach + 1):
            np.add(table, (dk * step_k) ** 2, out=shifted)
            np.minimum(spread[dk:], shifted[:-dk], out=spread[dk:])
            np.minimum(spread[:-dk], shifted[dk:], out=spread[:-dk])
        # Nothing in the slices beyond is closer than this.
        limit = (reach + 1) * step_k if reach < last else math.inf
        best[active] = found = _search_rows(spread, queries[active], step_j, limit)
        active = active[found > limit**2]
        done, reach = reach, reach + 1 + reach // 2
    return best


def _search_rows(table: np.ndarray, queries: np.ndarray, step_j: float, limit: float) -> np.ndarray:
    """The least squared distances along J, nearest rows first, exact up to `limit`."""
    depth, height, width = table.shape
    # With J outermost, a search that leaves the image is clipped to an infinite end.
    by_row = np.empty((height + 2, depth, width), np.float32)
    by_row[0] = by_row[-1] = np.inf
    by_row[1:-1] = table.swapaxes(0, 1)
    order = np.arange(1, 2 * int(min(limit / step_j, height)) + 2)
    dj = order // 2 * (order % 2 * 2 - 1)
    offsets, squares = dj * depth * width, ((dj * step_j) ** 2).astype(np.float32)
    best = np.full(queries.size, np.inf, np.float32)
    active, done = np.arange(queries.size), 0
    while active.size:
        rows = slice(done, done + max(_LOOKUPS // active.size, 9))
        found = by_row.take(offsets[rows, None] + queries[active], mode="clip")
        found += squares[rows, None]
        best[active] = lowest = np.minimum(best[active], found.min(axis=0))
        done = rows.stop
        if done >= dj.size:
            break
        active = active[lowest > squares[done]]
    return best
