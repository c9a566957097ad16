from pathlib import Path

import psutil
import pytest

from bapmos.model.weights import find_weights
from support.slicer_run import checks_in

CHECKS = Path(__file__).with_name("inside_training.py")
NAMES = checks_in(CHECKS)
RESTART = NAMES.index("check_after_a_restart_it_continues_into_the_library")


@pytest.fixture(scope="module")
def outcomes(run_slicer, tmp_path_factory):
    find_weights()
    home = tmp_path_factory.mktemp("home")
    before = run_slicer(CHECKS, only=NAMES[:RESTART], home=home)
    closing = before.results.get("check_closing_slicer_stops_the_training", {})
    survivors = [pid for pid in closing.get("value") or () if psutil.pid_exists(pid)]
    return before, survivors, run_slicer(CHECKS, only=NAMES[RESTART:], home=home)


@pytest.mark.parametrize("check", NAMES)
def test_training(outcomes, check):
    before, _, after = outcomes
    (before if check in NAMES[:RESTART] else after).verify(check)


def test_slicer_exits_cleanly_in_mid_training_and_leaves_no_child(outcomes):
    before, survivors, _ = outcomes
    assert before.status == 0
    assert not survivors
