"""Values as frames of bytes: JSON for the structure, raw bytes for arrays, and no pickle."""

import dataclasses
import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

# Text cannot hold this mark, since it is not UTF-8: whatever precedes it is a stray print.
_MARK = b"\xff\xfeBAPMOS"
_HEAD = struct.Struct(f"<{len(_MARK)}sIQ")


class Codec:
    """Writes and reads plain values, paths, arrays, and the dataclasses and enums in `types`.

    Reading constructs nothing but those. Lists come back as tuples, except inside a mapping with
    text keys and JSON values, which comes back as it was.
    """

    def __init__(self, types: Iterable[type]) -> None:
        self.types = {kind.__name__: kind for kind in types}

    def dumps(self, value: Any) -> bytes:
        """One frame."""
        blobs: list[memoryview] = []
        tree = self._flatten(value, blobs)
        sizes = [blob.nbytes for blob in blobs]
        header = json.dumps([tree, sizes]).encode()
        return b"".join([_HEAD.pack(_MARK, len(header), sum(sizes)), header, *blobs])

    def loads(self, frame: bytes | bytearray) -> Any:
        """The value of one whole frame. Raises ValueError if it is anything else."""
        try:
            mark, header_size, body_size = _HEAD.unpack_from(frame)
            start = _HEAD.size + header_size
            if mark != _MARK or len(frame) != start + body_size:
                raise ValueError("not a whole frame")
            tree, sizes = json.loads(frame[_HEAD.size : start])
            ends = start + np.cumsum(sizes, dtype=int)
            view = memoryview(frame)
            return self._build(tree, [view[e - n : e] for e, n in zip(ends, sizes, strict=True)])
        except (struct.error, LookupError, TypeError) as error:
            raise ValueError(f"not a frame of this version: {error!r}") from error

    def _flatten(self, value: Any, blobs: list[memoryview]) -> Any:
        name = type(value).__name__
        if name in self.types:
            if isinstance(value, Enum):
                return {name: value.name}
            fields = (field.name for field in dataclasses.fields(value))
            return {name: {f: self._flatten(getattr(value, f), blobs) for f in fields}}
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case tuple() | list():
                return [self._flatten(item, blobs) for item in value]
            case Path():
                return {"path": str(value)}
            case Mapping() if _is_json(value):
                return {"json": dict(value)}
            case Mapping():
                return {"map": self._flatten(list(value.items()), blobs)}
            case bytes():
                blobs.append(memoryview(value))
                return {"bytes": len(blobs) - 1}
            case np.ndarray():
                data = np.packbits(value) if value.dtype == bool else value.ravel()
                blobs.append(data.view(np.uint8).data)
                return {"array": [len(blobs) - 1, value.dtype.str, value.shape]}
        raise TypeError(f"A {name} cannot be sent.")

    def _build(self, tree: Any, blobs: list[memoryview]) -> Any:
        if isinstance(tree, list):
            return tuple(self._build(item, blobs) for item in tree)
        if not isinstance(tree, dict):
            return tree
        ((name, content),) = tree.items()
        match name:
            case "path":
                return Path(content)
            case "json":
                return content
            case "map":
                return dict(self._build(content, blobs))
            case "bytes":
                return bytes(blobs[content])
            case "array":
                return _array(blobs[content[0]], np.dtype(content[1]), content[2])
        kind = self.types[name]
        if issubclass(kind, Enum):
            return kind[content]
        return kind(**{field: self._build(item, blobs) for field, item in content.items()})


class FrameReader:
    """Cuts a stream into frames, however it arrives in pieces."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytearray]:
        """The frames that `data` completes."""
        self._buffer += data
        while (start := self._buffer.find(_MARK)) >= 0:
            del self._buffer[:start]
            if len(self._buffer) < _HEAD.size:
                return
            size = _HEAD.size + sum(_HEAD.unpack_from(self._buffer)[1:])
            if len(self._buffer) < size:
                return
            frame, self._buffer = self._buffer, self._buffer[size:]
            del frame[size:]
            yield frame


def _is_json(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _is_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_json, value))
    return value is None or type(value) in (bool, int, float, str)


def _array(blob: memoryview, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    if dtype.kind == "b":
        bits = np.unpackbits(np.frombuffer(blob, np.uint8), count=int(np.prod(shape)))
        return bits.view(bool).reshape(shape)
    # Aligned and writable, as VTK and torch expect, copying only if need be.
    return np.require(np.frombuffer(blob, dtype).reshape(shape), requirements=["A", "W"])
