"""Copies of unsaved work, private to the user, from which a crash is recovered."""

import logging
import shutil
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file
from bapmos.geometry.image import Image
from bapmos.worker.wire import Codec
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import CaseState
from BAPMOSLib.Record import STATE_TYPES
from BAPMOSLib.Segments import Segment
from BAPMOSLib.Translation import tr as _
from BAPMOSLib.Volumes import asStored

INTERVAL_SECONDS = 10.0
_WORK, _IMAGE = "work.1", "image.1"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """With the image beside it, since an image need not have come from a file."""

    name: str
    state: CaseState
    ijk_to_world: np.ndarray
    model: Path | None
    reference: tuple[Segment, ...] = ()


_CODEC = Codec([*STATE_TYPES, Segment, Snapshot])


@dataclass
class _Copy:
    """`held` is what `folder` holds, if it exists; () if that is not known."""

    folder: Path
    held: tuple[CaseState, Image, tuple[Segment, ...]] | tuple[()] | None = None
    at: float = -INTERVAL_SECONDS


class Autosave:
    """Writes on a thread of its own, in order, so that a slow disk never holds up the user."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder, self._say = folder, say
        self._copies: dict[Case, _Copy] = {}
        self._disk = ThreadPoolExecutor(1)
        self._writes: list[Future] = []
        self._ours: set[Path] = set()
        self._locks: dict[Path, Any] = {}

    def tick(self, case: Case, now: float) -> None:
        """Keep a copy of `case` if it has changed, at most once in `INTERVAL_SECONDS`."""
        self._reportFailures()
        if case not in self._copies:
            self._copies[case] = _Copy(self._folder / uuid.uuid4().hex)
            self._ours.add(self._copies[case].folder)
        copy = self._copies[case]
        if case.saved or not any(organ.mask.count or organ.boxes for organ in case.state.organs):
            self._clear(copy)
            return
        if now - copy.at < INTERVAL_SECONDS:
            return
        reference = case.referenceSegments()
        if copy.held == (case.state, case.image, reference):
            return
        image = asStored(case.volume, case.image, case.digest)
        snapshot = Snapshot(
            case.volume.GetName(), case.state, case.ijkToWorld, case.model, reference
        )
        if not copy.held or copy.held[1] is not case.image:
            self._submit(self._write, copy.folder / _IMAGE, image)
        self._submit(self._write, copy.folder / _WORK, snapshot)
        copy.held, copy.at = (case.state, case.image, reference), now

    def adopt(self, case: Case, folder: Path) -> None:
        """Go on keeping a recovered case where it was found."""
        self._copies[case] = _Copy(folder, held=())
        self._ours.add(folder)

    def forget(self, case: Case) -> None:
        """`case` has been discarded."""
        if copy := self._copies.pop(case, None):
            self._clear(copy)

    def discard(self, folder: Path) -> None:
        self._ours.add(folder)
        self._submit(self._delete, folder)

    def abandoned(self) -> list[tuple[Path, str]]:
        """The copies that a Slicer which has ended left, with their times, the latest first."""
        files = (f for f in self._folder.glob(f"*/{_WORK}") if f.parent not in self._ours)
        left = (file for file in files if not _inUse(file.parent))
        dated = sorted(((file.stat().st_mtime, file.parent) for file in left), reverse=True)
        return [
            (folder, time.strftime("%Y-%m-%d %H:%M", time.localtime(at))) for at, folder in dated
        ]

    def read(self, folder: Path) -> tuple[Snapshot, Image]:
        try:
            snapshot, image = (_CODEC.loads((folder / n).read_bytes()) for n in (_WORK, _IMAGE))
        except (OSError, ValueError) as error:
            raise BapmosError(_("That unsaved work is damaged. Discard it.")) from error
        return snapshot, image

    def flush(self) -> None:
        """Wait for the disk."""
        self._disk.submit(lambda: None).result()

    def _clear(self, copy: _Copy) -> None:
        if copy.held is not None:
            copy.held = None
            self.discard(copy.folder)

    def _submit(self, action: Callable, *arguments: Any) -> None:
        self._writes.append(self._disk.submit(action, *arguments))

    def _write(self, path: Path, value: Snapshot | Image) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if path.parent not in self._locks:
            self._locks[path.parent] = _lock(path.parent)
        with whole_file(path, overwrite=True) as temporary:
            temporary.write_bytes(_CODEC.dumps(value))

    def _delete(self, folder: Path) -> None:
        if lock := self._locks.pop(folder, None):
            lock.release()
        shutil.rmtree(folder, ignore_errors=True)

    def _reportFailures(self) -> None:
        while self._writes and self._writes[0].done():
            if error := self._writes.pop(0).exception():
                logging.warning("BAPMOS: autosave failed: %s", error)
                self._say(_("Autosave failed; the disk may be full. Save the scene yourself."))
                for copy in self._copies.values():
                    copy.held = ()


def _lock(folder: Path) -> Any:
    """Held while this Slicer lives. Raises TimeoutError if another holds it."""
    from filelock import FileLock  # The panel must open before anything is installed.

    lock = FileLock(folder / "lock", timeout=0)
    lock.acquire()
    return lock


def _inUse(folder: Path) -> bool:
    try:
        _lock(folder).release()
    except TimeoutError:
        return True
    return False
