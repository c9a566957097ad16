"""The BAPMOS module in real Slicer. The checks themselves are in the `inside_` files."""

from pathlib import Path

import numpy as np
import pytest

from bapmos.files.export import write_segmentation
from bapmos.files.images import read_image
from bapmos.files.labels import read_segmentation
from bapmos.phantom.scan import make_phantom
from support.contoured import dice
from support.dicom import write_series
from support.slicer_run import checks_in, survivors

CASE = Path(__file__).with_name("inside_clinic_case.py")
CRASH = Path(__file__).with_name("inside_clinic_crash.py")


@pytest.fixture(scope="module")
def given(run_slicer, site_model, tmp_path_factory):
    """A planning system's export of a phantom, and a library that holds the site model."""
    folder = tmp_path_factory.mktemp("Patient Müller")
    image, truth = make_phantom(1000, (128, 128, 12))
    write_series(image, folder / "series")
    write_segmentation(truth, folder / "series" / "RS.dcm", read_image(folder / "series"))
    np.savez(folder / "truth.npz", **truth.masks)
    return {
        "settings": {"folder": folder, "model": site_model},
        "environment": {"BAPMOS_MODELS": site_model.parent},
    }


@pytest.fixture(scope="module")
def outcome(run_slicer, given):
    return run_slicer(CASE, **given)


@pytest.mark.parametrize("check", checks_in(CASE))
def test_in_slicer(outcome, check):
    outcome.verify(check)


def test_the_exported_contours_are_those_on_screen(outcome, given):
    outcome.verify("check_three_keys_make_four_accepted_and_exported_organs")
    folder = given["settings"]["folder"]
    exported = read_segmentation(folder / "plan.dcm", read_image(folder / "series")).masks
    shown, truth = np.load(folder / "shown.npz"), np.load(folder / "truth.npz")
    assert list(exported) == ["Prostate", "Urethra", "Rectum", "Bladder"]
    assert all(dice(exported[name], shown[name]) > 0.99 for name in exported)
    assert dice(exported["Prostate"], truth["Prostate"]) > 0.7


def test_slicer_exits_cleanly(outcome):
    assert outcome.status == 0, outcome.log[-4000:]
    assert "Traceback" not in outcome.log


def test_a_killed_slicer_leaves_no_worker_and_its_case_is_recovered(run_slicer, given, tmp_path):
    before, kill, after = checks_in(CRASH)
    crashed = run_slicer(CRASH, home=tmp_path, only=[before, kill], **given)
    left = crashed.verify(before)
    assert kill not in crashed.results
    recovered = run_slicer(CRASH, home=tmp_path, only=[after], **given).verify(after)
    assert recovered == left["case"]
    assert left["workers"]
    assert not survivors(left["workers"])
    assert not list(tmp_path.rglob("Unsaved/*"))
