"""The whole path on phantoms: train, segment a held-out one, score it and draw it."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from bapmos.datasets.dataset import Dataset, scan_dataset
from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_folder
from bapmos.files.export import write_segmentation
from bapmos.files.images import write_image
from bapmos.geometry.grid import Index
from bapmos.metrics.boundary_error import measure_error
from bapmos.metrics.evaluation import evaluate
from bapmos.model.summary import score_table
from bapmos.phantom.dataset import write_phantom_dataset
from bapmos.phantom.scan import DEMO_SEED, make_phantom
from bapmos.pictures.contours import save_picture
from bapmos.progress import Reporter
from bapmos.segmenting.segmenter import Segmenter
from bapmos.training.run import train
from bapmos.training.scoring import PROMPT_KINDS, segment_with
from bapmos.training.settings import Settings

PICTURE = "measured-error.png"


def run_demo(
    out: Path,
    quick: bool,
    backbone: str | None,
    device: str,
    progress: Reporter,
    notify: Callable[[str], None],
) -> str:
    """Leave a model, a phantom, its contours and pictures in the new folder `out`.

    Returns the table of the phantom's scores.
    """
    if out.is_dir() and any(out.iterdir()):
        raise BapmosError(f"{out} is not empty. Delete it, or choose another folder with --out.")
    patients, slices, steps = (5, 12, 1) if quick else (8, 16, 2)
    settings = Settings(
        copies=0, decoder_steps=100 * steps, locator_steps=400 * steps, agent_episodes=20 * steps
    )
    with whole_folder(out) as folder, tempfile.TemporaryDirectory() as scratch:
        data = _phantoms(Path(scratch) / "phantoms", patients, (192, 192, slices))
        model = folder / "model"
        train(data, model, settings, backbone=backbone, device=device, progress=progress,
              notify=notify)  # fmt: skip
        notify("Segmenting a new phantom.")
        image, reference = make_phantom(DEMO_SEED)
        session = Segmenter(model, backbone, device).open(image)
        rng = np.random.default_rng(0)
        found = {kind: segment_with(session, reference, kind, rng) for kind in PROMPT_KINDS}
        alone = found["none"]
        write_image(image, folder / "phantom.nrrd")
        write_segmentation(reference, folder / "reference.seg.nrrd", image)
        write_segmentation(alone, folder / "contours.seg.nrrd", image)
        measured = [measure_error(name, mask, reference) for name, mask in alone.masks.items()]
        save_picture(folder / PICTURE, image, alone, measured, reference)
        predicted = [session.predict_error(name, mask) for name, mask in alone.masks.items()]
        save_picture(folder / "predicted-error.png", image, alone, predicted)
    return score_table(
        {
            kind: {name: asdict(score) for name, score in evaluate(contours, reference).items()}
            for kind, contours in found.items()
        }
    )


def _phantoms(folder: Path, patients: int, size_ijk: Index) -> Dataset:
    """Phantoms cost nothing, so one can be spared for validation in place of slower folds."""
    write_phantom_dataset(folder, patients, size_ijk)
    data = scan_dataset(folder)
    return replace(data, cases=(*data.cases[:-1], replace(data.cases[-1], split="val")))
