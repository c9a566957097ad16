"""What ITK leaves undone for NIfTI: noticing a short file, and keeping text in the header."""

import gzip
import io
import json
import math
import shutil
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import IO, cast

import numpy as np

from bapmos.files.raster import NOTE_PREFIX

# Offsets and codes of nifti1.h.
_HEADER_BYTES = 348
_VOX_OFFSET = 108
_COMMENT = 6


def read_notes(path: Path, header: Mapping[str, str]) -> dict[str, str]:
    """The notes that `write_notes` left. Raises EOFError where ITK would pad with zeros."""
    axes = range(1, int(header["dim[0]"]) + 1)
    data_bytes = math.prod(int(header[f"dim[{n}]"]) for n in axes) * int(header["bitpix"]) // 8
    data_start = int(float(header["vox_offset"]))
    with _open(path, "rb") as stream:
        extension = stream.read(data_start)[_HEADER_BYTES + 4 :]
        if stream.seek(0, io.SEEK_END) < data_start + data_bytes:
            raise EOFError
    if not extension[8:].startswith(f'{{"{NOTE_PREFIX}'.encode()):
        return {}
    return dict(json.loads(extension[8:].partition(b"\0")[0]))


def write_notes(plain: Path, notes: Mapping[str, str], path: Path) -> None:
    """Copy the uncompressed file `plain` to `path`, with `notes` as a comment extension."""
    text = json.dumps(notes).encode()
    size = math.ceil((len(text) + 9) / 16) * 16
    with plain.open("rb") as source, _open(path, "wb") as target:
        header = bytearray(source.read(_HEADER_BYTES))
        source.seek(int(struct.unpack_from("f", header, _VOX_OFFSET)[0]))
        struct.pack_into("f", header, _VOX_OFFSET, _HEADER_BYTES + 4 + size)
        target.write(header + struct.pack(f"4Bii{size - 8}s", 1, 0, 0, 0, size, _COMMENT, text))
        shutil.copyfileobj(source, target)


def spacings_disagree(header: Mapping[str, str]) -> bool:
    """Whether the header's matrix and its voxel size state different spacings."""
    if int(header["sform_code"]) <= 0:
        return False
    matrix = np.array([header[f"srow_{axis}"].split()[:3] for axis in "xyz"], float)
    axes = [n for n in range(min(3, int(header["dim[0]"]))) if int(header[f"dim[{n + 1}]"]) > 1]
    stated = [abs(float(header[f"pixdim[{n + 1}]"])) for n in axes]
    return not np.allclose(np.linalg.norm(matrix, axis=0)[axes], stated, rtol=0.01)


def _open(path: Path, mode: str) -> IO[bytes]:
    if path.suffix.lower() == ".gz":
        return cast(IO[bytes], gzip.GzipFile(path, mode, compresslevel=2, mtime=0))
    return path.open(mode)
