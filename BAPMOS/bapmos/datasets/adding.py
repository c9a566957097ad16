"""Adding a finished case to a dataset."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from bapmos.datasets.case_table import CASES, with_case
from bapmos.datasets.dataset import declared_organs
from bapmos.datasets.layouts import is_nnunet
from bapmos.datasets.names import map_names, read_names
from bapmos.datasets.pseudonyms import KEY, pseudonym
from bapmos.errors import BapmosError
from bapmos.files.atomic import check_writable, whole_file
from bapmos.files.contents import safe_name
from bapmos.files.declarations import DESCRIPTION, describe_organs, read_description, unnamed
from bapmos.files.endings import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    SEGMENTS,
    WRITTEN_RASTERS,
    case_name,
    ending,
    visible,
)
from bapmos.files.export import write_segmentation
from bapmos.files.images import fingerprint, write_image
from bapmos.files.nesting import fill_parents, flatten
from bapmos.files.placing import place
from bapmos.files.rasters import fits_png
from bapmos.files.tables import write_table
from bapmos.files.terminology import target_kind
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ


def add_case(
    folder: str | Path,
    image: Image,
    segmentation: Segmentation,
    patient: str | None = None,
    name: str | None = None,
    overwrite: bool = False,
) -> str:
    """Add a case to the dataset in `folder`, or start one there. Returns the case's name.

    The default name comes from the pixels, so that a scan is not added twice; `overwrite`
    replaces its contours. The default patient is a pseudonym of the DICOM patient ID. No other
    part of a DICOM header is copied.
    """
    folder = Path(folder)
    name = name or f"case_{fingerprint(image)[:8]}"
    if name != safe_name(name) or len(name) > 100 or ending(Path(name)):
        raise BapmosError(f"'{name}' cannot name a case. Use letters, digits, '-' and '_'.")
    segmentation = place(segmentation, image.grid)
    if not any(mask.any() for mask in segmentation.masks.values()):
        raise BapmosError("This case has no contours to add. Segment an organ first.")
    for organ in segmentation.organs:
        known = organ.name in (other.name for other in declared_organs(folder))
        if organ.name == unnamed(organ.value) and not known:
            raise BapmosError(
                f"Nothing says which organ {organ.name} is. "
                f"Name each that is wanted, as in --organ Prostate={organ.name}."
            )
    check_writable(folder / CASES, overwrite=True)
    folder.mkdir(parents=True, exist_ok=True)
    # Several workstations may add to one shared folder.
    with FileLock(folder / ".lock"):
        identifier = image.source["attributes"]["PatientID"] if image.source else ""
        patient = (patient or "").strip() or (pseudonym(folder, identifier) if identifier else name)
        _add(folder, name, patient, image, segmentation, overwrite)
    return name


def _add(
    folder: Path, name: str, patient: str, image: Image, contours: Segmentation, overwrite: bool
) -> None:
    new = not any(path.name not in (KEY, DESCRIPTION) for path in visible(folder))
    nnunet = new or is_nnunet(folder)
    declared = declared_organs(folder)
    description = read_description(folder / DESCRIPTION) if (folder / DESCRIPTION).exists() else {}
    if declared:
        contours = _in_dataset_terms(contours, declared, read_names(folder))
    former = _files_of(folder, name, nnunet)
    if former and not overwrite:
        raise BapmosError(
            f"{folder} already has the case {name}. Choose another name, or replace it (--force)."
        )
    table = with_case(folder / CASES, name, patient)

    kind = description.get("file_ending", ".nrrd")
    if kind not in WRITTEN_RASTERS or (
        kind == ".png" and not fits_png(image.grid, image.pixels.dtype)
    ):
        kind = ".nrrd"
    if nnunet:
        labels_kind = kind if _survives_flattening(contours) else SEGMENTS
        image_path = folder / IMAGE_FOLDERS[0] / f"{name}_0000{kind}"
        labels_path = folder / LABEL_FOLDERS[0] / f"{name}{labels_kind}"
    else:
        image_path, labels_path = folder / name / "image.nrrd", folder / name / f"image{SEGMENTS}"

    # Everything is written before anything is moved into place.
    with ExitStack() as stack:

        def staged(path: Path) -> Path:
            return stack.enter_context(whole_file(path, overwrite=True))

        write_image(image, staged(image_path))
        write_segmentation(contours, staged(labels_path), image)
        if table is not None:
            write_table(table, staged(folder / CASES))
        if new or declared:
            added = _to_declare(contours.organs, declared)
            text = json.dumps(_described(description, declared, added, not former), indent=2)
            staged(folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")
    for path in former:
        if not any(path.exists() and path.samefile(kept) for kept in (image_path, labels_path)):
            path.unlink()


def _files_of(folder: Path, name: str, nnunet: bool) -> list[Path]:
    """The files of a case called `name` that an addition would replace."""
    if nnunet:
        places = [folder / part for part in (*IMAGE_FOLDERS, *LABEL_FOLDERS)]
        paths = [path for place in places if place.is_dir() for path in visible(place)]
        return [path for path in paths if case_name(path).casefold() == name.casefold()]
    paths = visible(folder / name) if (folder / name).exists() else []
    if any(path.name not in ("image.nrrd", f"image{SEGMENTS}") for path in paths):
        raise BapmosError(f"{folder / name} holds other files. Choose another name for the case.")
    return paths


def _in_dataset_terms(
    contours: Segmentation, declared: Sequence[Organ], table: Mapping[str, str | None]
) -> Segmentation:
    """The contoured organs with the dataset's names and values. New ones take the next values."""
    drawn = [organ for organ in contours.organs if contours.masks[organ.name].any()]
    mapped = map_names([[organ.name for organ in drawn]], table, declared)
    targets = {entry.name: entry.organ or entry.name for entry in mapped}
    known = {organ.name.casefold(): organ for organ in declared}
    # The table may rename a declared organ; the files keep the declared name.
    renamed = {new.casefold(): old.casefold() for old, new in table.items() if new}
    masks: dict[str, np.ndarray] = {}
    for organ in drawn:
        target = targets.get(organ.name, organ.name)
        keys = organ.name.casefold(), target.casefold(), renamed.get(target.casefold(), "")
        key = next((key for key in keys if key in known), target.casefold())
        if key not in known:
            value = max(other.value for other in known.values()) + 1
            parent = known.get(targets.get(organ.inside or "", organ.inside or "").casefold())
            inside = parent.name if parent else None
            known[key] = replace(organ, name=target, value=value, inside=inside)
        masks[known[key].name] = masks.get(known[key].name, False) | contours.masks[organ.name]
    organs = tuple(organ for organ in known.values() if organ.name in masks)
    return Segmentation(organs, masks, contours.grid)


def _to_declare(organs: Sequence[Organ], declared: Sequence[Organ]) -> list[Organ]:
    """The new organs. A margin stays in its case's file, but is nothing to learn from images."""
    new = [organ for organ in organs if organ not in declared]
    anatomy = [organ for organ in new if target_kind(organ.name) not in ("CTV", "PTV")]
    return anatomy if anatomy or declared else new


def _survives_flattening(contours: Segmentation) -> bool:
    """Whether a label map, which nnU-Net itself can read, would lose nothing."""
    try:
        flat = flatten(contours)
    except BapmosError:
        return False
    masks = {organ.name: flat == organ.value for organ in contours.organs}
    read, given = fill_parents(replace(contours, masks=masks)), fill_parents(contours)
    return all(np.array_equal(read.masks[name], given.masks[name]) for name in masks)


def _described(
    description: Mapping[str, object], declared: Sequence[Organ], added: Sequence[Organ], more: bool
) -> dict[str, object]:
    fields: dict[str, object] = {"channel_names": {"0": "US"}, "file_ending": ".nrrd"}
    fields = dict(description) if declared else fields | {"numTraining": 0, **description}
    if added:
        fields |= describe_organs([*declared, *added])
    if isinstance(count := fields.get("numTraining"), int):
        fields["numTraining"] = count + more
    return fields
