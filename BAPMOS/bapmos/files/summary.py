"""What one file, or one DICOM series, holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bapmos.files.endings import SEGMENTS, check_input, ending, is_raster
from bapmos.files.images import image_of, read_image
from bapmos.files.label_map import looks_like_labels
from bapmos.files.labels import read_segmentation
from bapmos.files.rasters import read_raster
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image


@dataclass(frozen=True)
class FileSummary:
    """An image, or contours. A structure set has no `grid`; its needles and points are `others`."""

    kind: str
    grid: Grid | None
    pixel_type: str | None = None
    segments: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        """JSON values, with null for what is unknown."""
        return {
            "kind": self.kind,
            **grid_json(self.grid),
            "pixel_type": self.pixel_type,
            "segments": self.segments,
            "other_structures": self.others,
            "remarks": self.remarks,
        }

    def as_text(self) -> str:
        """A line for each fact."""
        facts = {
            "Kind": ", ".join(filter(None, (self.kind, self.pixel_type))),
            "Size": size_text(self.grid) if self.grid else "that of its images",
            "Spacing": spacing_text(self.grid) if self.grid else "",
            "Segments": ", ".join(self.segments),
            "Not organs": ", ".join(self.others),
            "Remarks": " ".join(self.remarks),
        }
        return "\n".join(f"{label:<11}{text}" for label, text in facts.items() if text)


def summarise(path: Path) -> FileSummary:
    """Read the whole of `path`, so that damage shows here and not later."""
    check_input(path)
    if not is_raster(path):
        return _of_dicom(path)
    raster = read_raster(path)
    if ending(path) != SEGMENTS and not looks_like_labels(raster, path):
        return _of_image(image_of(raster, path))
    labels = read_segmentation(path)
    return FileSummary("labels", labels.grid, segments=tuple(labels.masks))


def grid_json(grid: Grid | None) -> dict[str, Any]:
    """The size and spacing along I, J and K, and whether the frames are a stack."""
    if grid is None:
        return {"size": None, "spacing_mm": [None] * 3, "stack": False}
    return {"size": grid.size_ijk, "spacing_mm": grid.spacing_mm, "stack": grid.stack}


def size_text(grid: Grid) -> str:
    """Such as `600 x 600 x 40`."""
    return " x ".join(map(str, grid.size_ijk)) + (" frames" if grid.stack else "")


def spacing_text(grid: Grid) -> str:
    """Such as `0.2 x 0.2 x ? mm`, along the axes that distances span."""
    steps = grid.spacing_mm[: 3 if grid.is_volume else 2]
    known = " x ".join(f"{step:.4g}" if step else "?" for step in steps)
    return f"{known} mm" if any(steps) else "unknown"


def _of_dicom(path: Path) -> FileSummary:
    from bapmos.files.dicom.catalogue import CONTOUR_MODALITIES, identify
    from bapmos.files.dicom.structures import read_structures

    if path.is_dir() or identify(path)[0].modality not in CONTOUR_MODALITIES:
        return _of_image(read_image(path))
    structures = read_structures(path)
    names = tuple(organ.name for organ in structures.organs)
    if structures.modality == "RTSTRUCT":
        return FileSummary("structure set", None, segments=names, others=structures.others)
    from bapmos.files.dicom.seg import seg_grid

    return FileSummary("labels", seg_grid(path), segments=names)


def _of_image(image: Image) -> FileSummary:
    remarks = tuple(image.source["remarks"]) if image.source else ()
    return FileSummary("image", image.grid, image.pixels.dtype.name, remarks=remarks)
