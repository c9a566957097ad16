"""`bapmos segment`, and what every command does with a mistake."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bapmos
from bapmos.cli import main
from bapmos.geometry.field import Rect


@pytest.fixture
def scan(unseen, tmp_path, monkeypatch):
    """The working folder holds the image, and no labels."""
    monkeypatch.chdir(tmp_path)
    bapmos.write_image(unseen[0], "scan.nii.gz")
    return "scan.nii.gz"


def test_it_works_alone_with_the_labels_absent(scan, site_model, unseen, capsys):
    outputs = "--out out.seg.nrrd --picture out.png --errors out.npz --suggestions out.json"
    assert main(["segment", scan, "--model", str(site_model), *outputs.split()]) == 0
    assert "predicted error" in capsys.readouterr().out
    found = bapmos.read_segmentation("out.seg.nrrd")
    assert bapmos.evaluate(found, unseen[1])["Prostate"].dice > 0.75
    errors = np.load("out.npz")
    assert errors["Prostate.unit"] == "mm"
    assert len(errors["Prostate.values"]) == len(errors["Prostate.points_ijk"]) > 100
    assert {"Prostate", "Bladder"} <= {s["organ"] for s in json.loads(Path("out.json").read_text())}
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_prompted_slices_only(scan, site_model, unseen, capsys):
    truth = unseen[1].masks["Prostate"]
    j0, i0, j1, i1 = Rect.around(truth[7]).edges.astype(int)
    bapmos.write_segmentation(unseen[1], "truth.seg.nrrd", unseen[0])
    options = f"--box Prostate:7:{i0},{j0},{i1 - 1},{j1 - 1} --negative Prostate:7:64,{j0 + 3}"
    options += " --prompted-slices-only --out out.nrrd --reference truth.seg.nrrd"
    assert main(["segment", scan, "--model", str(site_model), *options.split()]) == 0
    assert "measured error" in capsys.readouterr().out
    mask = bapmos.read_segmentation("out.nrrd").masks["Prostate"]
    assert np.flatnonzero(mask.any((1, 2))).tolist() == [7]
    assert not mask[7, j0 + 3, 64]
    assert (mask[7] & truth[7]).sum() > 0.8 * truth[7].sum()


def test_a_folder_goes_on_past_a_bad_case(scan, site_model, capsys):
    Path("cases").mkdir()
    Path("cases/broken.nii.gz").write_bytes(Path(scan).read_bytes()[:2000])
    Path(scan).rename("cases/good.nii.gz")
    assert main(["segment", "cases", "--model", str(site_model), "--out", "contours"]) == 2
    assert "1 of 2 cases failed. broken:" in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in Path("contours").iterdir()] == ["good.seg.nrrd"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("segment absent.nrrd --out o.nrrd --model MODEL", "absent.nrrd"),
        ("segment scan.nii.gz --out o.nrrd", "box or a point"),
        ("segment scan.nii.gz --out o.nrrd --model .", "not a site model"),
        ("segment scan.nii.gz --out o.txt --model MODEL", "o.txt"),
        ("segment scan.nii.gz --out scan.nii.gz --model MODEL --force", "name of an input"),
        ("segment scan.nii.gz --out o.nrrd --model MODEL --point Liver:3:4,5", "organ 'Liver'"),
        ("segment scan.nii.gz --out o.nrrd --box Prostate:16:1,2,3,4", "K = 16"),
        ("segment scan.nii.gz --out o.nrrd --point Prostate:3:-1,5", "I = -1"),
        ("segment scan.nii.gz --out o.nrrd --box Prostate:1,2,3,4", "ORGAN:K:I0,J0,I1,J1"),
        ("segment scan.nii.gz --out o.nrrd --model MODEL --prompted-slices-only", "no prompt"),
        ("segment scan.nii.gz --out o.nrrd --model MODEL --backbone scan.nii.gz", "damaged"),
        ("segment scan.nii.gz", "--out"),
        ("train absent --out model", "absent"),
        ("train . --out model --policy best", "policy 'best'"),
        ("train . --out model --input-size 100", "input size 100"),
        ("train . --out model --config scan.nii.gz", "TOML"),
        ("demo --out .", "not empty"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(scan, site_model, capfd, arguments, cause):
    assert main([str(site_model) if word == "MODEL" else word for word in arguments.split()]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in Path().iterdir()] == [scan]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = 3", "'epoch'"),
        ("epochs = 2.5", "whole number"),
        ("[bandit]\nk = 3", "block_steps"),
    ],
)
def test_a_wrong_config_names_its_key(tmp_path, capsys, text, cause):
    (tmp_path / "c.toml").write_text(text)
    assert main(["train", ".", "--out", "m", "--config", str(tmp_path / "c.toml")]) == 2
    assert cause in capsys.readouterr().err


def test_a_full_disk_is_named_and_leaves_nothing(scan, site_model, monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    arguments = ["--model", str(site_model), "--out", "o.nrrd", "--errors", "o.npz"]
    assert main(["segment", scan, *arguments, "--organ", "Prostate"]) == 2
    assert "disk is full" in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == [scan]


def test_help_and_import_load_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "bapmos", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "segment" in result.stdout
    assert "torch" not in result.stderr


def test_every_name_of_the_api_loads():
    assert all(callable(getattr(bapmos, name)) for name in dir(bapmos))
