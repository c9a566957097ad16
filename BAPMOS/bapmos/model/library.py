"""The folder in which a site keeps its models, and how models enter and leave it."""

import contextlib
import json
import os
import re
import shutil
import uuid
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

from bapmos.errors import BapmosError
from bapmos.files.atomic import check_writable, whole_file, whole_folder
from bapmos.model.card import CARD_FILE, ModelCard, read_card

LIBRARY_VARIABLE = "BAPMOS_MODELS"
_FORBIDDEN = '<>:"/\\|?*'
_RESERVED_ENDINGS = (".checkpoint", ".search", ".report.html")
_PART = re.compile(rf"{re.escape(CARD_FILE)}|\w[\w-]*\.safetensors", re.ASCII)
"""The files of a model. Whatever else lies in its folder is never shared."""
_LARGEST_BYTES = 2**30


def default_library() -> Path:
    """The chosen folder, or one of the user's that outlasts Slicer. BAPMOS_MODELS overrides it."""
    if chosen := os.environ.get(LIBRARY_VARIABLE):
        return Path(chosen)
    with contextlib.suppress(OSError, ValueError):
        if chosen := _choice_file().read_text("utf-8").strip():
            return Path(chosen)
    return _choice_file().with_name("models")


def choose_library(folder: Path) -> None:
    """Make `folder` this user's library, in both panels and from now on. No model is moved."""
    with whole_file(_choice_file(), overwrite=True) as temporary:
        temporary.write_text(str(Path(folder).absolute()), "utf-8")


def report_file(model: Path) -> Path:
    """Where a model's report is kept: beside it, since a model is shared and holds no picture."""
    model = Path(model).resolve()
    return model.with_name(f"{model.name}.report.html")


def list_models(folder: Path) -> list[tuple[Path, ModelCard]]:
    """The readable site models directly inside `folder`, by name."""
    models = []
    for path in sorted(Path(folder).glob(f"*/{CARD_FILE}")):
        with contextlib.suppress(BapmosError, OSError):
            models.append((path.parent, read_card(path.parent)))
    return models


def new_model(library: Path, name: str) -> Path:
    """The folder for a model called `name`, which must be free and suit every system."""
    if not name:
        raise BapmosError("The model has no name. Give it one.")
    if (
        name != name.strip(". ")
        or name.casefold().endswith(_RESERVED_ENDINGS)
        or not name.isprintable()
        or set(name) & set(_FORBIDDEN)
        or PureWindowsPath(name).is_reserved()
    ):
        raise BapmosError(f"'{name}' cannot name a model. Use letters, digits, spaces and hyphens.")
    if library.is_dir() and any(p.name.casefold() == name.casefold() for p in library.iterdir()):
        raise BapmosError(f"The library already has '{name}'. Choose another name.")
    return library / name


def export_model(model: Path, archive: Path, overwrite: bool = False) -> None:
    """Write `model` as one ZIP file. Its report stays behind, since that shows patients."""
    _check_model(model, model)
    with whole_file(archive, overwrite) as temporary, zipfile.ZipFile(temporary, "w") as packed:
        for part in _parts(model):
            packed.write(part, part.name)


def import_model(source: Path, library: Path, name: str) -> Path:
    """Copy a model's folder or ZIP file into `library`, if it is whole. Returns the copy."""
    model = new_model(library, name)
    if report_file(model).exists():
        raise BapmosError(
            f"{report_file(model)} is another model's. Remove it, or rename this one."
        )
    with whole_folder(model) as temporary:
        if source.is_dir():
            for part in _parts(source):
                shutil.copyfile(part, temporary / part.name)
        else:
            _unpack(source, temporary)
        _check_model(temporary, source)
    return model


def move_in(source: Path, report: Path, library: Path, name: str) -> Path:
    """Move a model on the library's own disk into it, with its report. Returns its new folder."""
    model = new_model(library, name)
    with whole_file(report_file(model), overwrite=True) as temporary:
        shutil.copyfile(report, temporary)
    source.rename(model)
    return model


def delete_model(model: Path) -> None:
    """Remove a model and its report. Of a link to a model, only the link is removed."""
    if not (model / CARD_FILE).is_file():
        raise BapmosError(f"{model} is not a site model, so it was not deleted.")
    if model.is_symlink():
        model.unlink()
        return
    check_writable(model, overwrite=True)
    report_file(model).unlink(missing_ok=True)
    # Out of every list at once, however far the removal then gets.
    bin_ = model.with_name(f".deleted-{uuid.uuid4().hex[:12]}")
    bin_.mkdir()
    try:
        model.rename(bin_ / "model")
    finally:
        shutil.rmtree(bin_)


def _choice_file() -> Path:
    import platformdirs  # Slicer imports this module before anything is installed.

    return platformdirs.user_data_path("bapmos", appauthor=False) / "library.txt"


def _parts(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _PART.fullmatch(path.name))


def _unpack(archive: Path, folder: Path) -> None:
    """Only base names are used, so no entry can land outside `folder`."""
    try:
        with zipfile.ZipFile(archive) as packed:
            named = [(PurePosixPath(entry.filename).name, entry) for entry in packed.infolist()]
            parts = [(name, entry) for name, entry in named if _PART.fullmatch(name)]
            if len(dict(parts)) < len(parts):
                raise BapmosError(f"{archive} holds several models. Import one at a time.")
            if sum(entry.file_size for _, entry in parts) > _LARGEST_BYTES:
                raise BapmosError(f"{archive} is too large to be a site model. Choose another.")
            for name, entry in parts:
                with packed.open(entry) as stored, (folder / name).open("wb") as copy:
                    shutil.copyfileobj(stored, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BapmosError(
            f"{archive} is damaged, encrypted or not a ZIP file. Export the model again."
        ) from error


def _check_model(folder: Path, source: Path) -> None:
    """Refuse an incomplete model, under the name of the `source` that the user knows."""
    try:
        card = read_card(folder)
    except BapmosError as error:
        raise BapmosError(str(error).replace(str(folder), str(source))) from error
    needed = card.network_files.values()
    for name in dict.fromkeys([*needed, *(path.name for path in folder.glob("*.safetensors"))]):
        if not _holds_tensors(folder / name):
            raise BapmosError(f"{name} of {source} is missing or damaged. Copy the model again.")


def _holds_tensors(path: Path) -> bool:
    """Whether the file is as long as its safetensors header says."""
    try:
        with path.open("rb") as stream:
            length, size = int.from_bytes(stream.read(8), "little"), path.stat().st_size
            header = json.loads(stream.read(min(length, size)))
        ends = [entry["data_offsets"][1] for key, entry in header.items() if key != "__metadata__"]
        return 8 + length + max(ends) == size
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return False
