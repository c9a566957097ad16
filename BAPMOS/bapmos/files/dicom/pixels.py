"""Decoding a DICOM file's frames to brightness."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, get_decoder, iter_pixels

from bapmos.errors import BapmosError
from bapmos.files.dicom.reading import frame_count, frame_value, parsing, read_dataset, text
from bapmos.files.itk import itk_name, silenced
from bapmos.files.raster import to_grey

# pydicom's decoder for these is under the GPL, and SimpleITK brings one.
_LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)


def read_frames(path: Path) -> np.ndarray:
    """The grey frames [frame, J, I] of a file whose size has been checked."""
    with parsing(path):
        dataset = read_dataset(path, pixels=True)
        shape = frame_count(dataset), dataset.Rows, dataset.Columns
        syntax = dataset.file_meta.TransferSyntaxUID
        if syntax in _LOSSLESS_JPEG and dataset.PixelData:
            with silenced():
                image = sitk.ReadImage(itk_name(path), imageIO="GDCMImageIO")
            return to_grey(sitk.GetArrayFromImage(image).reshape(*shape, -1))
        _check_decodable(syntax, path)
        frames = [_brightness(frame, dataset, n) for n, frame in enumerate(iter_pixels(dataset))]
        return np.stack(frames).reshape(shape)


def _check_decodable(syntax: uid.UID, path: Path) -> None:
    try:
        available = get_decoder(syntax).is_available
    except NotImplementedError:
        available = False
    if not available:
        raise BapmosError(
            f"{path} is compressed as {syntax.name}, which cannot be read. Export it uncompressed."
        )


def _brightness(frame: np.ndarray, dataset: Dataset, index: int) -> np.ndarray:
    interpretation = text(dataset, "PhotometricInterpretation")
    if interpretation == "PALETTE COLOR":
        frame = apply_color_lut(frame, dataset)
    if frame.ndim == 3:
        return to_grey(frame[None])[0]
    frame = frame.astype(frame.dtype.newbyteorder("="), copy=False)
    if interpretation == "MONOCHROME1":
        frame = ~frame if frame.dtype.kind == "i" else (2**dataset.BitsStored - 1) - frame
    slope, intercept = (
        frame_value(dataset, index, "PixelValueTransformationSequence", keyword)
        for keyword in ("RescaleSlope", "RescaleIntercept")
    )
    slope, intercept = float(slope or 1), float(intercept or 0)
    return frame if (slope, intercept) == (1, 0) else (frame * slope + intercept).astype(np.float32)
