"""Where the frames of an image lie, and how much of that is really known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from bapmos.files.dicom.reading import frame_count, frame_value, text
from bapmos.geometry.grid import Grid

Vector = tuple[float, ...]

# Codes of the US Region Calibration module, PS3.3 C.8.5.5.
_REGION_2D = 1
_CENTIMETRES = 3


@dataclass(frozen=True)
class Frame:
    """Frame `index` of a file. Unless `in_patient`, `position` only relates it to the others."""

    path: Path
    index: int
    class_uid: str
    instance_uid: str
    instance_number: float
    spacing_ij_mm: Vector | None
    orientation: Vector
    position: Vector | None
    in_patient: bool
    remark: str


@dataclass(frozen=True)
class Arrangement:
    """Frames in slice order, their grid, and why any of its spacings is unknown."""

    frames: tuple[Frame, ...]
    grid: Grid
    in_patient: bool
    remarks: tuple[str, ...]


def frames_of(dataset: Dataset, path: Path) -> list[Frame]:
    """The frames of one file."""
    frames = []
    for index in range(frame_count(dataset)):
        spacing, remark = _pixel_spacing(dataset, index)
        orientation, position, in_patient = _plane(dataset, index)
        frames.append(
            Frame(
                path,
                index,
                text(dataset, "SOPClassUID"),
                text(dataset, "SOPInstanceUID"),
                float(dataset.get("InstanceNumber") or 0),
                spacing,
                orientation,
                position,
                in_patient,
                remark,
            )
        )
    return frames


def arrange(frames: Sequence[Frame], columns: int, rows: int) -> Arrangement:
    """Order frames by position, or as they were taken where positions do not tell them apart."""
    frames = sorted(frames, key=lambda frame: (frame.instance_number, frame.path, frame.index))
    first = frames[0]
    remarks = list(dict.fromkeys(frame.remark for frame in frames if frame.remark))
    spacing = first.spacing_ij_mm
    if not _all_close([frame.spacing_ij_mm for frame in frames]):
        if any(frame.spacing_ij_mm for frame in frames):
            remarks.append("Its frames state different pixel spacings.")
        spacing = None

    axes = np.reshape(first.orientation, (2, 3))
    axes = np.vstack([axes, np.cross(*axes)])
    parallel = _all_close([frame.orientation for frame in frames])
    step, ordered = None, False
    if parallel and all(frame.position for frame in frames):
        local = np.array([frame.position for frame in frames]) @ axes.T
        if first.path == frames[-1].path and (np.diff(local[:, 2]) < 0).all() and len(frames) > 1:
            axes[2], local[:, 2] = -axes[2], -local[:, 2]  # One file keeps its stored order.
        order = np.argsort(local[:, 2], kind="stable")
        ordered = bool((np.diff(local[order, 2]) > 1e-3).all())
        if ordered:
            frames = [frames[n] for n in order]
            step = _even_step(local[order], min(spacing or (1.0,)))
        if ordered and step is None and len(frames) > 1:
            remarks.append("Its slices are unevenly spaced or shifted; one may be missing.")
    if not ordered and any(frame.position for frame in frames):
        remarks.append("Its frames are not parallel slices at distinct positions.")

    i, j = spacing or (None, None)
    grid = Grid(
        (columns, rows, len(frames)),
        (i, j, step),
        frames[0].position or (0.0, 0.0, 0.0),
        tuple((axes.T.ravel() + 0.0).tolist()),
        stack=len(frames) > 1 and not ordered,
    )
    in_patient = ordered and all(frame.in_patient for frame in frames)
    return Arrangement(tuple(frames), grid, in_patient, tuple(remarks))


def _even_step(local_mm: np.ndarray, pixel_mm: float) -> float | None:
    """The distance between slices at `local_mm` [K, 3], if they lie on a lattice."""
    if len(local_mm) < 2:
        return None
    offsets = local_mm - local_mm[0]
    step = offsets[-1, 2] / (len(offsets) - 1)
    # Wide enough for positions rounded to a tenth of a millimetre, at 0.5 mm steps.
    even = np.abs(offsets[:, 2] - step * np.arange(len(offsets))).max() <= 0.2 * step
    return round(float(step), 6) if even and np.abs(offsets[:, :2]).max() <= pixel_mm / 2 else None


def _plane(dataset: Dataset, index: int) -> tuple[Vector, Vector | None, bool]:
    """Orientation, position, and whether they are in the patient's space."""
    for kind, space in (("", "Patient"), ("Volume", "Volume")):
        orientation, position = (
            _numbers(
                frame_value(dataset, index, f"Plane{what}{kind}Sequence", f"Image{what}{space}"), n
            )
            for what, n in (("Orientation", 6), ("Position", 3))
        )
        if position:
            break
    axes = np.reshape(orientation or (0,) * 6, (2, 3))
    oriented = np.allclose(axes @ axes.T, np.eye(2), atol=0.01)
    axes = axes / np.linalg.norm(axes, axis=1, keepdims=True) if oriented else np.eye(3)[:2]
    in_patient = bool(position and oriented and space == "Patient")

    several = frame_count(dataset) > 1
    if not position or (several and "PerFrameFunctionalGroupsSequence" not in dataset):
        offset = _offset_mm(dataset, index)
        start = np.array(position or (0, 0, 0))
        position = None if offset is None else tuple((start + offset * np.cross(*axes)).tolist())
    return tuple(axes.ravel().tolist()), position, in_patient


def _offset_mm(dataset: Dataset, index: int) -> float | None:
    """How far along the normal a frame lies that has no position of its own."""
    several = frame_count(dataset) > 1
    for keyword in ("GridFrameOffsetVector", "SliceLocationVector"):
        if several and (offsets := _numbers(dataset.get(keyword), frame_count(dataset))):
            return offsets[index] - offsets[0]
    if not several and text(dataset, "SliceLocation"):
        return float(dataset.SliceLocation)
    step = float(dataset.get("SpacingBetweenSlices") or 0)
    if not step or "FrameTime" in dataset or "FrameTimeVector" in dataset:
        return None
    return step * (index if several else float(dataset.get("InstanceNumber") or 1) - 1)


def _pixel_spacing(dataset: Dataset, index: int) -> tuple[Vector | None, str]:
    """The spacing along I and J, or else a remark on why the header's is not to be trusted."""
    stated = []
    if pair := _numbers(frame_value(dataset, index, "PixelMeasuresSequence", "PixelSpacing"), 2):
        if pair == (1, 1) and text(dataset, "Modality") == "US":
            return None, "Its pixel spacing of 1 mm is a placeholder."
        stated.append(pair[::-1])
    for region in dataset.get("SequenceOfUltrasoundRegions") or ():
        units = {region.get(f"PhysicalUnits{axis}Direction") for axis in "XY"}
        if region.get("RegionSpatialFormat") != _REGION_2D or units != {_CENTIMETRES}:
            continue
        # Scanners often give the corner just past the last pixel.
        if (region.get("RegionLocationMaxX1") or 0) > dataset.Columns or (
            region.get("RegionLocationMaxY1") or 0
        ) > dataset.Rows:
            return None, "Its ultrasound region overruns the image, so it was resized or cropped."
        stated.append(tuple(10 * abs(region.get(f"PhysicalDelta{axis}") or 0) for axis in "XY"))
    stated = [pair for pair in stated if all(0 < step < math.inf for step in pair)]
    if not stated:
        ratio = _numbers(dataset.get("PixelAspectRatio"), 2)
        if ratio and ratio[0] != ratio[1]:
            return None, f"Its pixels are {ratio[0]:g} high to {ratio[1]:g} wide."
        return None, ""
    if not np.allclose(stated, stated[0], rtol=0.01):
        return None, "Its header states pixel spacings that disagree."
    return stated[0], ""


def _numbers(values: Any, count: int) -> Vector | None:
    numbers = np.atleast_1d(np.array(values or (), float))
    return tuple(numbers.tolist()) if len(numbers) == count and np.isfinite(numbers).all() else None


def _all_close(vectors: Sequence[Vector | None]) -> bool:
    known = [vector for vector in vectors if vector]
    return len(known) == len(vectors) and np.allclose(known, known[0], rtol=1e-3, atol=1e-4)
