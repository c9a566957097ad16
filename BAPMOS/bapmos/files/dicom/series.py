"""A DICOM series, or one multi-frame file, as an image."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from bapmos.files.dicom.catalogue import Series
from bapmos.files.dicom.frames import Arrangement, Frame, arrange, frames_of
from bapmos.files.dicom.pixels import read_frames
from bapmos.files.dicom.reading import frame_count, parsing, read_dataset, text
from bapmos.files.dicom.source import OPTIONAL_KEYWORDS, REQUIRED_KEYWORDS, Slice, Source
from bapmos.files.limits import check_size
from bapmos.geometry.image import Image, pixel_hash


def read_series(series: Series) -> Image:
    """The image in the files of `series`, with a `source` that refers to them."""
    frames: dict[tuple[object, ...], Frame] = {}
    for path in series.paths:
        with parsing(path):
            header = read_dataset(path)
            count = frame_count(header)
            size_ijk = header.Columns, header.Rows, count * len(series.names)
            depth = max(1, header.BitsAllocated // 8) * header.SamplesPerPixel
            check_size(series.folder if len(series.names) > 1 else path, size_ijk, depth)
            for frame in frames_of(header, path):
                # A file that was exported twice is one slice.
                key = frame.instance_uid or path, frame.index, frame.instance_number, frame.position
                frames.setdefault(key, frame)
    with parsing(path):
        attributes = {key: text(header, key) for key in (*REQUIRED_KEYWORDS, *OPTIONAL_KEYWORDS)}

    arrangement = arrange(list(frames.values()), *size_ijk[:2])
    pixels = _pixels(arrangement)
    slices = tuple(
        Slice(
            frame.class_uid,
            frame.instance_uid,
            frame.index + 1 if count > 1 else None,
            frame.position if arrangement.in_patient else None,
        )
        for frame in arrangement.frames
    )
    grid, remarks = arrangement.grid, arrangement.remarks
    source = Source(attributes, series.series_uid, slices, grid, pixel_hash(pixels), remarks)
    return Image(pixels, grid, source.to_json())


def _pixels(arrangement: Arrangement) -> np.ndarray:
    wanted: dict[Path, dict[int, int]] = defaultdict(dict)
    for k, frame in enumerate(arrangement.frames):
        wanted[frame.path][k] = frame.index
    slices: dict[int, np.ndarray] = {}
    for path, indices in wanted.items():
        decoded = read_frames(path)
        slices |= {k: decoded[index] for k, index in indices.items()}
    return np.stack([slices[k] for k in range(len(slices))])
