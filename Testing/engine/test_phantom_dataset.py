import json

import numpy as np
import pytest

from bapmos.datasets.dataset import open_dataset
from bapmos.errors import BapmosError
from bapmos.phantom.dataset import write_phantom_dataset
from bapmos.phantom.scan import make_phantom

SIZE_IJK = (64, 64, 8)


def test_the_dataset_reads_back_as_its_phantoms(tmp_path):
    write_phantom_dataset(tmp_path, 3, SIZE_IJK, seed=5)
    dataset = open_dataset(tmp_path)
    assert json.loads((tmp_path / "dataset.json").read_bytes())["phantom"] is True
    assert len({case.patient for case in dataset.cases}) == 3
    for seed, case in enumerate(dataset.cases, 5):
        (image, truth), (read_image, read_truth) = make_phantom(seed, SIZE_IJK), case.load()
        assert read_image.digest == image.digest
        assert read_image.grid.spacing_mm == pytest.approx(image.grid.spacing_mm)
        for name, mask in truth.masks.items():
            assert np.array_equal(read_truth.masks[name], mask), name


def test_phantoms_are_never_mixed_into_a_folder_in_use(tmp_path):
    (tmp_path / "dataset.json").write_text("{}")
    with pytest.raises(BapmosError, match="already exists"):
        write_phantom_dataset(tmp_path, 1, SIZE_IJK)
    assert [file.name for file in tmp_path.iterdir()] == ["dataset.json"]
