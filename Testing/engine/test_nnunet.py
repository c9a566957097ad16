"""The nnU-Net baseline: its dataset, its child processes and, if it is installed, its learning."""

import json
import os
from dataclasses import replace

import numpy as np
import PIL.Image
import psutil
import pytest

from bapmos.errors import BapmosError
from bapmos.model.frame import Frame
from bapmos.organs import declare
from bapmos.progress import ignore
from bapmos.study.compare import nnunet
from bapmos.training.examples import Example, pack
from support.slicer_run import survivors

ORGANS = declare(["Urethra", "Prostate", "Rectum"])
DATASET = "raw/Dataset001_Study"


def example(seed, without=(), labelled=(True, True, True)):
    """A disc with a dark core above a bar, on pixels that are not the canvas's."""
    rng, frame = np.random.default_rng(seed), Frame((64, 96), (32, 32), 32)
    rows, columns = np.mgrid[:64, :96] / np.reshape([2, 3], (2, 1, 1))
    apart = np.hypot(rows - rng.uniform(10, 13), columns - rng.uniform(12, 20))
    masks = {0: apart < 4, 1: apart < 9, 2: (abs(rows - 27) < 3) & (abs(columns - 16) < 10)}
    pixels = 50 + 90 * masks[1] - 130 * masks[0] + 190 * masks[2] + rng.normal(0, 5, frame.shape)
    kept = pack({n: mask for n, mask in masks.items() if n not in without})
    return Example(seed, 0, frame, frame.canvas(pixels), "", kept, labelled, (1.0, 1.5))


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def exported(folder, *learn):
    work, classes = nnunet.export(ORGANS, learn, [example(99)], folder, ignore)
    paths = sorted((work / DATASET / "labelsTr").iterdir())
    labels = json.loads((work / DATASET / "dataset.json").read_text())["labels"]
    return work, classes, paths, labels


def test_the_export_is_private_numbered_and_split(tmp_path):
    work, _, paths, labels = exported(tmp_path / "nn", example(0), example(1))
    assert os.name == "nt" or (tmp_path / "nn").stat().st_mode & 0o777 == 0o700
    assert [path.stem for path in paths] == ["000000", "000001", "000002"]
    assert json.loads((work / DATASET / "splits_final.json").read_text()) == [
        {"train": ["000000", "000001"], "val": ["000002"]}
    ]
    assert list(labels.values()) == [0, 1, 2, 3]
    assert "ignore" not in labels
    picture = PIL.Image.open(work / DATASET / "imagesTr/000001_0000.png")
    assert np.array_equal(picture, example(1).canvas)


def test_only_the_same_slices_and_contours_share_checkpoints(tmp_path):
    firsts = example(0), example(0), example(1), example(0, without=[2])
    works = [exported(tmp_path, first)[0] for first in firsts]
    assert works[0] == works[1]
    assert len(set(works)) == 3


def test_labels_come_back_on_the_slices_pixels_with_a_solid_parent(tmp_path):
    whole, beyond = example(0), example(1, without=[1])
    holed = replace(whole, packed=pack({0: whole.mask(0), 1: whole.mask(1) & ~whole.mask(0)}))
    _, classes, paths, _ = exported(tmp_path, whole, beyond, holed)
    found = [nnunet.read_masks(path, classes, ORGANS, (64, 96)) for path in paths]
    assert all(dice(found[0][n], whole.mask(n)) > 0.93 for n in range(3))
    assert all(masks[1][masks[0]].all() for masks in (found[0], found[2]))
    assert found[1][0].any()
    assert not found[1][1].any()


@pytest.mark.parametrize("organ", [0, 2])
def test_an_unlabelled_organ_is_ignored_where_it_may_be(tmp_path, organ):
    partial = example(0, [organ], tuple(n != organ for n in range(3)))
    _, classes, paths, labels = exported(tmp_path, example(0), partial)
    whole, flat = (np.asarray(PIL.Image.open(path)) for path in paths[:2])
    assert labels["ignore"] == len(classes)
    assert np.array_equal(flat == labels["ignore"], np.take(classes, whole) >> organ & 1)
    assert (flat == whole)[flat != labels["ignore"]].all()


@pytest.mark.parametrize(
    ("slices", "epochs", "message"),
    [(1, 7, "Use one of"), (0, 1, "needs training"), (1, 1, "not installed")],
)
def test_refusals(tmp_path, monkeypatch, slices, epochs, message):
    monkeypatch.setattr(nnunet, "installed", lambda: False)
    sets = [[example(0)] * slices] * 3
    with pytest.raises(BapmosError, match=message):
        nnunet.nnunet_masks(ORGANS, *sets, tmp_path, epochs, "cpu", ignore)


def stand_in(folder, monkeypatch, body, progress=ignore):
    """Run with a package whose planning command is `body`."""
    info = folder / "nnunetv2-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: nnunetv2\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[x]\nnnUNetv2_plan_and_preprocess = fake:main\n")
    (folder / "torch.py").write_text("def get_num_threads(): return 1")
    (folder / "fake.py").write_text(f"import multiprocessing, time\ndef main(): {body}")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setattr(nnunet, "installed", lambda: True)
    nnunet.nnunet_masks(ORGANS, *[[example(0)]] * 3, folder / "nn", 1, "cpu", progress)


def test_a_failure_names_the_cause_and_the_log(tmp_path, monkeypatch):
    with pytest.raises(BapmosError, match=r"Planning .* ValueError: odd\. See .*preprocess\.log"):
        stand_in(tmp_path, monkeypatch, "raise ValueError('odd')")


def test_cancelling_ends_the_child_and_its_workers(tmp_path, monkeypatch):
    before, started = set(psutil.Process().children(recursive=True)), []

    def cancel(progress):
        if progress.stage.startswith("Planning") and progress.done:
            started.extend(set(psutil.Process().children(recursive=True)) - before)
            raise InterruptedError

    body = "multiprocessing.Process(target=time.sleep, args=[60]).start(); print(': Epoch 1')"
    with pytest.raises(InterruptedError):
        stand_in(tmp_path, monkeypatch, f"{body}; time.sleep(60)", cancel)
    assert len(started) >= 2
    assert not survivors([process.pid for process in started], 45)


@pytest.mark.skipif(not nnunet.installed(), reason="needs the nnunet extra")
def test_it_learns_simple_shapes_and_only_once(tmp_path):
    learn = [*map(example, range(10)), example(10, [2], (True, True, False))]
    watch, test, reports = [example(20), example(21)], [example(30), example(31)], []
    arguments = ORGANS, learn, watch, test, tmp_path / "nn net", 1, "cpu", reports.append
    found = nnunet.nnunet_masks(*arguments)
    for truth, masks in zip(test, found, strict=True):
        assert all(dice(masks[n], truth.mask(n)) > 0.5 for n in range(3))
        assert masks[1][masks[0]].all()
    assert all(0 <= report.done <= report.total for report in reports)
    reports.clear()
    assert np.array_equal(nnunet.nnunet_masks(*arguments)[0][1], found[0][1])
    assert not {"Planning nnU-Net", "Training nnU-Net"} & {report.stage for report in reports}
