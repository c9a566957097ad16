import numpy as np
import pytest
from scipy import ndimage

from bapmos.metrics.distances import distances_to


@pytest.mark.parametrize(
    "shape", [(1, 1), (300, 9), (1, 40, 30), (70, 70, 3), (9, 1, 50), (40, 90, 130)]
)
@pytest.mark.parametrize("seed", range(8))
def test_distances_near_and_far_match_a_distance_transform(shape, seed):
    rng = np.random.default_rng(seed)
    sampling = np.exp(rng.uniform(-2, 1.6, len(shape)))
    target, source = np.zeros(shape, bool), rng.random(shape) < 0.6
    target.flat[rng.integers(target.size, size=3**seed)] = True

    expected = ndimage.distance_transform_edt(~target, sampling)[source]

    np.testing.assert_allclose(distances_to(target, source, sampling), expected, rtol=2e-7)
