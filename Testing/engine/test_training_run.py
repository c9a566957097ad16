import json
from dataclasses import replace

import pytest

from bapmos.cli import _parser
from bapmos.errors import BapmosError
from bapmos.progress import Progress
from bapmos.training.checkpoints import checkpoint_folder
from BAPMOSTrainingLib.Curves import Curves
from BAPMOSTrainingLib.TrainingRun import SearchPlan, TrainingRun
from BAPMOSTrainingLib.Unfinished import Started, Unfinished


@pytest.mark.parametrize(
    "name",
    ["../up", "a\\b", "C:", "..", ".hidden", "v1.", "NUL", "a.checkpoint", "a.search", "a\nb", ""],
)
def test_a_name_that_is_not_one_folder_on_every_system_is_refused(name, tmp_path):
    with pytest.raises(BapmosError, match="name"):
        TrainingRun(str(tmp_path), name).arguments(tmp_path / "library")


def test_an_existing_model_is_never_trained_over(tmp_path):
    (tmp_path / "SITE").mkdir()
    with pytest.raises(BapmosError, match="already has 'Site'"):
        TrainingRun(str(tmp_path), "Site").arguments(tmp_path)


def test_no_folder_does_not_mean_the_working_folder(tmp_path):
    with pytest.raises(BapmosError, match="folder of cases"):
        TrainingRun("", "Site").arguments(tmp_path)


def test_only_an_unfinished_run_is_resumed(tmp_path):
    run = TrainingRun(str(tmp_path), "Site")
    checkpoint_folder(tmp_path / "Site").mkdir()
    assert "--resume" in run.arguments(tmp_path)
    run.discardWork(tmp_path)
    assert "--resume" not in run.arguments(tmp_path)


def test_the_command_line_gets_every_choice(tmp_path):
    run = TrainingRun(str(tmp_path), "-x", "paper", "b.pth", "cpu", "2:3:5", 7, 336, 0, agent=False)
    plan = SearchPlan("greedy", None, 30, "postgresql://anna@db/trials", "Süd")
    chosen = {"preset": "paper", "backbone": "b.pth", "device": "cpu", "policy": "2:3:5"}
    chosen |= {"epochs": 7, "input_size": 336, "seed": 0, "agent_episodes": 0, "config": None}
    searched = {"strategy": "greedy", "trials": None, "minutes": 30, "study": "Süd"}
    for arguments, expected in (
        (run.arguments(tmp_path), {"out": tmp_path / "-x"}),
        (run.estimateArguments(tmp_path / "none"), {"estimate": True}),
        (replace(run, search=plan).arguments(tmp_path), searched | {"storage": plan.storage}),
    ):
        assert vars(_parser().parse_args(arguments)).items() >= (chosen | expected).items()


@pytest.mark.parametrize(
    "storage",
    [
        "postgresql://anna:hunter2@db/trials",
        "postgresql://anna:hun/ter#2@db/trials",
        "postgresql://anna@db/trials?PASSWORD=hunter2",
        "host=db password=hunter2",
        "postgresql://[hunter2",
    ],
)
def test_an_address_that_may_hold_a_password_is_refused_and_not_repeated(storage, tmp_path):
    with pytest.raises(BapmosError, match="address") as refusal:
        TrainingRun(str(tmp_path), "Site", search=SearchPlan(storage=storage)).arguments(tmp_path)
    assert "hun" not in str(refusal.value)


def epoch(number, msd, stage="Training the decoder"):
    details = {"epoch": number, "loss": 1 / number, "msd": msd, "unit": "mm"}
    return Progress(stage, 0, 0, details=details | {"pulls": {"A": [1, 1, 2], "B": [0, 0, 0]}})


def test_a_continued_run_replaces_the_epochs_after_its_checkpoint():
    curves = Curves()
    for number, msd in [(1, 3.0), (2, 2.0), (3, 1.0), (2, 2.5), (3, float("inf"))]:
        assert curves.take(epoch(number, msd))
    assert curves.series("msd") == [[(1, 3.0), (2, 2.5)]]
    assert curves.shares() == {"A": [0.25, 0.25, 0.5]}
    assert not curves.take(Progress("Training the decoder", 0, 0, None, {"epoch": 4, "loss": 1}))
    assert not curves.take(Progress("Training the locator", 0, 0, None, {"epoch": 1, "loss": 1}))


def test_only_the_folds_of_a_searchs_latest_training_are_plotted():
    curves = Curves()
    for msd, stage in enumerate(("1 of 2 (untuned)", "1 of 2 (winner)", "2 of 2 (winner)")):
        curves.take(epoch(1, msd, f"Training the decoder, fold {stage}"))
    assert curves.series("msd") == [[(1, 1)], [(1, 2)]]


def test_the_best_so_far_counts_complete_trials_alone():
    states = [("complete", 3), ("pruned", 1), ("complete", 4), ("complete", 2), ("running", None)]
    trials = [{"number": n, "state": s, "value": value} for n, (s, value) in enumerate(states)]
    curves = Curves()
    curves.take(Progress("Searching", 4, 9, None, {"trials": trials, "best": 3, "unit": "px"}))
    assert curves.bestSoFar() == [(0, 3), (2, 3), (3, 3), (3, 2)]


def test_unfinished_runs_outlast_a_restart_until_their_model_exists(tmp_path):
    file = tmp_path / "state" / "runs.json"
    first = Started(TrainingRun("cases", "First", search=SearchPlan("random")), tmp_path)
    first.curves.take(epoch(1, 2.0))
    runs = Unfinished(file)
    runs.keep(first)
    runs.keep(Started(TrainingRun("cases", "Second"), tmp_path))
    assert Unfinished(file).latest.run.name == "Second"
    (tmp_path / "Second").mkdir()
    latest = Unfinished(file).latest
    assert (latest.run, latest.library, latest.curves) == (first.run, tmp_path, first.curves)


def test_a_run_that_is_going_in_one_slicer_is_neither_offered_nor_lost_by_another(tmp_path):
    file = tmp_path / "state" / "runs.json"
    going, other = (Started(TrainingRun("cases", name), tmp_path) for name in ("Going", "Other"))
    first, early = Unfinished(file), Unfinished(file)
    first.claim(going)
    first.keep(going)
    late = Unfinished(file)
    assert (first.latest, late.latest) == (going, None)
    with pytest.raises(BapmosError, match="another Slicer"):
        early.claim(going)
    early.keep(other)
    early.forget(other)
    first.release()
    assert late.latest.run == Unfinished(file).latest.run == going.run
    going.model.mkdir()
    assert late.latest is None


@pytest.mark.parametrize("text", ["", "[{", "7", json.dumps([{"run": {"unknown": 1}}])])
def test_a_damaged_record_does_not_keep_the_panel_from_opening(text, tmp_path):
    (tmp_path / "runs.json").write_text(text)
    assert Unfinished(tmp_path / "runs.json").latest is None
