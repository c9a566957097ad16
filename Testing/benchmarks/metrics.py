"""Time Dice, MSD and HD95 beside MONAI, surface-distance and SimpleITK, on one thread.

MONAI and surface-distance are not dependencies; whichever are installed take part:

    python -m pip install --no-deps monai surface-distance absl-py
    python Testing/benchmarks/metrics.py

Each library finds its surface distances once for both measures, on masks cropped to their bounds.
Their surfaces differ from ours, so their MSD is printed as a check on scale only.
"""

import time
import warnings
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import SimpleITK as sitk

from bapmos.metrics.surface import bounds, compare

GRIDS = [
    ((224, 224), (0.43, 0.43)),
    ((600, 600), (0.16, 0.16)),
    ((60, 100, 100), (0.8, 0.8, 0.8)),
    ((15, 600, 600), (5.0, 0.16, 0.16)),
    ((100, 600, 600), (0.5, 0.16, 0.16)),
]
SHIFTS_MM = (1.0, 4.0)
RADII_MM = (20, 18, 24)


def gland(shape, sampling, shift_mm=0.0, ripple_mm=0.0):
    """An ellipsoid the size of a prostate, moved along each axis and rippled."""
    axes = [
        ((index - size / 2) * step - shift_mm).astype(np.float32)
        for index, size, step in zip(np.indices(shape, sparse=True), shape, sampling, strict=True)
    ]
    radii = RADII_MM[-len(shape) :]
    rippled = [axis + ripple_mm * np.sin(axes[n - 1] / 4) for n, axis in enumerate(axes)]
    return sum((axis / radius) ** 2 for axis, radius in zip(rippled, radii, strict=True)) < 1


def summarise(first, second, distances):
    pooled = np.concatenate(distances)
    overlap = np.count_nonzero(first & second)
    dice = 2 * overlap / (np.count_nonzero(first) + np.count_nonzero(second))
    return dice, pooled.mean(), np.percentile(pooled, 95)


def ours(first, second, sampling):
    score = compare(first, second, sampling)
    return score.dice, score.msd, score.hd95


def with_monai(first, second, sampling):
    import torch
    from monai.metrics.utils import get_edge_surface_distance

    torch.set_num_threads(1)
    tensors = torch.from_numpy(first), torch.from_numpy(second)
    _, distances, _ = get_edge_surface_distance(*tensors, spacing=sampling, symmetric=True)
    return summarise(first, second, distances)


def with_surface_distance(first, second, sampling):
    from surface_distance import compute_surface_distances

    found = compute_surface_distances(first, second, sampling)
    distances = found["distances_gt_to_pred"], found["distances_pred_to_gt"]
    return summarise(first, second, distances)


def with_simpleitk(first, second, sampling):
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    edges, maps = [], []
    for mask in (first, second):
        image = sitk.GetImageFromArray(mask.view(np.uint8))
        image.SetSpacing(sampling[::-1])
        distance = sitk.SignedMaurerDistanceMap(image, squaredDistance=True, useImageSpacing=True)
        maps.append(sitk.GetArrayFromImage(distance))
        edges.append(maps[-1] == 0)
    squares = maps[0][edges[1]], maps[1][edges[0]]
    return summarise(first, second, [np.sqrt(np.abs(each)) for each in squares])


def cropped(method, first, second, sampling):
    window = bounds(first, second)
    return method(first[window].copy(), second[window].copy(), sampling)


def best_seconds(call):
    """The least processor time of three or more calls, and the result."""
    times = []
    while len(times) < 3 or sum(times) < 0.2:
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


def installed_baselines():
    warnings.simplefilter("ignore")  # MONAI warns of its own deprecations at each call.
    methods = {
        "monai": with_monai,
        "surface_distance": with_surface_distance,
        "SimpleITK": with_simpleitk,
    }
    return {module: partial(cropped, m) for module, m in methods.items() if find_spec(module)}


def main():
    baselines = installed_baselines()
    for module in baselines:
        print(module, version(module))
    print("\nMilliseconds (MSD in mm), and the fastest baseline's time over ours")
    methods = {"bapmos": ours} | baselines
    print(f"{'size':16}{'shift':>5}", *(f"{name:>17}" for name in methods), "  ratio")
    for shape, sampling in GRIDS:
        truth = gland(shape, sampling)
        for shift_mm in SHIFTS_MM:
            prediction = gland(shape, sampling, shift_mm, ripple_mm=1.0)
            timed = [
                best_seconds(partial(m, prediction, truth, sampling)) for m in methods.values()
            ]
            cells = [f"{1000 * seconds:10.2f} ({scores[1]:.2f})" for seconds, scores in timed]
            ratio = min(seconds for seconds, _ in timed[1:]) / timed[0][0]
            size = " x ".join(map(str, shape[::-1]))
            print(f"{size:16}{shift_mm:5}", *cells, f"{ratio:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
