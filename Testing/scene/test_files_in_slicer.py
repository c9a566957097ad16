import numpy as np
import pytest
import slicer

from bapmos.files.export import write_segmentation
from bapmos.files.labels import read_segmentation
from support.contoured import GRID, assert_same_in_space, contoured, oblique


@pytest.mark.parametrize("names", [("Prostate",), ("Prostate", "Harnröhre", "Rectum", "Bladder")])
def test_slicer_opens_our_segments_and_we_open_what_it_saves(scene, tmp_path, names):
    image, contours = contoured(grid=oblique(GRID, 0), names=names)
    write_segmentation(contours, tmp_path / "ours.seg.nrrd", image)
    logic = slicer.modules.segmentations.logic()
    node = logic.LoadSegmentationFromFile(str(tmp_path / "ours.seg.nrrd"))
    segments = [node.GetSegmentation().GetNthSegment(n) for n in range(len(names))]
    assert tuple(segment.GetName() for segment in segments) == names
    assert np.allclose([s.GetColor() for s in segments], [o.color for o in contours.organs])
    assert "SCT^41216001^Prostate" in segments[0].GetTerminology()

    storage = node.GetStorageNode()
    for cropped in (False, True):
        storage.SetCropToMinimumExtent(cropped)
        storage.SetFileName(str(tmp_path / "theirs.seg.nrrd"))
        assert storage.WriteData(node)
        assert_same_in_space(read_segmentation(tmp_path / "theirs.seg.nrrd", image), contours)
