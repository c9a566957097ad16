"""The training module in real Slicer. The checks themselves are in `inside_training.py`."""

from pathlib import Path

import pytest

from bapmos.files.export import write_segmentation
from bapmos.files.images import read_image
from bapmos.geometry.image import Segmentation
from bapmos.model.weights import find_weights
from bapmos.organs import declare
from bapmos.phantom.scan import make_phantom
from support.dicom import write_series
from support.slicer_run import checks_in, survivors

CHECKS = Path(__file__).with_name("inside_training.py")
NAMES = checks_in(CHECKS)
RESTART = NAMES.index("check_after_a_restart_it_offers_to_continue")
SURNAME, IDENTIFIER, PASSWORD = "Quastenflosser", "MRN770316", "hunter2-xyzzy"
SITE_NAMES = {"Prostate": "target", "Rectum": "<b>Darm</b>"}
BRIEF = "input_size = 112\ncopies = 0\nlocator_steps = 4\nbatch_prompts = 8\n"


def export_cases(folder):
    """Two patients as a planning system exports them, and a third without contours."""
    for number in range(3):
        image, truth = make_phantom(number, (64, 64, 6))
        series = folder / f"{SURNAME} {number}"
        write_series(image, series, f"{IDENTIFIER}{number}", SURNAME, PatientName=f"{SURNAME}^Uwe")
        masks = {name: truth.masks[organ] for organ, name in SITE_NAMES.items()}
        if number < 2:
            contours = Segmentation(declare(list(masks)), masks, image.grid)
            write_segmentation(contours, series / f"RS.{IDENTIFIER}.dcm", read_image(series))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def outcomes(run_slicer, home, tmp_path_factory):
    find_weights()
    given = tmp_path_factory.mktemp("given")
    export_cases(dataset := given / f"Fälle {SURNAME}")
    (given / "brief.toml").write_text(BRIEF)
    settings = {"dataset": dataset, "config": given / "brief.toml", "password": PASSWORD}
    options = {"home": home, "settings": settings}
    before = run_slicer(CHECKS, only=NAMES[:RESTART], **options)
    closing = before.results.get("check_closing_slicer_stops_the_training", {})
    left = survivors(closing.get("value") or ())
    return before, left, run_slicer(CHECKS, only=NAMES[RESTART:], **options)


@pytest.mark.parametrize("check", NAMES)
def test_training(outcomes, check):
    before, _, after = outcomes
    (before if check in NAMES[:RESTART] else after).verify(check)


def test_slicer_exits_cleanly_in_mid_training_and_leaves_no_child(outcomes):
    before, left, after = outcomes
    assert (before.status, after.status) == (0, 0)
    assert not left


def test_no_name_reaches_a_log_a_report_or_a_model(outcomes, home):
    before, _, after = outcomes
    logs = [
        before.verify("check_the_application_log_tells_of_the_failures"),
        after.verify("check_torch_never_loaded_in_slicer"),
    ]
    files = [path for path in (home / "models").rglob("*") if path.is_file()]
    assert {".html", ".json", ".safetensors"} <= {path.suffix for path in files}
    texts = [text.encode() for text in (before.log, after.log, *logs)]
    for content in (*texts, *(path.read_bytes() for path in files)):
        assert not [w for w in (SURNAME, IDENTIFIER, PASSWORD) if w.encode() in content]


def test_the_password_is_saved_nowhere(outcomes, home):
    outcomes[2].verify("check_a_databases_password_goes_to_the_childs_environment_alone")
    files = (path for path in home.rglob("*") if path.is_file())
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]
