"""A comparison's folder: its finished runs, and the unfinished ones' work."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from bapmos.errors import BapmosError
from bapmos.files.atomic import check_writable, whole_file

Record = dict[str, Any]
"""A finished run as JSON values. It has numbers in place of patients."""
PLOTS = "gaps", "searches", "arms"
_MARK, _RUNS, _WORK, _LOCKS = ".bapmos-comparison", "runs", "work", "locks"


class Notebook:
    """Several processes may share it, since each run has a lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def check(self, identities: dict[str, str], force: bool) -> None:
        """Refuse a folder whose runs had other `identities`, or that holds something else."""
        folder = self._folder
        check_writable(folder, overwrite=True)
        if folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists():
            raise BapmosError(f"{folder} is not a comparison's folder. Choose another --out.")
        for name, identity in identities.items():
            if not force and (self.read(name) or {}).get("identity", identity) != identity:
                raise BapmosError(
                    f"{folder} holds a comparison with other data, settings, weights or precision."
                    " Use the same ones, choose another --out, or start again with --force."
                )

    def begin(self, identities: dict[str, str], force: bool) -> None:
        """Claim the folder for these `identities`. With `force`, earlier runs are dropped."""
        self.check(identities, force)
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / _MARK).touch()
        if force:
            for name in (_RUNS, _WORK):
                shutil.rmtree(self._folder / name, ignore_errors=True)
            for name in PLOTS:
                (self._folder / f"{name}.png").unlink(missing_ok=True)
        for name, identity in identities.items():
            self.write(name, {"identity": identity})

    def read(self, name: str) -> Record | None:
        """What was written under `name`, if anything."""
        path = self._folder / _RUNS / f"{name}.json"
        try:
            return json.loads(path.read_bytes()) if path.exists() else None
        except ValueError as error:
            raise BapmosError(f"{path} is damaged. Delete it and run again.") from error

    def write(self, name: str, record: Record) -> None:
        """Keep a record."""
        with whole_file(self._folder / _RUNS / f"{name}.json", overwrite=True) as temporary:
            temporary.write_text(json.dumps(record), "utf-8")

    @contextmanager
    def workplace(self, name: str, wait: bool = True, keep: bool = False) -> Iterator[Path]:
        """A private folder that no other process has, removed once the work is done.

        Without `wait`, one that is taken raises filelock's Timeout.
        """
        for part in (_WORK, _LOCKS):
            (self._folder / part).mkdir(0o700, exist_ok=True)
        with FileLock(self._folder / _LOCKS / name, timeout=-1 if wait else 0):
            yield self._folder / _WORK / name
            if not keep:
                shutil.rmtree(self._folder / _WORK / name, ignore_errors=True)
