"""Predictions and references as files: pairing them, and bringing each pair onto one grid."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bapmos.errors import BapmosError
from bapmos.files.declarations import unnamed
from bapmos.files.endings import RASTERS, SEGMENTS, case_name, check_input, ending, visible
from bapmos.files.images import find_images, read_image, with_spacing
from bapmos.files.labels import IMAGE_NOTE, read_segmentation
from bapmos.files.placing import place
from bapmos.files.rasters import read_raster
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from bapmos.metrics.boundary_error import outline_points


@dataclass(frozen=True)
class Pair:
    """The files of one case."""

    name: str
    prediction: Path
    reference: Path
    image: Path | None = None

    def load(
        self, spacing_mm: tuple[float, ...] | None = None
    ) -> tuple[Segmentation, Segmentation, Image | None]:
        """The prediction, the reference and the image, if there is one, on one grid.

        A label map without names takes the other side's, by label value.
        """
        image = read_image(self.image) if self.image else None
        reference = read_segmentation(self.reference, image)
        prediction = read_segmentation(self.prediction, image)
        if image is None:
            self._check_same_image()
        if _nameless(prediction) and not _nameless(reference):
            prediction = read_segmentation(self.prediction, image, reference.organs)
        elif _nameless(reference) and not _nameless(prediction):
            reference = read_segmentation(self.reference, image, prediction.organs)

        if image is None and _is_better_grid(prediction.grid, reference.grid):
            reference = _place_whole(reference, prediction.grid, self.reference)
        elif image is None:
            prediction = _place_whole(prediction, reference.grid, self.prediction)
        grid = with_spacing(reference.grid, spacing_mm) if spacing_mm else reference.grid
        image = image and replace(image, grid=grid)
        return replace(prediction, grid=grid), replace(reference, grid=grid), image

    def _check_same_image(self) -> None:
        """Two scans can share a grid, so compare the images that the files are bound to."""
        bound = _bound_image(self.prediction)
        if bound and _bound_image(self.reference) not in (None, bound):
            raise BapmosError(
                f"{self.prediction} and {self.reference} were made for different images. Give "
                "contours of one scan; or unbind one with 'bapmos export' and no --image."
            )


def find_pairs(
    prediction: Path, reference: Path, image: Path | None = None
) -> tuple[list[Pair], list[str]]:
    """The cases on both sides, and a warning for each side that has others.

    Two files are a pair whatever they are called. In folders, cases pair by name.
    """
    for path in (prediction, reference):
        check_input(path)
    predictions, references = _cases_in(prediction), _cases_in(reference)
    if prediction.is_file() and reference.is_file():
        predictions = {case_name(reference): prediction}
    names = [name for name in predictions if name in references]
    if not names:
        raise BapmosError(
            f"{prediction} and {reference} have no case in common. "
            "Give each case's files the same name on both sides, apart from the ending."
        )
    warnings = []
    for path, cases, lack in (
        (prediction, predictions, "reference"),
        (reference, references, "prediction"),
    ):
        if left := [name for name in cases if name not in names]:
            listed = ", ".join(left[:5]) + (f" and {len(left) - 5} more" if left[5:] else "")
            warnings.append(f"Not scored, for lack of a {lack}: {listed} in {path}.")
    images = _images_for(names, image)
    return [Pair(n, predictions[n], references[n], images.get(n)) for n in names], warnings


def _cases_in(path: Path) -> dict[str, Path]:
    if path.is_file():
        return {case_name(path): path}
    files = [file for file in visible(path) if file.is_file() and ending(file)]
    # Segments saved beside their image share its name.
    segments = {case_name(file): file for file in files if ending(file) == SEGMENTS}
    others: dict[str, Path] = {}
    for file in files:
        name = case_name(file)
        if name not in segments and others.setdefault(name, file) != file:
            raise BapmosError(
                f"{others[name]} and {file.name} are the same case. Move one of them away."
            )
    return dict(sorted((segments | others).items()))


def _images_for(names: list[str], image: Path | None) -> dict[str, Path]:
    if image is None:
        return {}
    images = find_images(image) if image.is_dir() else {}
    if len(names) == 1 and names[0] not in images:
        return {names[0]: image}
    if lacking := [name for name in names if name not in images]:
        raise BapmosError(
            f"{image} has no image of {lacking[0]}. Give a folder with an image of each case."
        )
    return images


def _bound_image(path: Path) -> str | None:
    return read_raster(path).header.get(IMAGE_NOTE) if ending(path) in RASTERS else None


def _nameless(segmentation: Segmentation) -> bool:
    return all(organ.name == unnamed(organ.value) for organ in segmentation.organs)


def _is_better_grid(grid: Grid, reference: Grid) -> bool:
    """Whether `grid` has the spacing that `reference` lacks, or `reference` is a crop of it."""
    if grid.unit != reference.unit:
        return grid.unit == "mm" and grid.size_ijk == reference.size_ijk
    volume, other = (
        np.prod(each.size_ijk) * abs(np.linalg.det(each.ijk_to_lps)) for each in (grid, reference)
    )
    return grid.size_ijk != reference.size_ijk and bool(volume > 1.05 * other)


def _place_whole(segmentation: Segmentation, grid: Grid, path: Path) -> Segmentation:
    """`place`, unless it would cut off contours and so flatter the scores."""
    placed = place(segmentation, grid, f"The labels in {path}")
    to_indices = np.linalg.solve(grid.ijk_to_lps, segmentation.grid.ijk_to_lps)
    for name, mask in segmentation.masks.items():
        if np.count_nonzero(mask) != np.count_nonzero(placed.masks[name]):
            ijk = outline_points(mask, segmentation.grid) @ to_indices[:3, :3].T + to_indices[:3, 3]
            if (ijk < -0.75).any() or (ijk > np.array(grid.size_ijk) - 0.25).any():
                raise BapmosError(
                    f"{name} in {path} reaches beyond the other file's grid. "
                    "Give the image that both were drawn on (--image)."
                )
    return placed
