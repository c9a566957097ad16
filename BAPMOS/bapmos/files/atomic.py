"""Files and folders that are written whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bapmos.errors import BapmosError


def check_writable(path: str | Path, overwrite: bool = False) -> None:
    """Refuse an output that is taken or cannot be made. An empty folder is not taken."""
    path = Path(path)
    taken = any(path.iterdir()) if path.is_dir() else path.exists()
    if taken and not overwrite:
        raise BapmosError(f"{path} already exists. Choose another name, or replace it (--force).")
    parent = _existing_parent(path.resolve())
    if not parent.is_dir():
        raise BapmosError(f"Cannot write {path}: {parent} is a file. Choose another place.")
    if not os.access(parent, os.W_OK):
        raise BapmosError(f"Cannot write {path}: {parent} is read-only. Choose another place.")


def check_file_writable(path: str | Path, overwrite: bool = False) -> None:
    """`check_writable` for an output that must be a file."""
    if Path(path).is_dir():
        raise BapmosError(f"{path} is a folder. Give the name of a file to write.")
    check_writable(path, overwrite)


@contextmanager
def whole_file(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path of the same name, which becomes `path` if the block succeeds."""
    check_file_writable(path, overwrite)
    target = Path(path).resolve()
    with _staging(target) as staging:
        temporary = staging / Path(path).name
        yield temporary
        _flush(temporary)
        check_file_writable(path, overwrite)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.replace(target)


@contextmanager
def whole_folder(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty temporary folder, which becomes `path` if the block succeeds."""
    target = Path(path).resolve()
    if target.is_file():
        raise BapmosError(f"{path} is a file. Give the name of a folder to write.")
    if Path.cwd().resolve().is_relative_to(target):
        raise BapmosError(f"{path} holds the working folder. Give the name of a new folder.")
    check_writable(path, overwrite)
    with _staging(target) as staging:
        temporary, former = staging / "new", staging / "former"
        temporary.mkdir()
        yield temporary
        for file in temporary.rglob("*"):
            if file.is_file():
                _flush(file)
        check_writable(path, overwrite)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            if target.exists():
                target.rename(former)
            temporary.rename(target)
        finally:
            if former.exists() and not target.exists():
                former.rename(target)


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    # On the target's own disk, so that a rename is enough. `tempfile` would make it private, and
    # on Windows what is moved out would stay private.
    folder = _existing_parent(target) / f".partial-{uuid.uuid4().hex[:12]}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _existing_parent(path: Path) -> Path:
    return next((parent for parent in path.parents if parent.exists()), Path.cwd())


def _flush(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
