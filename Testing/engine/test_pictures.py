from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from matplotlib.text import Text

from bapmos.errors import BapmosError
from bapmos.geometry.image import Image
from bapmos.metrics.boundary_error import measure_error
from bapmos.pictures.contours import draw_picture, save_picture
from support.stored import block, segmentation_of, stored_otherwise


def image_of(segmentation):
    return Image(sum(segmentation.masks.values()).astype(np.int16), segmentation.grid)


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.fixture
def case():
    """A contour that bulges by 2 mm on slice 7 and misses slice 17."""
    reference = segmentation_of(Prostate=block(slice(2, 18)))
    mask = block(slice(2, 17)) | block(7, slice(8, 10), slice(14, 18))
    return image_of(reference), segmentation_of(Prostate=mask), reference


def error_of(segmentation, reference):
    return measure_error("Prostate", segmentation.masks["Prostate"], reference)


def test_the_worst_place_and_a_missed_slice_are_shown_in_true_proportion(case):
    image, segmentation, reference = case
    figure = draw_picture(image, segmentation, [error_of(segmentation, reference)], reference)
    expected = {"Slice 7", "+2.0 mm", "Slice 17", "Prostate (missed)", "Missed", "Added"}
    assert expected <= set(texts(figure))
    assert figure.axes[0].get_aspect() == 0.25 / 0.5


def test_measured_and_predicted_error_get_their_own_sections_and_words(case):
    image, segmentation, reference = case
    measured = error_of(segmentation, reference)
    errors = [replace(measured, kind="predicted"), measured]
    first, second = (
        " ".join(texts(section)) for section in draw_picture(image, segmentation, errors).subfigs
    )
    assert ("Measured" in first, "Predicted" in first) == (True, False)
    assert ("Measured" in second, "Predicted" in second) == (False, True)
    assert "Expected distance (mm)" in second


def test_a_ranking_never_shows_a_distance(case):
    image, segmentation, reference = case
    error = replace(error_of(segmentation, reference), kind="predicted", unit="rank")
    shown = " ".join(texts(draw_picture(image, segmentation, [error])))
    assert "ranking only" in shown
    assert "2.0" not in shown


def test_a_volume_looks_the_same_however_it_is_stored(case):
    drawn = []
    for segmentation, reference in (case[1:], [stored_otherwise(each, 1) for each in case[1:]]):
        errors = [error_of(segmentation, reference)]
        figure = draw_picture(image_of(reference), segmentation, errors, reference)
        drawn.append([axes.collections[-1].get_edgecolor().tolist() for axes in figure.axes[:6]])
    assert drawn[0] == drawn[1]


@pytest.mark.parametrize("masks", [{}, {r"$\broken{$": block(0, shape=(1, 20, 22))}])
def test_any_name_and_no_contour_at_all_make_a_png_that_is_not_overwritten(tmp_path, masks):
    blank = segmentation_of((None,) * 3, A=np.zeros((1, 20, 22), bool))
    segmentation = segmentation_of((None,) * 3, **masks) if masks else blank
    path = tmp_path / "picture.png"

    save_picture(path, image_of(blank), segmentation)

    with PIL.Image.open(path) as picture:
        assert picture.format == "PNG"
    with pytest.raises(BapmosError, match="already exists"):
        save_picture(path, image_of(blank), segmentation)
