"""What an image remembers of its DICOM original, so that contours can refer back to it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.raster import grid_from_json
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image

# The Patient and General Study attributes that a structure set must repeat, even when blank.
REQUIRED_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
    *("FrameOfReferenceUID", "PositionReferenceIndicator"),
)
OPTIONAL_KEYWORDS = ("IssuerOfPatientID", "StudyDescription")


@dataclass(frozen=True)
class Slice:
    """One original slice. `frame_number` counts from 1, and is None in a single-frame file."""

    class_uid: str
    instance_uid: str
    frame_number: int | None
    position_lps: tuple[float, ...] | None


@dataclass(frozen=True)
class Source:
    """The original's `attributes` by keyword, and its `slices` along K of `grid`.

    `digest` is that of the pixels as they were read. `remarks` say why a spacing is unknown.
    """

    attributes: Mapping[str, str]
    series_uid: str
    slices: tuple[Slice, ...]
    grid: Grid
    digest: str
    remarks: tuple[str, ...]

    @classmethod
    def of(cls, image: Image) -> "Source | None":
        """The source of `image`. A pixel spacing that the original lacks is the image's."""
        if image.source is None:
            return None
        fields = dict(image.source)
        grid = grid_from_json(fields.pop("grid"))
        if None in grid.spacing_mm[:2] and grid.size_ijk == image.grid.size_ijk:
            grid = replace(grid, spacing_mm=(*image.grid.spacing_mm[:2], grid.spacing_mm[2]))
        slices = tuple(Slice(**entry) for entry in fields.pop("slices"))
        return cls(slices=slices, grid=grid, **fields)

    def to_json(self) -> dict[str, Any]:
        """JSON values for `Image.source`."""
        return dict(json.loads(json.dumps(asdict(self))))

    @property
    def positions_lps(self) -> np.ndarray | None:
        """The first pixel of each slice [K, 3], if the original places its pixels in space."""
        if None in self.grid.spacing_mm[:2] or not self.slices[0].position_lps:
            return None
        return np.array([entry.position_lps for entry in self.slices])

    def shares_indices(self, image: Image) -> bool:
        """Whether `image` still holds the original's voxels in their order, wherever it lies."""
        if image.grid.size_ijk != self.grid.size_ijk:
            return False
        unturned = np.allclose(image.grid.direction_lps, self.grid.direction_lps, atol=1e-4)
        return unturned or image.digest == self.digest


@dataclass(frozen=True)
class References:
    """What a file of contours says that it was drawn on."""

    patient_id: str
    frame_of_reference_uids: Collection[str]
    series_uids: Collection[str]
    instance_uids: Collection[str]

    def check(self, path: Path, source: Source) -> None:
        """Refuse contours of another patient, space or scan. What is blank says nothing."""
        own = source.attributes
        for what, theirs, ours in (
            ("patient", {self.patient_id}, {own["PatientID"]}),
            ("frame of reference", self.frame_of_reference_uids, {own["FrameOfReferenceUID"]}),
            ("series", self.series_uids, {source.series_uid}),
            ("image", self.instance_uids, {entry.instance_uid for entry in source.slices}),
        ):
            if any(theirs) and any(ours) and ours.isdisjoint(theirs):
                raise BapmosError(
                    f"{path} refers to another {what}. Give the image that it was drawn on."
                )
