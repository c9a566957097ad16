"""What the training panel shows of cases and scores, and what it logs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bapmos.datasets.dataset import scan_dataset
from bapmos.datasets.names import save_names
from bapmos.datasets.pseudonyms import KEY, pseudonym
from bapmos.datasets.summary import describe
from bapmos.errors import BapmosError
from bapmos.files.export import write_segmentation
from bapmos.files.images import read_image
from BAPMOSLib.Tracebacks import withoutData
from BAPMOSTrainingLib import CaseChild, Scores
from BAPMOSTrainingLib.Listing import Listing
from BAPMOSTrainingLib.Wording import inPanelTerms
from support.contoured import assert_same_masks, contoured
from support.dicom import write_series


@pytest.fixture
def export(tmp_path):
    """Two contoured patients, and one without contours."""
    for number, name in enumerate("abc"):
        image, contours = contoured(number, names=("target", "Harnroehre", "Rectum", "Wall"))
        write_series(image, tmp_path / name, patient_id=f"ID-{name}")
        if name != "c":
            write_segmentation(contours, tmp_path / name / "RS.dcm", read_image(tmp_path / name))
    return tmp_path


def listed(folder):
    return Listing.fromJson(folder, json.loads(json.dumps(describe(folder).as_json())))


def test_cases_with_problems_come_first_and_cannot_be_opened(export):
    listing = listed(export)
    assert [(case.name, bool(case.problems)) for case in listing.cases] == [
        ("c", True),
        ("a", False),
        ("b", False),
    ]
    assert "Patients: 2 (train 2)" in listing.summary()
    assert "cross-validation" in listing.summary()
    assert inPanelTerms(str(listing.problems[0])).endswith("or a blank, under Names.")
    with pytest.raises(BapmosError, match="not among the usable"):
        listing.find("c")
    with pytest.raises(BapmosError, match="one image"):
        listed(export / "c")


def test_pseudonyms_are_shown_once_there_is_a_key_and_looking_makes_none(export):
    before = listed(export)
    assert before.withPseudonyms().find("a").pseudonym is None
    assert not (export / KEY).exists()
    alias = pseudonym(export, "ID-a")
    assert before.withPseudonyms() == listed(export)
    assert listed(export).find("a").pseudonym == alias
    assert f"ID-a ({alias})" in describe(export).as_text()


def test_a_case_is_opened_as_training_sees_it(export):
    save_names(export, {"Wall": "Rectum", "Harnroehre": "Urethra"})
    listing = listed(export)
    case = listing.find("b")
    loaded = CaseChild.read(export, Path(case.image), [*map(Path, case.labels)], listing.names)
    image, contours = scan_dataset(export).cases[1].load()
    assert loaded.image.digest == image.digest
    assert_same_masks(loaded.reference.dense(), contours)


def scored(dice):
    score = {"dice": dice, "msd": None, "hd95": 2, "unit": "mm", "misses": 1, "count": 3}
    return {"none": {"Prostate": score}}


def test_models_are_ranked_only_on_the_same_held_out_patients():
    scores = {Path("old"): scored(0.8), Path("new"): scored(0.9)}
    old, new = Scores.rows(scores, "none", ranked=True)
    assert new.cells == ("Prostate", "new", "0.900", "\N{EN DASH}", "2.00 mm", "1/3")
    assert (old.best, new.best) == (False, True)
    assert not any(row.best for row in Scores.rows(scores, "none", ranked=False))
    done = {"scored_on": "3 patients", "held_out": False, "models": []}
    assert "Not a fair test" in Scores.Comparison.fromJson(Path(), done).caption()


@pytest.mark.parametrize("scores", [[], {"none": 3}, {"none": {"A": "x"}}, scored("high")])
def test_another_sites_odd_scores_show_as_missing(scores):
    rows = Scores.rows({Path("odd"): scores}, "none", ranked=False)
    assert {row.cells[2] for row in rows} <= {"\N{EN DASH}"}


def test_a_logged_traceback_has_places_and_types_and_no_data(tmp_path):
    script = tmp_path / "Müller" / "reader.py"
    script.parent.mkdir()
    script.write_text(
        "import warnings\n"
        "warnings.warn('Müller')\n"
        "try: open('Müller')\n"
        "except OSError: raise ValueError('bad\\nMüller: 1950')\n",
        "utf-8",
    )
    log = subprocess.run([sys.executable, "-Xutf8", script], capture_output=True).stderr.decode()
    assert withoutData(log).splitlines() == [
        "  reader.py:3 in <module>",
        "FileNotFoundError",
        "  reader.py:4 in <module>",
        "ValueError",
    ]
