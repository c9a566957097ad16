"""A folder of contoured cases."""

import csv
from dataclasses import dataclass
from pathlib import Path

from bapmos.files.declarations import DESCRIPTION, described_organs
from bapmos.files.images import find_images, read_image
from bapmos.files.labels import read_segmentation
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import Organ


@dataclass(frozen=True)
class Case:
    """One image and its reference contours."""

    name: str
    patient: str
    split: str
    image: Path
    labels: Path
    organs: tuple[Organ, ...]

    def load(self) -> tuple[Image, Segmentation]:
        """The image, and a mask on its grid for each of the dataset's organs."""
        image = read_image(self.image)
        return image, read_segmentation(self.labels, image, self.organs)


@dataclass(frozen=True)
class Dataset:
    """The usable cases of a folder, and what is wrong with the rest."""

    organs: tuple[Organ, ...]
    cases: tuple[Case, ...]
    problems: tuple[str, ...] = ()


def open_dataset(folder: str | Path) -> Dataset:
    """The dataset in `folder`, in nnU-Net's raw layout."""
    folder = Path(folder)
    organs = described_organs(folder / DESCRIPTION)
    rows = {}
    if (folder / "cases.csv").exists():
        text = (folder / "cases.csv").read_text("utf-8-sig")
        rows = {row["case"]: row for row in csv.DictReader(text.splitlines())}
    cases = []
    for name, image in find_images(folder / "imagesTr").items():
        row = rows.get(name, {})
        labels = next((folder / "labelsTr").glob(f"{name}.*"))
        patient, split = row.get("patient") or name, row.get("split") or "train"
        cases.append(Case(name, patient, split, image, labels, organs))
    return Dataset(organs, tuple(cases))
