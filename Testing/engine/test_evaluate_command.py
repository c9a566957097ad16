import argparse
import json
from dataclasses import replace

import numpy as np
import pytest

from bapmos.cli import evaluate
from bapmos.errors import BapmosError
from bapmos.files.export import write_segmentation
from bapmos.files.images import write_image
from bapmos.geometry.image import Image
from support.stored import block, segmentation_of, stored_otherwise

GLAND = block(slice(5, 10))
PERFECT = {"dice": 1, "msd": 0, "hd95": 0, "unit": "mm", "misses": 0, "count": 1}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(line):
        parser = argparse.ArgumentParser()
        evaluate.add_arguments(parser)
        evaluate.run(parser.parse_args(line.split()))
        out, err = capsys.readouterr()
        return (json.loads(out) if "--json" in line else out), err

    return run


def save(path, **masks):
    write_segmentation(segmentation_of(**masks), path, None)


def save_nameless(path, values, spacing_mm=(0.5, 0.25, 2.0)):
    write_image(Image(values.astype(np.uint8), segmentation_of(spacing_mm, A=values).grid), path)


def save_cropped(path, mask, window):
    cropped = segmentation_of(Prostate=mask[window])
    origin = cropped.grid.ijk_to_lps[:3, :3] @ [part.start for part in window[::-1]]
    grid = replace(cropped.grid, origin_lps=tuple(origin))
    write_segmentation(replace(cropped, grid=grid), path, None)


def test_organs_pair_by_name_across_formats_and_orientations(run):
    prediction = segmentation_of(Needle=block(1), prostate=GLAND)
    write_segmentation(stored_otherwise(prediction, 3), "p.seg.nrrd", None)
    save("r.nii.gz", Prostate=GLAND, Rectum=block(15))

    scores, warnings = run("p.seg.nrrd r.nii.gz --json")

    miss = PERFECT | {"dice": 0, "msd": None, "hd95": None, "misses": 1}
    assert scores == {"Prostate": PERFECT, "Rectum": miss}
    assert "Needle" in warnings


@pytest.mark.parametrize("line", ["flat.nii.gz named.seg.nrrd", "named.seg.nrrd flat.nii.gz"])
def test_a_nameless_map_pairs_by_value_and_its_prostate_is_solid(run, line):
    urethra = block(slice(5, 10), slice(8, 10), slice(8, 10))
    save("named.seg.nrrd", Prostate=GLAND, Urethra=urethra)
    save_nameless("flat.nii.gz", GLAND.astype(int) + urethra)
    assert run(f"{line} --json")[0] == {"Prostate": PERFECT, "Urethra": PERFECT}


def test_an_empty_prediction_is_a_miss(run):
    save_nameless("p.nrrd", GLAND * 0)
    save_nameless("r.nrrd", GLAND)
    table, _ = run("p.nrrd r.nrrd")
    assert table.splitlines()[1].split() == ["Label_1", "0.000", "-", "-", "1", "of", "1"]


def test_distances_are_pixels_until_a_spacing_is_given(run):
    save_nameless("p.png", block(0, 3, 3, (1, 9, 9)), (None,) * 3)
    save_nameless("r.png", block(0, 3, 7, (1, 9, 9)), (None,) * 3)
    for option, expected in (("", (4, "px")), ("--spacing 0.5,3", (2, "mm"))):
        score = run(f"p.png r.png --json {option}")[0]["Label_1"]
        assert (score["msd"], score["unit"]) == expected


def test_by_slice_lists_slices_and_counts_misses(run):
    save("p.nrrd", Prostate=block([5, 6, 7]))
    save("r.nrrd", Prostate=GLAND)
    score = run("p.nrrd r.nrrd --json --by-slice")[0]["Prostate"]
    assert (score["dice"], score["misses"], list(score["slices"])) == (0.6, 2, list("56789"))


def test_folders_pair_by_case_and_name_what_they_leave_out(run):
    save("p/a.seg.nrrd", Prostate=GLAND)
    save("p/b.seg.nrrd", Prostate=block(slice(0)))
    for case in "abc":
        save(f"r/{case}.nii.gz", Prostate=GLAND)

    scores, warnings = run("p r --json")

    assert scores["Prostate"].pop("cases")["a"] == PERFECT
    assert scores["Prostate"] == PERFECT | {"dice": 0.5, "misses": 1, "count": 2}
    assert "lack of a prediction: c " in warnings


def test_a_cropped_reference_does_not_hide_overshoot(run):
    save("p.nrrd", Prostate=block(slice(5, 12)))
    save("whole.nrrd", Prostate=GLAND)
    save_cropped("crop.seg.nrrd", GLAND, np.s_[5:10, 4:14, 4:14])
    assert run("p.nrrd crop.seg.nrrd --json") == run("p.nrrd whole.nrrd --json")


def test_two_crops_that_would_cut_each_other_need_the_image(run):
    save_cropped("p.seg.nrrd", block(slice(6, 11)), np.s_[6:11, 4:14, 4:14])
    save_cropped("r.seg.nrrd", GLAND, np.s_[5:10, 4:14, 4:14])
    save_nameless("scan.nrrd", GLAND)
    with pytest.raises(BapmosError, match="--image"):
        run("p.seg.nrrd r.seg.nrrd")
    assert run("p.seg.nrrd r.seg.nrrd --image scan.nrrd --json")[0]["Prostate"]["dice"] == 0.8


def test_contours_of_two_scans_on_one_grid_are_refused(run):
    contours = segmentation_of(Prostate=GLAND)
    for name, brightness in (("a", 1), ("b", 1), ("other", 2)):
        write_segmentation(contours, f"{name}.nrrd", Image(GLAND * brightness, contours.grid))
    assert run("a.nrrd b.nrrd --json")[0] == {"Prostate": PERFECT}
    with pytest.raises(BapmosError, match="different images"):
        run("a.nrrd other.nrrd")


def test_a_picture_needs_no_image(run, tmp_path):
    save("p.png", Prostate=block(0, shape=(1, 20, 22)))
    run("p.png p.png --picture error.png")
    assert (tmp_path / "error.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lost.nrrd a/x.nrrd", "does not exist"),
        ("a/x.nrrd ctv.nrrd", "has Prostate, but the reference has CTV"),
        ("a/x.nrrd empty.nrrd", "no contours"),
        ("a/x.nrrd flat.png", "do not fit"),
        ("ctv.nrrd a", "no case in common"),
        ("a a --picture p.png", "one case"),
        ("a a --image ctv.nrrd", "no image of x"),
        ("a a --spacing 1,-1,1", "positive"),
        ("flat.png flat.png --picture flat.png --force", "is an input"),
        ("flat.png flat.png --picture p.jpg", r"\.png"),
    ],
)
def test_mistakes_are_named(run, line, message):
    save("a/x.nrrd", Prostate=GLAND)
    save("a/y.nrrd", Prostate=GLAND)
    save("ctv.nrrd", CTV=GLAND)
    save("empty.nrrd", Prostate=block(slice(0)))
    save("flat.png", Prostate=GLAND[5:6])
    with pytest.raises(BapmosError, match=message):
        run(line)
