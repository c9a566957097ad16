"""Telling formats apart, without loading their libraries."""

from pathlib import Path

from bapmos.errors import BapmosError

SEGMENTS = ".seg.nrrd"
DICOM = ".dcm"
WRITTEN_RASTERS = (".nii.gz", ".nii", ".nrrd", ".mha", ".png")
RASTERS = (SEGMENTS, *WRITTEN_RASTERS, ".nhdr", ".mhd")
# nnU-Net's raw layout.
IMAGE_FOLDERS = ("imagesTr", "imagesTs")
LABEL_FOLDERS = ("labelsTr", "labelsTs")


def ending(path: Path) -> str:
    """The known ending of `path` in lower case, or an empty string."""
    return next((end for end in (*RASTERS, DICOM) if path.name.lower().endswith(end)), "")


def stem(path: Path) -> str:
    """The name of `path` without its known ending."""
    return path.name[: len(path.name) - len(ending(path))]


def case_name(path: Path) -> str:
    """`stem` without the channel number that nnU-Net gives an image."""
    return stem(path).removesuffix("_0000")


def is_raster(path: Path) -> bool:
    """Whether `path` is named as a file of one plain array."""
    return ending(path) in RASTERS and not path.is_dir()


def is_dicom(path: Path) -> bool:
    """Whether the file is meant as DICOM. Scanners often leave the ending out."""
    if ending(path):
        return ending(path) == DICOM
    with path.open("rb") as stream:
        start = stream.read(132)
    # Older planning systems write no preamble, and start with a tag of group 2 or 8.
    bare = start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00"
    return start[128:] == b"DICM" or (bare and path.suffix.lower() not in (".raw", ".zraw"))


def check_input(path: Path) -> None:
    """Refuse a path that is missing, empty or in no known format."""
    if path.is_dir():
        return
    if not path.is_file():
        raise BapmosError(f"{path} does not exist. Check the path.")
    if path.stat().st_size == 0:
        raise BapmosError(f"{path} is empty. Copy or export it again.")
    if not ending(path) and not is_dicom(path):
        raise BapmosError(
            f"{path} is in no known format. Use DICOM, NRRD, NIfTI, MetaImage or PNG."
        )


def damaged(path: Path, kind: str) -> BapmosError:
    """The error for a file that its format's reader gave up on."""
    return BapmosError(
        f"{path} is truncated, damaged or not a {kind} file. Copy or export it again."
    )


def visible(folder: Path) -> list[Path]:
    """What `folder` holds, in order, without the hidden files that systems leave about."""
    return sorted(
        path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "~$"))
    )
