"""A training folder of phantom patients."""

import json
from pathlib import Path

from bapmos.datasets.adding import add_case
from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_folder
from bapmos.files.declarations import DESCRIPTION
from bapmos.geometry.grid import Index
from bapmos.phantom.scan import DEFAULT_SIZE_IJK, make_phantom


def write_phantom_dataset(
    folder: str | Path, patients: int, size_ijk: Index = DEFAULT_SIZE_IJK, seed: int = 0
) -> None:
    """Write a new dataset of the phantoms `seed` to `seed + patients - 1`.

    Any other seed is a held-out patient. The dataset is marked as a phantom, so that a model
    trained on it can be told from one for real scans.
    """
    if patients < 1:
        raise BapmosError(f"A dataset cannot have {patients} patients. Ask for at least one.")
    with whole_folder(folder) as temporary:
        for patient in range(seed, seed + patients):
            add_case(temporary, *make_phantom(patient, size_ijk), name=f"phantom{patient:03d}")
        file = temporary / DESCRIPTION
        description = {**json.loads(file.read_bytes()), "phantom": True}
        file.write_text(json.dumps(description, indent=2), encoding="utf-8")
