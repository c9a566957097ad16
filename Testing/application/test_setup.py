from pathlib import Path

import pytest

from bapmos.model.weights import find_weights
from support.slicer_run import checks_in

CHECKS = Path(__file__).with_name("inside_setup.py")


@pytest.fixture(scope="module")
def outcome(run_slicer, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("firewalled")
    environment = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": scratch / "hub",
        "BAPMOS_WEIGHTS": scratch / "Gewichte für SAM",
    }
    return run_slicer(CHECKS, settings={"weights": find_weights()}, environment=environment)


@pytest.mark.parametrize("check", checks_in(CHECKS))
def test_setup(outcome, check):
    outcome.verify(check)
