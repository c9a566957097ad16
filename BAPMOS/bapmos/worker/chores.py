"""The requests that need no model: files, measurements, margins and surfaces."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bapmos.datasets.adding import add_case
from bapmos.errors import BapmosError
from bapmos.files.contents import contents
from bapmos.files.dicom.labels import referred_images
from bapmos.files.dicom.source import Source
from bapmos.files.dicom.structures import read_structures
from bapmos.files.endings import is_raster
from bapmos.files.export import write_segmentation
from bapmos.files.images import fingerprint, read_image, with_spacing
from bapmos.files.labels import read_label_files
from bapmos.files.nesting import fill_parents
from bapmos.geometry.image import Image
from bapmos.geometry.margins import expand
from bapmos.geometry.orientation import Orientation
from bapmos.metrics.boundary_error import measure_error, missed_and_added
from bapmos.metrics.evaluation import evaluate
from bapmos.organs import find
from bapmos.worker.lane import Notify
from bapmos.worker.messages import (
    AddCase,
    Contours,
    Expand,
    Export,
    Inspection,
    LoadedCase,
    MakeSurface,
    MeasureError,
    Measurement,
    ReadCase,
    Request,
)
from bapmos.worker.sparse import SparseMask
from bapmos.worker.surface import make_surface


def handle(request: Request, notify: Notify) -> Any:
    """What `request` asks for."""
    match request:
        case ReadCase(path):
            return _read_case(path)
        case Export():
            return _export(request)
        case AddCase(folder, image, contours, overwrite):
            return add_case(folder, image, contours.dense(), overwrite=overwrite)
        case MeasureError():
            return _measure(request, notify)
        case MakeSurface():
            return make_surface(request)
        case Expand(mask, grid, margin, avoid):
            core = mask.dense()
            grown = expand(core, grid, margin)
            if avoid:
                grown &= core | ~avoid.dense()
            return SparseMask.of(grown, mask.axis_ijk)
    raise TypeError(request)


def _read_case(path: Path) -> LoadedCase:
    image = read_image(path)
    try:
        labels = _contours_beside(path, image)
        reference = Contours.of(read_label_files(labels, image, None, "")) if labels else None
    except BapmosError as error:
        return LoadedCase(image, None, f"Opened without a reference. {error}")
    return LoadedCase(image, reference)


def _contours_beside(path: Path, image: Image) -> list[Path]:
    """The DICOM contours in the image's folder that were drawn on it."""
    if not (source := Source.of(image)):
        return []
    found = contents(path if path.is_dir() else path.parent)
    ours = [i for i in found.images if i.series and i.series.series_uid == source.series_uid]
    return [
        file
        for file in found.labels
        if not is_raster(file) and referred_images(read_structures(file).references, ours)
    ]


def _export(request: Export) -> None:
    image, segmentation = request.image, request.contours.dense()
    if request.originals:
        original = read_image(request.originals)
        if fingerprint(original) != fingerprint(image):
            raise BapmosError(
                f"{request.originals} holds another scan. Choose this volume's DICOM folder."
            )
        # The pixels are the same, in whatever order and at whatever place each reader put them.
        ours, theirs = Orientation.of(image.grid), Orientation.of(original.grid)
        if original.grid.unit != "mm":  # The user has entered what the files lack.
            spacing = [ours.grid.spacing_mm[theirs.axes_ijk.index(axis)] for axis in range(3)]
            original = replace(original, grid=with_spacing(original.grid, spacing))
        masks = {n: theirs.to_stored(ours.to_canonical(m)) for n, m in segmentation.masks.items()}
        image, segmentation = original, replace(segmentation, masks=masks, grid=original.grid)
    write_segmentation(segmentation, request.path, image, request.overwrite)


def _measure(request: MeasureError, notify: Notify) -> Inspection:
    name, mask, axis = request.organ, request.mask.dense(), request.mask.axis_ijk
    reference = fill_parents(request.reference.dense())
    reference = replace(reference, organs=(find(reference.organs, name),))
    errors = measure_error(name, mask, reference)
    notify(None)
    score = evaluate(replace(reference, masks={name: mask}), reference)[name]
    notify(None)
    missed, added = (SparseMask.of(part, axis) for part in missed_and_added(name, mask, reference))
    return Inspection(errors, Measurement(score.dice, score.msd, score.hd95, missed, added))
