"""The demo, and the examples of the manual's API page."""

import re
from pathlib import Path

import bapmos
from bapmos.cli import main


def test_the_demo_trains_scores_and_draws(tmp_path, capsys):
    assert main(["demo", "--quick", "--out", str(tmp_path / "demo")]) == 0
    printed = re.search(r"no prompt +Prostate +(\S+)", capsys.readouterr().out)
    found, truth = (
        bapmos.read_segmentation(tmp_path / "demo" / f"{name}.seg.nrrd")
        for name in ("contours", "reference")
    )
    scores = bapmos.evaluate(found, truth)
    assert printed[1] == f"{scores['Prostate'].dice:.3f}"
    assert min(score.dice for score in scores.values()) > 0.75
    assert (tmp_path / "demo" / "measured-error.png").stat().st_size > 10_000
    assert bapmos.read_card(tmp_path / "demo" / "model").phantom


def test_the_api_pages_examples_run(site_model, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
    _training, *examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {"bapmos": bapmos}
    exec("\n".join(examples).replace('"site-model"', repr(str(site_model))), names)
    assert names["corrected"].mask[56, 95]
    assert {path.name for path in tmp_path.iterdir()} == {"contours.seg.nrrd", "doubt.png"}
