"""Embeddings on disk: bounded in size, private to the user, and never needed for a result."""

import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
import platformdirs

LIMIT_BYTES = 4 * 2**30


def cache_folder() -> Path:
    """Where embeddings are kept. BAPMOS_CACHE moves it."""
    root = os.environ.get("BAPMOS_CACHE") or platformdirs.user_cache_path("bapmos", False)
    return Path(root) / "embeddings"


class EmbeddingCache:
    """Arrays by key. Past `limit_bytes`, those used longest ago are dropped."""

    def __init__(self, folder: Path | None = None, limit_bytes: int = LIMIT_BYTES) -> None:
        self._folder = folder or cache_folder()
        self._limit_bytes = limit_bytes
        self._room_bytes = 0

    def get(self, key: str) -> np.ndarray | None:
        """The array, or None if it is absent or damaged."""
        path = self._folder / f"{key}.npy"
        try:
            array = np.load(path)
            os.utime(path)
        except (OSError, ValueError, EOFError):
            return None
        return array

    def put(self, key: str, array: np.ndarray) -> None:
        """Keep the array if the disk allows."""
        with contextlib.suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            if self._room_bytes < array.nbytes:
                self._make_room(array.nbytes)
            # mkstemp makes a file that only its owner can read.
            handle, temporary = tempfile.mkstemp(".part", dir=self._folder)
            try:
                with os.fdopen(handle, "wb") as stream:
                    np.save(stream, array)
                    self._room_bytes -= stream.tell()
                Path(temporary).replace(self._folder / f"{key}.npy")
            finally:
                Path(temporary).unlink(missing_ok=True)

    def _make_room(self, needed_bytes: int) -> None:
        # Freeing a tenth at once keeps the folder from being listed for every array.
        self._room_bytes = max(self._limit_bytes // 10, 2 * needed_bytes)
        files = sorted(
            (f.stat().st_mtime_ns, f.stat().st_size, f.path) for f in os.scandir(self._folder)
        )
        excess = sum(size for _, size, _ in files) + self._room_bytes - self._limit_bytes
        for _, size, path in files:
            if excess <= 0:
                break
            Path(path).unlink(missing_ok=True)
            excess -= size
