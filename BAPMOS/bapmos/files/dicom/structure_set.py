"""Writing an RT structure set that refers to the original images (DICOM PS3.3 A.19)."""

import re
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, uid

import bapmos
from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file
from bapmos.files.dicom.catalogue import identify
from bapmos.files.dicom.polygons import trace
from bapmos.files.dicom.source import REQUIRED_KEYWORDS, Slice, Source
from bapmos.files.dicom.structures import CONTOUR_DATA
from bapmos.files.nesting import fill_parents
from bapmos.files.placing import place, same_voxels
from bapmos.files.terminology import target_kind
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ

# The class that planning systems expect for the study that a structure set refers to.
_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"


def referable_source(image: Image | None) -> Source:
    """The original of `image`, or a refusal if contours cannot refer to it."""
    source = Source.of(image) if image is not None else None
    if source is None:
        raise BapmosError(
            "A DICOM structure set must refer to the original DICOM images. "
            "Give those as the image, or save as .seg.nrrd."
        )
    if None in source.grid.spacing_mm[:2]:
        raise BapmosError(
            "A DICOM structure set is in millimetres, and this image's spacing is unknown. "
            "Give the spacing (--spacing), or save as .seg.nrrd."
        )
    uids = (source.attributes[key] for key in ("FrameOfReferenceUID", "StudyInstanceUID"))
    if source.positions_lps is None or not all((*uids, source.series_uid)):
        raise BapmosError(
            "This DICOM image has no frame of reference or slice positions for a structure set "
            "to refer to. Use the series that the planning system exports, or save as .seg.nrrd."
        )
    return source


def check_replaceable(path: Path) -> None:
    """Refuse to write over a slice: a slip of the shell's completion would ruin its series."""
    try:
        is_slice = path.exists() and identify(path)[1] is not None
    except BapmosError:
        return
    if is_slice:
        raise BapmosError(f"{path} is a DICOM image. Give the structure set another name.")


def write_structure_set(
    segmentation: Segmentation, path: Path, image: Image, overwrite: bool
) -> None:
    """Write contours on the grid of `image` as unapproved polygons on the original planes."""
    source = referable_source(image)
    if not segmentation.organs:
        raise BapmosError("There are no contours to export. Segment an organ first.")
    for organ in segmentation.organs:
        if len(organ.name.encode()) > 64 or re.search(r"[\\\x00-\x1f]", organ.name):
            raise BapmosError(
                f"DICOM cannot hold the name '{organ.name}'. "
                "Rename it, with at most 64 characters and no backslash."
            )
    if same_voxels(image.grid, source.grid) or not source.shares_indices(image):
        segmentation = place(segmentation, source.grid)
    solid = fill_parents(Segmentation(segmentation.organs, segmentation.masks, source.grid))
    # The original's values are repeated exactly, even those that pydicom would warn of.
    with whole_file(path, overwrite) as temporary, warnings.catch_warnings(action="ignore"):
        _structure_set(solid, source).save_as(temporary, enforce_file_format=True)


def _structure_set(segmentation: Segmentation, source: Source) -> Dataset:
    now = datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    space = source.attributes["FrameOfReferenceUID"]
    copied = {key: v for key, v in source.attributes.items() if v or key in REQUIRED_KEYWORDS}
    numbered = list(enumerate(segmentation.organs, 1))
    words = "".join([*copied.values(), *(organ.name for organ in segmentation.organs)])
    dataset = _item(
        # Latin-1 where it is enough, because older planning systems know nothing else.
        SpecificCharacterSet="ISO_IR 100" if max(words) <= "\xff" else "ISO_IR 192",
        **copied,
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(prefix=None),
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        InstanceNumber=1,
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(prefix=None),
        SeriesNumber=1,
        SeriesDescription="BAPMOS contours, unapproved",
        OperatorsName="",
        Manufacturer="BAPMOS",
        ManufacturerModelName="BAPMOS",
        SoftwareVersions=bapmos.__version__,
        StructureSetLabel="BAPMOS",
        StructureSetDate=date,
        StructureSetTime=time,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[_referenced_space(source)],
        StructureSetROISequence=[
            _item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=space,
                ROIName=organ.name,
                ROIGenerationAlgorithm="SEMIAUTOMATIC",
            )
            for number, organ in numbered
        ],
        ROIContourSequence=[
            _roi_contour(number, organ, segmentation.masks[organ.name], source)
            for number, organ in numbered
        ],
        RTROIObservationsSequence=[
            _item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=target_kind(organ.name) or "ORGAN",
                ROIInterpreter="",
            )
            for number, organ in numbered
        ],
    )
    dataset.file_meta = FileMetaDataset()
    # Explicit VR limits a contour to 64 KiB.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def _referenced_space(source: Source) -> Dataset:
    series = _item(
        SeriesInstanceUID=source.series_uid,
        ContourImageSequence=[_referenced_image(entry) for entry in source.slices],
    )
    study = _item(
        ReferencedSOPClassUID=_DETACHED_STUDY,
        ReferencedSOPInstanceUID=source.attributes["StudyInstanceUID"],
        RTReferencedSeriesSequence=[series],
    )
    return _item(
        FrameOfReferenceUID=source.attributes["FrameOfReferenceUID"],
        RTReferencedStudySequence=[study],
    )


def _referenced_image(entry: Slice) -> Dataset:
    item = _item(ReferencedSOPClassUID=entry.class_uid, ReferencedSOPInstanceUID=entry.instance_uid)
    if entry.frame_number is not None:
        item.ReferencedFrameNumber = entry.frame_number
    return item


def _roi_contour(number: int, organ: Organ, mask: np.ndarray, source: Source) -> Dataset:
    steps_lps = source.grid.ijk_to_lps[:3, :2].T
    contours: list[Dataset] = []
    for entry, plane in zip(source.slices, mask, strict=True):
        for polygon_ij in trace(plane):
            contour = _item(
                ContourImageSequence=[_referenced_image(entry)],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(polygon_ij),
                ContourNumber=len(contours) + 1,
            )
            contour.add(_contour_data(polygon_ij @ steps_lps + entry.position_lps))
            contours.append(contour)
    item = _item(
        ReferencedROINumber=number, ROIDisplayColor=[round(255 * level) for level in organ.color]
    )
    if contours:
        item.ContourSequence = contours
    return item


def _contour_data(points_lps: np.ndarray) -> DataElement:
    # As bytes, since pydicom would make an object of every number. Implicit VR writes no type.
    data = "\\".join(map(repr, (points_lps.round(4) + 0.0).ravel().tolist())).encode()
    return DataElement(CONTOUR_DATA, "OB", data + b" " * (len(data) % 2))


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
