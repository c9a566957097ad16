from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage

from bapmos.errors import BapmosError
from bapmos.organs import nested
from bapmos.phantom.scan import make_phantom


@pytest.fixture(scope="module", params=range(6))
def patient(request):
    return make_phantom(request.param, (128, 128, 24))


def volumes_cc(truth):
    voxel_cc = np.prod(truth.grid.spacing_mm) / 1000
    return {name: mask.sum() * voxel_cc for name, mask in truth.masks.items()}


def test_a_seed_is_one_patient():
    (first, truth), (again, _), (other, other_truth) = (
        make_phantom(seed, (64, 64, 8)) for seed in (1, 1, 2)
    )
    assert first.digest == again.digest != other.digest
    assert (truth.masks["Prostate"] != other_truth.masks["Prostate"]).any()


def test_anatomy_and_field_of_view_do_not_depend_on_size():
    _, coarse = make_phantom(3, (64, 40, 4))
    _, fine = make_phantom(3, (192, 120, 12))
    assert np.allclose(fine.grid.ijk_to_lps @ [1, 1, 1, 1], coarse.grid.ijk_to_lps @ [0, 0, 0, 1])
    for name, mask in coarse.masks.items():
        assert np.mean(fine.masks[name][1::3, 1::3, 1::3] != mask) < 1e-3


def test_a_full_size_slice_has_a_scanners_pixels():
    image, _ = make_phantom(0, (600, 600, 1))
    assert image.pixels.dtype == np.uint8
    assert image.grid.unit == "mm"
    assert 0.15 <= image.grid.spacing_mm[0] <= 0.2


def test_the_smallest_volume_shows_every_organ():
    for seed in range(20):
        _, truth = make_phantom(seed, (64, 64, 8))
        assert all(mask.any() for mask in truth.masks.values())


def test_organs_have_realistic_sizes_and_places(patient):
    _, truth = patient
    assert 18 < volumes_cc(truth)["Prostate"] < 60
    areas_px = truth.masks["Urethra"].sum(axis=(1, 2))
    diameter_px = 2 * np.sqrt(np.median(areas_px[areas_px > 0]) / np.pi)
    assert 4.7 < diameter_px * truth.grid.spacing_mm[0] < 7.3
    centre_kji = {name: ndimage.center_of_mass(mask) for name, mask in truth.masks.items()}
    assert centre_kji["Bladder"][0] > centre_kji["Prostate"][0]
    assert centre_kji["Bladder"][1] < centre_kji["Prostate"][1] < centre_kji["Rectum"][1]


def test_only_the_urethra_overlaps_the_prostate_and_it_goes_on_beyond(patient):
    _, truth = patient
    for a, b in combinations(truth.organs, 2):
        assert (truth.masks[a.name] & truth.masks[b.name]).any() == nested(a, b)
    assert truth.masks["Urethra"][0].any()
    assert not truth.masks["Prostate"][0].any()


def test_the_best_grey_window_fails_to_find_the_prostate(patient):
    image, truth = patient
    prostate = truth.masks["Prostate"]
    for pixels in (image.pixels, ndimage.gaussian_filter(image.pixels, (0, 2, 2))):
        hits, picked = (
            np.bincount(values, minlength=256).cumsum()
            for values in (pixels[prostate], pixels.ravel())
        )
        low, high = np.triu_indices(256, 1)
        dice = 2 * (hits[high] - hits[low]) / (picked[high] - picked[low] + prostate.sum())
        assert dice.max() < 0.5


def test_every_organ_stands_out_from_what_lies_around_it(patient):
    image, truth = patient
    in_fan = image.pixels > 0
    for name, mask in truth.masks.items():
        around = ndimage.binary_dilation(mask, np.ones((1, 3, 3)), iterations=2) & ~mask
        contrast = image.pixels[around & in_fan].mean() - image.pixels[mask & in_fan].mean()
        assert contrast > 15, name


@pytest.mark.parametrize(("seed", "size_ijk"), [(-1, (64, 64, 8)), (0, (64, 64, 0))])
def test_an_impossible_phantom_is_refused(seed, size_ijk):
    with pytest.raises(BapmosError, match="Use a seed"):
        make_phantom(seed, size_ijk)
