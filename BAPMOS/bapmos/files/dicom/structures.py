"""What a structure set or a DICOM segmentation lists, before it is put on any image."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from bapmos.errors import BapmosError
from bapmos.files.declarations import distinct
from bapmos.files.dicom.reading import parsing, read_dataset, text
from bapmos.files.dicom.source import References
from bapmos.files.limits import check_organ_count
from bapmos.organs import Color, Organ, declare

CONTOUR_DATA = 0x30060050
_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_NOT_TISSUE = ("BRACHY_", "MARKER", "ISOCENTER")


@dataclass(frozen=True)
class Structures:
    """The `organs` of a file, and the names of `others` that enclose no tissue, such as needles.

    A structure set has `contours_lps`: closed polygons [N, 3], by organ.
    """

    modality: str
    organs: tuple[Organ, ...]
    references: References
    others: tuple[str, ...] = ()
    contours_lps: dict[str, list[np.ndarray]] = field(default_factory=dict)


def read_structures(path: Path) -> Structures:
    """The contents of an RTSTRUCT or SEG file."""
    with parsing(path):
        dataset = read_dataset(path)
        modality = dataset.Modality
        if modality not in ("RTSTRUCT", "SEG"):
            raise BapmosError(
                f"{path} is a DICOM {modality} file and holds no contours. "
                "Give a structure set (RTSTRUCT) or a segmentation (SEG)."
            )
        structures = _structure_set(dataset) if modality == "RTSTRUCT" else _segments(dataset)
    check_organ_count(path, len(structures.organs))
    return structures


def _structure_set(dataset: Dataset) -> Structures:
    drawn = {int(item.ReferencedROINumber): item for item in dataset.ROIContourSequence}
    kinds = {
        int(item.ReferencedROINumber): text(item, "RTROIInterpretedType")
        for item in dataset.get("RTROIObservationsSequence") or ()
    }
    rois = dataset.StructureSetROISequence
    contours, colors, others = {}, {}, []
    images: list[Dataset] = []
    for roi, name in zip(rois, distinct(text(roi, "ROIName") for roi in rois), strict=True):
        item = drawn.get(int(roi.ROINumber), Dataset())
        parts = item.get("ContourSequence") or ()
        closed = [part for part in parts if text(part, "ContourGeometricType") in _CLOSED]
        if (parts and not closed) or kinds.get(int(roi.ROINumber), "").startswith(_NOT_TISSUE):
            others.append(text(roi, "ROIName"))
            continue
        contours[name] = [points for points in map(_points, closed) if len(points) >= 3]
        images += (image for part in closed for image in part.get("ContourImageSequence") or ())
        if item.get("ROIDisplayColor"):
            red, green, blue = (float(level) / 255 for level in item.ROIDisplayColor)
            colors[name] = red, green, blue

    spaces = dataset.get("ReferencedFrameOfReferenceSequence") or ()
    references = References(
        text(dataset, "PatientID"),
        {text(roi, "ReferencedFrameOfReferenceUID") for roi in rois},
        {
            text(series, "SeriesInstanceUID")
            for space in spaces
            for study in space.get("RTReferencedStudySequence") or ()
            for series in study.get("RTReferencedSeriesSequence") or ()
        },
        {text(image, "ReferencedSOPInstanceUID") for image in images},
    )
    organs = _coloured(declare(list(contours)), colors)
    return Structures("RTSTRUCT", organs, references, tuple(others), contours)


def _points(contour: Dataset) -> np.ndarray:
    # From the bytes: pydicom would make an object of every number.
    raw = (contour.get_item(CONTOUR_DATA).value or b"").strip(b"\0 ")
    points = np.array(raw.split(b"\\") if raw else (), float).reshape(-1, 3)
    if not np.isfinite(points).all():
        raise ValueError("A contour point is not a number.")
    return points


def _segments(dataset: Dataset) -> Structures:
    from highdicom.color import CIELabColor

    segments = [item for item in dataset.SegmentSequence if item.SegmentNumber != 0]
    names = distinct(text(item, "SegmentLabel") for item in segments)
    colors = {}
    for name, item in zip(names, segments, strict=True):
        if lab := item.get("RecommendedDisplayCIELabValue"):
            red, green, blue = (
                v / 255 for v in CIELabColor.from_dicom_value(lab).to_rgb(clip=True)
            )
            colors[name] = red, green, blue
    series = dataset.get("ReferencedSeriesSequence") or ()
    references = References(
        text(dataset, "PatientID"),
        {text(dataset, "FrameOfReferenceUID")},
        {text(item, "SeriesInstanceUID") for item in series},
        {
            text(image, "ReferencedSOPInstanceUID")
            for item in series
            for image in item.get("ReferencedInstanceSequence") or ()
        },
    )
    values = {name: int(item.SegmentNumber) for name, item in zip(names, segments, strict=True)}
    return Structures("SEG", _coloured(declare(values), colors), references)


def _coloured(organs: tuple[Organ, ...], colors: dict[str, Color]) -> tuple[Organ, ...]:
    return tuple(replace(organ, color=colors.get(organ.name, organ.color)) for organ in organs)
