"""The frames of a DICOM segmentation (SEG) as masks, through highdicom."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highdicom
import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.dicom.reading import frame_count, frame_value, parsing, read_dataset
from bapmos.files.dicom.source import Source
from bapmos.files.limits import check_size
from bapmos.files.placing import place, resample
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ


def seg_masks(organs: Sequence[Organ], image: Image | None, path: Path) -> Segmentation:
    """Each segment on the grid of `image`, or on the file's own. A fraction counts from a half."""
    what = f"The segments in {path}"
    source = Source.of(image) if image is not None else None
    with parsing(path):
        header = read_dataset(path)
        check_size(path, (header.Columns, header.Rows, 1), frame_count(header) // 8)
        positioned = frame_value(header, 0, "PlanePositionSequence", "ImagePositionPatient")
        seg = highdicom.seg.Segmentation.from_dataset(read_dataset(path, pixels=True), copy=False)
        measured = image is None or (image.grid.unit == "mm" and not image.grid.stack)
        if positioned and measured and seg.get_volume_geometry() is not None:
            own = _by_position(seg, organs, path)
        elif image is not None and source and source.grid.size_ijk[:2] == (seg.Columns, seg.Rows):
            masks = {organ.name: _by_reference(seg, organ, source) for organ in organs}
            grid = image.grid if source.shares_indices(image) else source.grid
            return place(Segmentation(tuple(organs), masks, grid), image.grid, what)
        else:
            raise BapmosError(
                f"{what} cannot be placed by position. Give the DICOM image that they refer to."
            )
    return own if image is None else resample(own, image.grid, what)


def _by_position(seg: Any, organs: Sequence[Organ], path: Path) -> Segmentation:
    geometry = seg.get_volume_geometry()
    k, j, i = geometry.spatial_shape
    check_size(path, (i, j, k), 1)
    step_k, step_j, step_i = (round(float(step), 6) for step in geometry.spacing)
    grid = Grid(
        (i, j, k),
        (step_i, step_j, step_k),
        tuple(map(float, geometry.position)),
        tuple((geometry.direction[:, ::-1].ravel() + 0.0).tolist()),
    )
    masks = {
        organ.name: seg.get_volume(segment_numbers=[organ.value]).array[..., 0] >= 0.5
        for organ in organs
    }
    return Segmentation(tuple(organs), masks, grid)


def _by_reference(seg: Any, organ: Organ, source: Source) -> np.ndarray:
    """For images without a regular grid: each frame lies on the slice that it names."""
    options = {
        "segment_numbers": [organ.value],
        "ignore_spatial_locations": True,
        "assert_missing_frames_are_empty": True,
    }
    if source.slices[0].frame_number is None:
        uids = [entry.instance_uid for entry in source.slices]
        frames = seg.get_pixels_by_source_instance(uids, **options)
    else:
        numbers = [entry.frame_number for entry in source.slices]
        frames = seg.get_pixels_by_source_frame(source.slices[0].instance_uid, numbers, **options)
    return frames[..., 0] >= 0.5
