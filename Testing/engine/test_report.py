"""The report: what it says, and what it must never show."""

import base64
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage.feature import match_template

import bapmos
from bapmos.cli import main
from bapmos.datasets.pseudonyms import pseudonym
from bapmos.metrics.intervals import auroc, estimate
from bapmos.model.library import report_file
from bapmos.report.figures import glimpse_picture
from bapmos.report.glimpse import Glimpse, worst_glimpse
from support.slices import BRIEF, prostate_slice, write_settings, write_split_slices

ORGAN = "<script>$x_$&"


def lettering(text):
    font = ImageFont.load_default(10)
    left, top, right, bottom = font.getbbox(text)
    canvas = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(canvas).text((-left, -top), text, 255, font)
    return np.asarray(canvas)


NAME = lettering("DOE^J")


def burn_in_banners(data):
    """Add margins above and below each scan, and fill them with the patient's name."""
    margins = ((0, 0), (len(NAME) + 4,) * 2, (0, 0))
    for number, file in enumerate(sorted(data.glob("*/*.seg.nrrd"))):
        image, truth = prostate_slice(number)
        pixels = np.pad(image.pixels, margins)
        pixels[0, : len(NAME)] = pixels[0, -len(NAME) :] = np.tile(NAME, 3)[:, : pixels.shape[2]]
        image = bapmos.Image(pixels, replace(image.grid, size_ijk=pixels.shape[::-1]))
        masks = {name: np.pad(mask, margins) for name, mask in truth.masks.items()}
        bapmos.write_image(image, file.with_name(f"{file.parent.name}.nrrd"), overwrite=True)
        contours = bapmos.Segmentation(truth.organs, masks, image.grid)
        bapmos.write_segmentation(contours, file, image, overwrite=True)


def likeness_to_the_name(png):
    """The best correlation with the burnt-in name, anywhere in a picture and at any zoom."""
    picture, best = Image.open(io.BytesIO(png)).convert("L"), 0
    for zoom in np.geomspace(2, 12, 60):
        small = np.asarray(picture.resize([round(side / zoom) for side in picture.size]), float)
        if np.greater_equal(small.shape, NAME.shape).all():
            best = max(best, match_template(small, NAME.astype(float)).max())
    return best


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A dataset with a broken case and an awkward organ's name, its model, and the run's notes."""
    folder, notes = tmp_path_factory.mktemp("report"), []
    data = write_split_slices(folder / "cases", ("train", "train", "val", "test", "test"))
    burn_in_banners(data)
    (data / "Doe^John-MRN779").mkdir()
    (data / "Doe^John-MRN779" / "Doe^John.nrrd").write_text("not an image")
    assert main(["names", str(data), f"Rectum={ORGAN}"]) == 0
    bapmos.train(data, folder / "model", bapmos.preset(**BRIEF), notify=notes.append)
    return data, folder / "model", notes


def test_the_report_stands_alone_warns_first_and_has_every_score(trained):
    data, model, _ = trained
    page, card = report_file(model).read_text("utf-8"), bapmos.read_card(model)
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.index("Too few patients to judge by") < page.index("<h2>")
    assert "<script" not in page
    assert "&lt;script&gt;$x_$&amp;" in page
    for kind, prompts in (("exact", "exact boxes"), ("none", "no prompt")):
        dice = card.scores[kind]["Prostate"]["dice"]
        assert f"<td>Prostate</td><td>{prompts}</td><td>This model</td><td>{dice:.3f} (" in page
    assert "<td>imprecise boxes</td><td>Stock SAM</td>" in page
    assert pseudonym(data, "Doe^Jane-MRN773") in page
    assert "Cases left out: 1." in page


def test_no_name_reaches_the_report_the_notes_or_the_model(trained):
    _, model, notes = trained
    assert any("left out: 1" in note for note in notes)
    written = [path.read_bytes() for path in (*model.iterdir(), report_file(model))]
    for content in (*written, "\n".join(notes).encode()):
        assert not re.search(rb"(?i)doe\^|mrn77", content)


def test_no_picture_in_the_report_shows_the_name_in_the_scans_banners(trained):
    data, model, _ = trained
    page = report_file(model).read_text("utf-8")
    pictures = [base64.b64decode(each) for each in re.findall(r"base64,([^\"]*)", page)]
    assert len(pictures) == page.count("<img") > page.count("<figure>") == 2
    image, truth = bapmos.open_dataset(data).cases[-1].load()
    prostate = truth.masks["Prostate"][0]
    uncut = glimpse_picture(Glimpse("Prostate", 1, image.pixels[0] / 255, prostate, prostate, 1))
    assert likeness_to_the_name(uncut) > 0.7 > max(map(likeness_to_the_name, pictures))


def test_a_picture_shows_no_banner_even_where_the_contour_runs_into_it():
    image, truth = prostate_slice(0)
    pixels = image.pixels.astype(np.float32)
    everywhere = replace(truth, masks={name: np.ones_like(m) for name, m in truth.masks.items()})
    scores = {"Prostate": bapmos.evaluate(everywhere, truth)["Prostate"]}
    plain = worst_glimpse(replace(image, pixels=pixels.copy()), everywhere, truth, scores)
    pixels[0, :6], pixels[0, :, :6], pixels[0, -6:], pixels[0, :, -6:] = 1e4, 1e4, 1e4, 1e4
    burnt = worst_glimpse(replace(image, pixels=pixels), everywhere, truth, scores)
    np.testing.assert_array_equal(burnt.pixels, plain.pixels)
    assert np.isfinite(burnt.pixels[burnt.truth]).all()


def test_scoring_a_model_again_gives_its_cards_scores(trained, capsys):
    data, model, _ = trained
    assert main(["score", str(data), str(model), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    (scored,) = found["models"]
    assert (found["scored_on"], found["held_out"]) == ("2 test patients", True)
    assert scored["scores"] == bapmos.read_card(model).scores
    assert scored["worst"] in {"Doe^Jane-MRN773", "Doe^Jane-MRN774"}


def test_an_estimate_grows_with_the_work_and_writes_nothing(trained, tmp_path, capsys):
    minutes = []
    for epochs in (300, 30000):
        config = write_settings(tmp_path / "settings.toml", BRIEF | {"epochs": epochs})
        options = ["--out", str(tmp_path / "model"), "--config", str(config), "--estimate"]
        assert main(["train", str(trained[0]), *options]) == 0
        count, unit = re.search(r"about (\w+) (minute|hour)", capsys.readouterr().out).groups()
        minutes.append((1 if count == "a" else int(count)) * (60 if unit == "hour" else 1))
    assert minutes[1] > minutes[0]
    assert [path.name for path in tmp_path.iterdir()] == ["settings.toml"]


@pytest.mark.parametrize("count", [4, 40])
def test_an_interval_holds_the_true_mean_about_nineteen_times_in_twenty(count):
    rng = np.random.default_rng(0)
    found = [estimate(rng.normal(10, 1, count)) for _ in range(600)]
    assert 0.9 < np.mean([each.low < 10 < each.high for each in found]) < 0.99


def test_auroc_is_one_for_a_perfect_ranking_and_nothing_for_equal_errors():
    errors = np.arange(50.0)
    assert (auroc(errors, errors), auroc(errors, -errors), auroc(errors * 0, errors)) == (
        1,
        0,
        None,
    )
