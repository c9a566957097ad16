"""Training runs: what they learn, store and survive."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import bapmos
from bapmos.cli import main
from bapmos.errors import BapmosError
from bapmos.model.library import list_models
from bapmos.training import checkpoints
from bapmos.training.folds import make_folds
from support import steered
from support.slices import BRIEF, write_settings, write_slices

WITH_AGENT = BRIEF | {"agent_episodes": 6}


class Stop(Exception):
    pass


@pytest.fixture(scope="module")
def slices(tmp_path_factory):
    return write_slices(tmp_path_factory.mktemp("slices") / "data", 4)


@pytest.fixture(scope="module")
def uninterrupted(slices, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole") / "model"
    # The shared cache may hold one of these slices as Slicer's own torch rounded it.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BAPMOS_CACHE", str(tmp_path_factory.mktemp("cache")))
        bapmos.train(slices, out, bapmos.preset(**WITH_AGENT), device="cpu")
    return out


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_bandit_leaves_warm_up_and_pulls_what_it_is_rewarded_for(site_model):
    card = bapmos.read_card(site_model)
    (fold,) = card.training["folds"]
    assert fold["left_warm_up"]
    assert fold["objective"] == min(epoch["msd"] for epoch in fold["epochs"])
    rewards = np.zeros((len(card.organs), 3))
    for block in fold["last_policy"]["history"]:
        rewards[range(len(card.organs)), block["arms"]] += block["rewards"]
    pulls = np.array(fold["pulls"])
    for organ_pulls, means in zip(pulls, rewards / pulls, strict=True):
        assert organ_pulls[means.argmax()] >= organ_pulls[means.argmin()]
    for preference in card.preferences.values():
        assert preference.scores[preference.arm] == max(
            s for s in preference.scores if s is not None
        )


def test_few_patients_get_folds_and_a_model_from_all_of_them(slices, uninterrupted):
    cases = bapmos.open_dataset(slices).cases
    folds = make_folds(cases)
    assert sorted(n for fold in folds for n in fold.watch) == [0, 1, 2, 3]
    assert all(set(fold.learn) == {0, 1, 2, 3} - set(fold.watch) for fold in folds)
    card = bapmos.read_card(uninterrupted)
    assert (card.scored_on, card.locator.networks) == ("4 cross-validated patients", 4)
    assert set(card.scores) == {"exact", "imprecise", "none"}


def test_two_scans_of_a_patient_are_never_split(slices):
    cases = bapmos.open_dataset(slices).cases
    twice = [replace(case, patient="AB"[n % 2]) for n, case in enumerate(cases)]
    assert sorted(fold.watch for fold in make_folds(twice)) == [(0, 2), (1, 3)]


def test_a_model_is_json_and_safetensors_that_name_nobody(slices, uninterrupted):
    stored = files(uninterrupted)
    assert set(stored) == {
        "model.json",
        *(f"{n}.safetensors" for n in ("decoder", "locator", "closeup", "agent")),
    }
    assert json.loads(stored["model.json"])["format_version"] == 1
    assert not any(b"Doe-" in data or str(slices).encode() in data for data in stored.values())
    assert {path.name for path in uninterrupted.parent.iterdir()} == {"model", "model.report.html"}
    assert [path for path, _ in list_models(uninterrupted.parent)] == [uninterrupted]


def test_an_organ_that_nobody_contoured_is_left_out(uninterrupted):
    names = [organ.name for organ in bapmos.read_card(uninterrupted).organs]
    assert names == ["Prostate", "Urethra", "Rectum"]


def test_a_resumed_run_equals_an_uninterrupted_one(slices, uninterrupted, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setenv("BAPMOS_CACHE", str(tmp_path / "cache"))
    settings, out, seen = bapmos.preset(**WITH_AGENT), tmp_path / "model", []

    def run(stop_at=None, settings=settings, resume=True):
        def progress(step):
            seen.append((step.stage, step.done))
            if seen[-1] == stop_at:
                raise Stop

        bapmos.train(slices, out, settings, device="cpu", resume=resume, progress=progress)

    for stop_at in (
        ("Training the locator, fold 1 of 3", 2),
        ("Training the decoder, fold 2 of 3", 3),
        ("Training the close-up on everyone", 3),
        ("Calibrating", 1),
    ):
        with pytest.raises(Stop):
            run(stop_at)
        assert not out.exists()
    with pytest.raises(BapmosError, match="--resume"):
        run(resume=False)
    with pytest.raises(BapmosError, match="other data or settings"):
        run(settings=replace(settings, seed=1))
    run()
    steps = [step for step in seen if step[0].startswith("Training")]
    assert len(steps) == len(set(steps))
    assert files(out) == files(uninterrupted)


def test_a_killed_command_resumes(slices, tmp_path):
    write_settings(tmp_path / "brief.toml", BRIEF)
    command = ["train", slices, "--out", tmp_path / "model", "--events"]
    command += ["--config", tmp_path / "brief.toml", "--policy", "2:3:5"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    held = steered.arguments("Training the decoder, fold 2", tmp_path / "never", *command)
    with subprocess.Popen([sys.executable, *held], **pipes) as child:
        next(line for line in child.stdout if b"decoder, fold 2" in line)
        child.kill()
    assert not (tmp_path / "model").exists()
    with subprocess.Popen([sys.executable, "-m", "bapmos", *command, "--resume"], **pipes) as child:
        events = [json.loads(line) for line in child.stdout]
    assert not any("fold 1" in event.get("stage", "") for event in events)
    assert events[-1]["event"] == "done"
    assert bapmos.read_card(tmp_path / "model").preferences["Prostate"].arm.label == "both"


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(slices, tmp_path, capsys):
    resource = pytest.importorskip("resource")
    line = ["train", str(slices), "--out", str(tmp_path / "model"), "--resume", "--config"]
    line.append(str(write_settings(tmp_path / "brief.toml", BRIEF | {"epochs": 1})))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        assert main(line) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The disk is full" in capsys.readouterr().err
    assert main(line) == 0


@pytest.mark.parametrize(("side", "size"), [(118, 224), (224, 224), (400, 448), (600, 448)])
def test_small_images_get_a_small_input(unseen, side, size):
    grid = replace(unseen[0].grid, size_ijk=(side, side - 20, 700))
    assert bapmos.preset().input_size_for([grid]) == size
    assert bapmos.preset("paper").input_size_for([grid]) == 1024


def test_the_paper_preset_stops_early_and_one_patient_gives_a_ranking_only(tmp_path):
    data = write_slices(tmp_path / "data", 1)
    changes = {"input_size": 112, "patience": 2, "learning_rate": 1e-12, "policy": "box"}
    card = bapmos.train(data, tmp_path / "model", bapmos.preset("paper", **changes))
    assert len(card.training["folds"][0]["epochs"]) == 3
    assert (card.locator, card.scores, card.errors) == (None, {}, {})
    image, truth = bapmos.open_dataset(data).cases[0].load()
    session = bapmos.Segmenter(tmp_path / "model").open(image)
    assert session.predict_error("Prostate", truth.masks["Prostate"]).unit == "rank"
    with pytest.raises(BapmosError, match="box or a point"):
        session.segment_volume()


def test_a_volume_and_a_slice_train_together_and_one_patients_organ_is_found(tmp_path):
    data, notes = write_slices(tmp_path / "data", 1), []
    image, truth = bapmos.make_phantom(7, (64, 64, 8))
    bapmos.add_case(data, image, truth, "other")
    settings = bapmos.preset(**BRIEF | {"locator_steps": 120, "copies": 0})
    bapmos.train(data, tmp_path / "model", settings, notify=notes.append)
    assert any("Bladder is contoured in one patient" in note for note in notes)
    found = bapmos.Segmenter(tmp_path / "model").open(image).segment_volume()
    assert bapmos.evaluate(found, truth)["Bladder"].dice > 0.5


def test_nothing_of_the_users_is_replaced(slices, uninterrupted):
    with pytest.raises(BapmosError, match="already exists"):
        bapmos.train(slices, uninterrupted)
    with pytest.raises(BapmosError, match="not a site model"):
        bapmos.train(slices, slices, overwrite=True)


@pytest.mark.parametrize("name", ["model.json", "decoder.safetensors", "agent.safetensors"])
def test_a_damaged_model_is_refused(uninterrupted, tmp_path, name):
    model = shutil.copytree(uninterrupted, tmp_path / "model")
    (model / name).write_bytes((model / name).read_bytes()[:300])
    with pytest.raises(BapmosError, match=f"{name} is .*damaged"):
        bapmos.Segmenter(model)


def test_a_later_format_asks_for_an_update(tmp_path):
    (tmp_path / "model.json").write_text('{"format_version": 2}')
    with pytest.raises(BapmosError, match="Update BAPMOS"):
        bapmos.read_card(tmp_path)
