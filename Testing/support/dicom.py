"""DICOM ultrasound files made from an image, as planning systems and scanners write them."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def decimals(values):
    return [f"{value:.8g}" for value in values]


def identity(patient_id="PHANTOM1"):
    """The attributes that all files of a new series share."""
    return {
        "PatientName": "Phantom^Prostate",
        "PatientID": patient_id,
        "PatientBirthDate": "",
        "PatientSex": "M",
        "StudyInstanceUID": uid.generate_uid(),
        "StudyDate": "20200101",
        "StudyTime": "120000",
        "StudyID": "1",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesNumber": 1,
        "FrameOfReferenceUID": uid.generate_uid(),
        "Modality": "US",
        "Manufacturer": "",
        "ImageType": ["DERIVED", "PRIMARY"],
    }


def ultrasound(pixels, photometric="MONOCHROME2", **attributes):
    """One file's dataset for `pixels` [J, I] or [K, J, I], plus a last axis for colour.

    An attribute given as None is left out.
    """
    several = pixels.ndim > 2 + (photometric == "RGB")
    kind = uid.UltrasoundMultiFrameImageStorage if several else uid.UltrasoundImageStorage
    dataset = item(SpecificCharacterSet="ISO_IR 192", SOPClassUID=kind)
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(np.ascontiguousarray(pixels), photometric, 8 * pixels.itemsize)
    given = identity() | attributes
    dataset.update({key: value for key, value in given.items() if value is not None})
    return dataset


def save(dataset, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return Path(path)


def write_series(image, folder, patient_id="PHANTOM1", prefix="US", **attributes):
    """Write `image` (8 or 16 bits) as a file for each slice, and return their paths along K.

    Neither the file names nor the instance numbers follow the order of the slices.
    """
    grid = image.grid
    shared = identity(patient_id)
    axes = np.reshape(grid.direction_lps, (3, 3)).T
    shared["ImageOrientationPatient"] = decimals(axes[:2].ravel())
    if None not in grid.spacing_mm[:2]:
        shared["PixelSpacing"] = decimals(grid.spacing_mm[1::-1])
    shared["SliceThickness"] = decimals([grid.spacing_mm[2] or 1])[0]
    paths = []
    for k, number in enumerate(np.random.default_rng(0).permutation(grid.shape[0]).tolist()):
        position = decimals((grid.ijk_to_lps @ (0, 0, k, 1))[:3])
        own = {"ImagePositionPatient": position, "InstanceNumber": number + 1}
        dataset = ultrasound(image.pixels[k], **shared | own | attributes)
        paths.append(save(dataset, Path(folder) / f"{prefix}{number:03d}.dcm"))
    return paths


def multi_frame(pixels, spacing_ij_mm, positions_lps):
    """One axial file's dataset, in which each frame has a position of its own."""
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=decimals(spacing_ij_mm[::-1]), SliceThickness=1)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    own = [
        item(PlanePositionSequence=[item(ImagePositionPatient=decimals(position))])
        for position in positions_lps
    ]
    return ultrasound(
        pixels, SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=own
    )


def region(columns, rows, delta_cm, spatial_format=1, units=3):
    """An ultrasound region that covers an image of this size."""
    return item(
        RegionSpatialFormat=spatial_format,
        RegionLocationMaxX1=columns - 1,
        RegionLocationMaxY1=rows - 1,
        PhysicalUnitsXDirection=units,
        PhysicalUnitsYDirection=units,
        PhysicalDeltaX=delta_cm[0],
        PhysicalDeltaY=delta_cm[1],
    )


def write_structures(path, space_uid, structures, patient_id="PHANTOM1"):
    """A structure set that refers to no image. `structures`: name -> [(type, points in LPS)]."""
    dataset = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        PatientID=patient_id,
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=space_uid)
            for number, name in enumerate(structures)
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=number,
                ContourSequence=[
                    item(ContourGeometricType=kind, ContourData=decimals(np.ravel(points)))
                    for kind, points in contours
                ],
            )
            for number, contours in enumerate(structures.values())
        ],
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return save(dataset, path)
