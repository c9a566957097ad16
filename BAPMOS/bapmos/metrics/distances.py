"""Exact distances between sparse sets of pixels, such as two boundaries.

A distance transform pays for every pixel, and a KD-tree about a microsecond for every query.
Here only the transform's first pass is made, along each row. A query then looks at the rows around
its own, nearest first, until none can hold anything closer. The few far queries go to a KD-tree.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

# About how many rows a query can search in the time that a KD-tree would take, in 2D and in 3D.
_ROWS_2D, _ROWS_3D = 200, 3000
# Queries, and look-ups, in one array operation: enough to hide Python, few enough to stay in cache.
_QUERIES, _LOOKUPS = 4096, 12_000


def distances_to(target: np.ndarray, source: np.ndarray, sampling: Sequence[float]) -> np.ndarray:
    """How far each true pixel of `source`, in array order, is from the nearest of `target`.

    The masks are 2D or 3D, `sampling` is the step along each axis, and `target` is not empty.
    """
    if target.ndim == 2:
        target, source, sampling = target[None], source[None], (1.0, *sampling)
    depth, height, width = target.shape
    steps = np.array(sampling, float) / sampling[2]
    dk, dj, squares, reach = _rows_around(depth, height, steps[0], steps[1])
    # Empty rows keep a search from running into the next slice, and end it at the array's ends.
    padded_height = 1 + height + max(int(dj.max()), 1)
    table = _squares_along_rows(target, padded_height)
    offsets = (dk * padded_height + dj) * width

    pixels = np.flatnonzero(source)
    queries = pixels + (pixels // (height * width) * (padded_height - height) + 1) * width
    best = np.full(queries.size, np.inf, np.float32)
    for start in range(0, queries.size, _QUERIES):
        chunk = slice(start, start + _QUERIES)
        _search(table, offsets, squares, queries[chunk], best[chunk])

    distances = np.sqrt(best, dtype=float)
    far = distances > reach
    if far.any():
        known, asked = (
            np.stack(np.unravel_index(flat, target.shape), axis=1) * steps
            for flat in (np.flatnonzero(target), pixels[far])
        )
        tree = KDTree(known, leafsize=64, balanced_tree=False, compact_nodes=False)
        distances[far] = tree.query(asked)[0]
    return distances * sampling[2]


def _rows_around(
    depth: int, height: int, step_k: float, step_j: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The K and J offsets of all rows within a reach, nearest first, their squares, and it."""
    reach = _ROWS_2D / 2 * step_j if depth == 1 else (_ROWS_3D * step_k * step_j / np.pi) ** 0.5
    last_k, last_j = min(int(reach / step_k), depth - 1), min(int(reach / step_j), height - 1)
    dk, dj = np.divmod(np.arange((2 * last_k + 1) * (2 * last_j + 1)), 2 * last_j + 1)
    dk, dj = dk - last_k, dj - last_j
    squares = (dk * step_k) ** 2 + (dj * step_j) ** 2
    order = np.argsort(squares)[: np.count_nonzero(squares <= reach**2)]
    return dk[order], dj[order], squares[order].astype(np.float32), reach


def _squares_along_rows(target: np.ndarray, padded_height: int) -> np.ndarray:
    """The squared count of pixels to the nearest target in the same row, flat, from row 1 on."""
    depth, height, width = target.shape
    pixels = np.flatnonzero(target)
    rows, columns = np.divmod(pixels, width)
    # Each target pixel owns a run that starts at its row's start or half way from the last one.
    edges = np.concatenate([[0], rows[1:] * width, [target.size]])
    np.copyto(edges[1:-1], (pixels[:-1] + pixels[1:]) // 2 + 1, where=rows[:-1] == rows[1:])
    nearest = np.repeat(columns.astype(np.float32), np.diff(edges)).reshape(-1, width)
    nearest -= np.arange(width, dtype=np.float32)
    nearest[np.bincount(rows, minlength=depth * height) == 0] = np.inf
    table = np.empty((depth, padded_height, width), np.float32)
    table[:, 0] = table[:, 1 + height :] = np.inf
    np.square(nearest.reshape(target.shape), out=table[:, 1 : 1 + height])
    return table.ravel()


def _search(
    table: np.ndarray,
    offsets: np.ndarray,
    squares: np.ndarray,
    queries: np.ndarray,
    best: np.ndarray,
) -> None:
    """Lower each query's `best` squared distance to the least in the rows at `offsets`."""
    active, done = np.arange(queries.size), 0
    while active.size:
        rows = slice(done, done + max(_LOOKUPS // active.size, 12))
        found = table.take(offsets[rows, None] + queries[active], mode="clip")
        found += squares[rows, None]
        best[active] = lowest = np.minimum(best[active], found.min(axis=0))
        done = rows.stop
        if done >= offsets.size:
            return
        active = active[lowest > squares[done]]
