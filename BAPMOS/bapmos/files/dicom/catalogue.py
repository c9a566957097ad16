"""Sorting the DICOM files of a folder into images and contours, from their headers alone."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from pydicom import uid

from bapmos.errors import BapmosError, flaw
from bapmos.files.dicom.reading import frame_count, parsing, read_dataset, text
from bapmos.files.endings import damaged, is_dicom, visible

_TAGS = (
    *("SOPClassUID", "Modality", "ImageType", "PatientID", "SeriesInstanceUID", "SeriesNumber"),
    *("FrameOfReferenceUID", "ImagePositionPatient", "Rows", "Columns", "NumberOfFrames"),
)
CONTOUR_MODALITIES = ("RTSTRUCT", "SEG")


@dataclass(frozen=True)
class Series:
    """The files that make one image, or one file of contours.

    Names, not paths, because a dataset keeps those of all its slices.
    """

    folder: Path
    names: tuple[str, ...]
    modality: str
    patient_id: str
    series_uid: str
    number: str
    frame_of_reference_uid: str
    positioned: bool

    @property
    def paths(self) -> list[Path]:
        """Its files, by name."""
        return [self.folder / name for name in self.names]


@dataclass(frozen=True)
class Catalogue:
    """What one folder holds. Plans, doses and reports are passed over."""

    images: tuple[Series, ...] = ()
    contours: tuple[Series, ...] = ()
    failures: tuple[tuple[Path, str], ...] = ()


def catalogue(folder: Path) -> Catalogue:
    """The DICOM files directly in `folder`."""
    stats = ((path.name, path.stat()) for path in visible(folder) if path.is_file())
    stamps = tuple((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats)
    return _catalogue(folder.absolute(), folder, stamps)


def identify(path: Path) -> tuple[Series, tuple[object, ...] | None]:
    """One file as a series, and what it shares with the other slices of its image, if it is one."""
    with parsing(path):
        dataset = read_dataset(path, only=_TAGS)
        kind = uid.UID(
            text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")
        )
        series = Series(
            path.parent,
            (path.name,),
            text(dataset, "Modality"),
            text(dataset, "PatientID"),
            text(dataset, "SeriesInstanceUID"),
            text(dataset, "SeriesNumber"),
            text(dataset, "FrameOfReferenceUID"),
            bool(dataset.get("ImagePositionPatient")),
        )
        has_pixels = "Rows" in dataset and "Columns" in dataset
        cut_short = not series.modality or "Image Storage" in kind.name
        if not has_pixels and cut_short and kind != uid.MediaStorageDirectoryStorage:
            raise damaged(path, "DICOM")
        if not has_pixels or series.modality in (*CONTOUR_MODALITIES, "RTDOSE"):
            return series, None
        if frame_count(dataset) > 1:
            return series, (path.name,)
        scout = "LOCALIZER" in text(dataset, "ImageType")
        return series, (series.patient_id, series.series_uid, dataset.Rows, dataset.Columns, scout)


def series_of(path: Path) -> Series:
    """The image that a file stands for: its whole series if it is a slice with a position."""
    series, key = identify(path)
    if key is None:
        kind = series.modality or "directory"
        raise BapmosError(f"{path} is a DICOM {kind} file, not an image. Give the image series.")
    if not series.positioned:
        return series
    found = catalogue(path.parent)
    if len(found.images) == 1:
        check_complete(found)
    return next((image for image in found.images if path.name in image.names), series)


def check_complete(found: Catalogue) -> None:
    """Refuse a folder with an unreadable file, which may be a slice of its image."""
    for _, message in found.failures:
        raise BapmosError(message)


# Each case of a mixed export would otherwise read the headers of all the others again.
@lru_cache(maxsize=1)
def _catalogue(_where: Path, folder: Path, stamps: tuple[tuple[str, int, int], ...]) -> Catalogue:
    firsts: dict[tuple[object, ...], Series] = {}
    names: dict[tuple[object, ...], list[str]] = defaultdict(list)
    contours, failures = [], []
    for name, _, _ in stamps:
        path = folder / name
        try:
            if not is_dicom(path):
                continue
            series, key = identify(path)
        except (BapmosError, OSError) as error:
            failures.append((path, flaw(error)))
            continue
        if key is not None:
            firsts.setdefault(key, series)
            names[key].append(name)
        elif series.modality in CONTOUR_MODALITIES:
            contours.append(series)
    images = tuple(replace(first, names=tuple(names[key])) for key, first in firsts.items())
    return Catalogue(images, tuple(contours), tuple(failures))
