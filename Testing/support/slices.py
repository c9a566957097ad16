"""Small 2D datasets of phantom slices, which train in seconds."""

from dataclasses import replace

import bapmos

BRIEF = {
    "input_size": 112,
    "copies": 1,
    "epochs": 2,
    "batch_prompts": 4,
    "locator_steps": 8,
    "agent_episodes": 0,
}


def prostate_slice(seed):
    """A phantom's slice through the prostate's middle, and its contours."""
    image, truth = bapmos.make_phantom(seed, (64, 64, 8))
    k = int(truth.masks["Prostate"].sum((1, 2)).argmax())
    grid = replace(image.grid, size_ijk=(64, 64, 1))
    masks = {organ.name: truth.masks[organ.name][k][None] for organ in truth.organs}
    return bapmos.Image(image.pixels[k][None], grid), bapmos.Segmentation(truth.organs, masks, grid)


def write_slices(folder, patients):
    """A dataset of one slice for each patient, too few to split."""
    for n in range(patients):
        bapmos.add_case(folder, *prostate_slice(n), f"Doe-{n}")
    return folder


def write_split_slices(folder, splits=("train", "train", "val", "test")):
    """A folder for each patient, named after them, and a table of their splits."""
    rows = ["case,patient,split"]
    for n, split in enumerate(splits):
        image, truth = prostate_slice(n)
        name = f"Doe^Jane-MRN77{n}"
        bapmos.write_image(image, folder / name / f"{name}.nrrd")
        bapmos.write_segmentation(truth, folder / name / f"{name}.seg.nrrd", image)
        rows.append(f"{name},{name},{split}")
    (folder / "cases.csv").write_text("\n".join(rows), "utf-8")
    return folder


def write_settings(path, settings):
    path.write_text("\n".join(f"{name} = {value}" for name, value in settings.items()), "utf-8")
    return path
