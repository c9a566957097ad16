"""The frames of a DICOM segmentation (SEG) as masks, through highdicom."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highdicom
import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.dicom.reading import frame_count, frame_value, parsing, read_dataset
from bapmos.files.dicom.source import Source
from bapmos.files.endings import damaged
from bapmos.files.limits import check_size
from bapmos.files.placing import place, resample
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ


def seg_masks(organs: Sequence[Organ], image: Image | None, path: Path) -> Segmentation:
    """Each segment on the grid of `image`, or on the file's own. A fraction counts from a half."""
    what = f"The segments in {path}"
    source = Source.of(image) if image is not None else None
    measured = image is None or (image.grid.unit == "mm" and not image.grid.stack)
    with parsing(path):
        seg = _read(path)
        if measured and (grid := _grid(seg, path)):
            volumes = (seg.get_volume(segment_numbers=[organ.value]) for organ in organs)
            masks = {o.name: v.array[..., 0] >= 0.5 for o, v in zip(organs, volumes, strict=True)}
        elif image is not None and source and source.grid.size_ijk[:2] == (seg.Columns, seg.Rows):
            masks = {organ.name: _by_reference(seg, organ, source) for organ in organs}
            grid = image.grid if source.shares_indices(image) else source.grid
            return place(Segmentation(tuple(organs), masks, grid), image.grid, what)
        else:
            raise BapmosError(
                f"{what} cannot be placed by position. Give the DICOM image that they refer to."
            )
    own = Segmentation(tuple(organs), masks, grid)
    return own if image is None else resample(own, image.grid, what)


def seg_grid(path: Path) -> Grid | None:
    """The grid of a segmentation's frames, if they lie on one."""
    with parsing(path):
        return _grid(_read(path), path)


def _read(path: Path) -> Any:
    header = read_dataset(path)
    frame_bytes = frame_count(header) * header.BitsAllocated // 8
    check_size(path, (header.Columns, header.Rows, 1), frame_bytes)
    dataset = read_dataset(path, pixels=True)
    if not dataset.get("PixelData"):
        raise damaged(path, "DICOM")
    return highdicom.seg.Segmentation.from_dataset(dataset, copy=False)


def _grid(seg: Any, path: Path) -> Grid | None:
    positioned = frame_value(seg, 0, "PlanePositionSequence", "ImagePositionPatient")
    geometry = seg.get_volume_geometry() if positioned else None
    if geometry is None:
        return None
    k, j, i = geometry.spatial_shape
    check_size(path, (i, j, k), 1)
    step_k, step_j, step_i = (round(float(step), 6) for step in geometry.spacing)
    return Grid(
        (i, j, k),
        (step_i, step_j, step_k),
        tuple(map(float, geometry.position)),
        tuple((geometry.direction[:, ::-1].ravel() + 0.0).tolist()),
    )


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
