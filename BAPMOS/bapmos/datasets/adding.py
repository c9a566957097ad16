"""Adding a finished case to a dataset."""

import csv
import json
from pathlib import Path

from bapmos.files.declarations import DESCRIPTION, describe_organs
from bapmos.files.export import write_segmentation
from bapmos.files.images import fingerprint, write_image
from bapmos.geometry.image import Image, Segmentation


def add_case(
    folder: str | Path,
    image: Image,
    segmentation: Segmentation,
    patient: str | None = None,
    name: str | None = None,
) -> str:
    """Add a case to the dataset in `folder`, creating it if need be. Returns the case's name."""
    folder = Path(folder)
    name = name or f"case_{fingerprint(image)[:8]}"
    write_image(image, folder / "imagesTr" / f"{name}_0000.nrrd")
    write_segmentation(segmentation, folder / "labelsTr" / f"{name}.seg.nrrd", image)
    if not (folder / DESCRIPTION).exists():
        (folder / DESCRIPTION).write_text(json.dumps(describe_organs(segmentation.organs)))
    with (folder / "cases.csv").open("a", encoding="utf-8", newline="") as stream:
        if stream.tell() == 0:
            csv.writer(stream).writerow(["case", "patient"])
        csv.writer(stream).writerow([name, patient or name])
    return name
