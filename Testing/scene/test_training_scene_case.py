import numpy as np
import pytest

from bapmos.datasets.adding import add_case
from bapmos.datasets.dataset import scan_dataset
from bapmos.errors import BapmosError
from bapmos.organs import declare
from bapmos.worker.messages import Contours
from BAPMOSLib.Case import Case
from BAPMOSLib.Volumes import addVolume, imageOf
from BAPMOSLib.Workspace import addReference
from BAPMOSTrainingLib.SceneCase import toAdd
from support.contoured import assert_same_masks, contoured


def test_any_segmentation_of_the_volume_is_added_as_it_is(scene, tmp_path):
    image, contours = contoured()
    volume = addVolume(image, "scan")
    request = toAdd(tmp_path, volume, addReference(volume, Contours.of(contours)), None)
    add_case(request.folder, request.image, request.contours.dense())
    added, drawn = scan_dataset(tmp_path).cases[0].load()
    assert np.array_equal(added.pixels, image.pixels)
    assert added.grid.spacing_mm == image.grid.spacing_mm
    assert_same_masks(drawn, contours)


def test_contours_that_are_not_this_scans_truth_are_refused(scene, tmp_path):
    image, contours = contoured()
    volume, other = addVolume(image, "scan"), addVolume(contoured(1)[0], "same grid")
    drawn = addReference(volume, Contours.of(contours))
    case = Case(volume, imageOf(volume), declare(["Prostate"]))
    with pytest.raises(BapmosError, match="another volume"):
        toAdd(tmp_path, other, drawn, None)
    with pytest.raises(BapmosError, match="Only accepted"):
        toAdd(tmp_path, volume, case.node, None)
    with pytest.raises(BapmosError, match="Choose both"):
        toAdd(tmp_path, volume, None, None)
    drawn.GetSegmentation().GetNthSegment(1).SetName("prostate")
    with pytest.raises(BapmosError, match="same name"):
        toAdd(tmp_path, volume, drawn, None)
