"""The papers' experiments, on a few phantom slices."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from bapmos.cli import main
from bapmos.geometry.masks import largest
from bapmos.study.points import Reading, holm, summarise
from bapmos.study.readers import COUNTS, REGIONS, draw_points, regions
from support.slices import write_slices


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_slices(tmp_path_factory.mktemp("study") / "cases", 4)


def run(capsys, *arguments):
    status = main(["study", *map(str, arguments), "--input-size", "112"])
    return status, "".join(capsys.readouterr())


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_the_regions_share_out_any_lesion(seed):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(60, 70)), rng.uniform(1, 9))
    lesion = largest(field > np.median(field))
    found, depth = regions(lesion), ndimage.distance_transform_edt(np.pad(lesion, 1))[1:-1, 1:-1]
    assert sorted(np.concatenate(list(found.values())).tolist()) == np.argwhere(lesion).tolist()
    assert len(found["centre"])
    assert (depth[tuple(found["surface"].T)] <= 5).all()
    assert (depth[tuple(found["union"].T)] > 5).all()
    points = draw_points(found["surface"], "5-10", rng)
    assert points is None or 5 <= len(np.unique(points, axis=0)) == len(points) <= 10


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])


def test_the_advice_is_the_fewest_points_that_do_as_well_as_any():
    rng, dice = np.random.default_rng(0), {"1": 0.5, "2-4": 0.8, "5-10": 0.803}
    readings = [
        Reading(f"{p}", n, place, p, dice[n] + 0.05 * (place == "union") + rng.normal(0, 1e-3), 1)
        for p in range(12)
        for n in COUNTS
        for place in REGIONS
    ]
    text = summarise("", readings).text
    assert "click 2 to 4 points spread between the middle and the edge, for a Dice of 0.85" in text
    assert re.search(r"1 against 2-4 +\S+ \*", text)


def test_the_point_study_saves_its_tables_and_replaces_them_only_if_asked(data, tmp_path, capsys):
    status, text = run(capsys, "points", data, "--out", tmp_path, "--repeats", 1)
    assert (status, "Advice: click" in text, "Doe" in text) == (0, True, False)
    assert (tmp_path / "tables.txt").read_text("utf-8").strip() in text
    assert (tmp_path / "points.png").read_bytes().startswith(b"\x89PNG")
    status, text = run(capsys, "points", data, "--out", tmp_path)
    assert (status, "--force" in text) == (2, True)


def test_the_agent_study_holds_patients_out_and_scores_every_selector(data, tmp_path, capsys):
    status, text = run(capsys, "agent", data, "--out", tmp_path, "--episodes", 4)
    assert (status, "1 test patients" in text) == (0, True)
    rows = re.findall(r"(?m)^(DQN|BALD|Entropy|Uniform|Random) +(\d\.\d+)", text)
    assert len(rows) == 5
    assert len({promptless for _, promptless in rows}) == 1
