"""The first paper's comparisons, on a few phantom slices."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

import bapmos
from bapmos.cli import main
from bapmos.progress import ignore
from bapmos.prompts.arms import Arm
from bapmos.study.compare.bench import Bench
from bapmos.study.compare.design import Design, splits_of
from bapmos.study.compare.means import Sample
from bapmos.study.compare.notebook import Notebook
from bapmos.study.compare.rows import ROWS, TABLES, chosen_rows
from bapmos.study.compare.run import Comparison
from bapmos.study.compare.tables import findings
from bapmos.study.compare.whole_model import ENCODER_RATE, LiveCorpus, TunableEncoder
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.fitting import decoder_trainer
from bapmos.training.ground import Ground
from support.slices import BRIEF, write_settings, write_slices, write_split_slices

SETTINGS = bapmos.preset(**BRIEF)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_split_slices(tmp_path_factory.mktemp("compare") / "cases")


@pytest.fixture(scope="module")
def bench(data):
    return Bench.lay(Ground.read(data, SETTINGS), Checkpoints(None), ignore)


@pytest.fixture
def compare(data, tmp_path, capsys):
    config = write_settings(tmp_path / "brief.toml", BRIEF)

    def run(*options):
        line = ["study", "compare", data, "--out", tmp_path / "out", "--config", config, *options]
        return main(list(map(str, line))), "".join(capsys.readouterr())

    return run


def comparison(data, out, *rows, **scale):
    design = Design(SETTINGS, **{"seeds": 1} | scale)
    return Comparison(bapmos.open_dataset(data), out, design, chosen_rows(rows))


def test_one_command_gives_every_table_and_names_no_patient(compare, tmp_path):
    status, text = compare("--seeds", 1, "--trials", 2, "--tuning-epochs", 1)
    assert status == 0, text
    assert "Runs to do: 31, in about" in text
    for table in TABLES:
        shown = text.partition(table.title)[2].partition("\n\n")[0]
        for row in table.rows:
            scored = re.search(rf"(?m)^{re.escape(row.label)} +1 .*\d\.\d{{3}} / ", shown)
            assert bool(scored) == (not row.medsam and row.method != "nnunet"), row.name
    assert "medsam (needs --medsam), nnunet (needs --nnunet-epochs)" in text
    assert re.search(r"(?s)V\. The arms.*\nProstate +\d+ / \d+ / \d+", text)
    files = {p: p.read_bytes() for p in (tmp_path / "out").rglob("*") if p.is_file()}
    assert {"arms.png", "gaps.png", "searches.png", "tables.txt"} <= {p.name for p in files}
    assert not [p for p, content in files.items() if b"MRN77" in content or "MRN77" in p.name]
    assert not list((tmp_path / "out").rglob("*.pt"))


def test_an_interrupted_comparison_goes_on_to_the_same_scores(data, tmp_path):
    def stop(progress):
        if "run 2" in progress.stage and progress.done == 2:
            raise KeyboardInterrupt

    rows = "box", "ucb-tuned"
    with pytest.raises(KeyboardInterrupt):
        comparison(data, tmp_path / "a", *rows).run(stop)
    resumed, straight = (comparison(data, tmp_path / name, *rows) for name in "ab")
    assert [run.row.name for run in resumed.pending] == ["ucb-tuned"]
    for each in (resumed, straight):
        each.run(ignore)
    for name in rows:
        ((_, first),), ((_, second),) = (each.records(ROWS[name]) for each in (resumed, straight))
        assert first["scores"] == second["scores"]


def test_a_run_that_another_process_holds_is_left_for_last(data, tmp_path):
    own, order = comparison(data, tmp_path, "box", "point"), []
    notebook = Notebook(tmp_path)
    notebook.begin({}, force=False)
    other = notebook.workplace(own.pending[0].name)
    other.__enter__()

    def watch(progress):
        order.append(progress.stage.split("(")[1])
        if len(order) == 1:
            other.__exit__(None, None, None)

    own.run(watch)
    assert list(dict.fromkeys(order)) == ["point, run 2 of 2)", "box, run 1 of 2)"]


def test_a_folder_is_extended_by_other_rows_but_not_by_other_settings(compare, tmp_path):
    status, text = compare("--only", "stock", "--estimate")
    assert (status, "Runs to do: 1" in text, (tmp_path / "out").exists()) == (0, True, False)
    assert compare("--only", "stock")[0] == 0
    status, text = compare("--only", "locator")
    assert (status, "Stock SAM" in text, "The locator alone" in text) == (0, True, True)
    status, text = compare("--only", "locator", "--epochs", 3)
    assert (status, "--force" in text) == (2, True)
    status, text = compare("--only", "locator", "--epochs", 3, "--force")
    assert (status, "Stock SAM" in text) == (0, False)


def test_other_test_contours_are_other_data(data, tmp_path):
    comparison(data, tmp_path / "out", "locator").run(ignore)
    changed = shutil.copytree(data, tmp_path / "changed")
    (labels,) = changed.rglob("*773.seg.nrrd")
    image = bapmos.read_image(labels.with_name(labels.name.replace(".seg", "")))
    truth = bapmos.read_segmentation(labels)
    moved = replace(truth, masks={n: np.roll(mask, 2, 2) for n, mask in truth.masks.items()})
    bapmos.write_segmentation(moved, labels, image, overwrite=True)
    with pytest.raises(bapmos.BapmosError, match="other data"):
        comparison(changed, tmp_path / "out", "locator")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--only", "nothing"], "policies"),
        (["--medsam", "missing.pth"], "No weights file"),
        (["--only", "medsam"], "--medsam"),
        (["--nnunet-epochs", 7], "nnU-Net"),
    ],
)
def test_a_mistake_is_refused_before_any_work(compare, tmp_path, options, words):
    status, text = compare(*options)
    assert (status, words in text, (tmp_path / "out").exists()) == (2, True, False)


def test_a_folder_of_the_users_is_left_alone(compare, tmp_path):
    (tmp_path / "out/runs").mkdir(parents=True)
    (tmp_path / "out/runs/mine.txt").write_text("mine", "utf-8")
    for options in ([], ["--force"]):
        status, text = compare("--only", "locator", *options)
        assert (status, "not a comparison" in text) == (2, True)
    assert (tmp_path / "out/runs/mine.txt").exists()


def test_medsams_rows_use_its_weights(data, tmp_path, backbone):
    weights = dict(backbone.sam.state_dict())
    weights["image_encoder.neck.3.weight"] = -weights["image_encoder.neck.3.weight"]
    torch.save(weights, tmp_path / "other.pth")
    own = comparison(data, tmp_path / "out", "ucb-tuned", "medsam", medsam=tmp_path / "other.pth")
    own.run(ignore)
    ((_, stock),), ((_, other),) = (own.records(ROWS[name]) for name in ("ucb-tuned", "medsam"))
    assert stock["scores"]["exact"] != other["scores"]["exact"]
    (tmp_path / "other.pth").unlink()


def test_with_few_patients_each_is_tested_once_by_models_that_never_saw_them(tmp_path):
    dataset = bapmos.open_dataset(write_slices(tmp_path / "cases", 4))
    tested = []
    for turn in splits_of(dataset):
        assert Counter(case.split for case in turn.cases) == {"train": 2, "val": 1, "test": 1}
        tested += [case.patient for case in turn.cases if case.split == "test"]
    assert sorted(tested) == sorted(case.patient for case in dataset.cases)
    own = comparison(dataset.folder, tmp_path / "out", "stock")
    own.run(ignore)
    assert {p for p, _ in Sample.of(own.records(ROWS["stock"]), "exact", "dice").places} == set(
        "0123"
    )
    assert "in each of 4 turns" in findings(own).text


def test_an_organ_that_the_locator_misses_gets_no_prompt_from_the_truth(bench):
    decoder = decoder_trainer(bench.ground, 0, SETTINGS).decoder
    marks = replace(bench.exam, roughs={}).of_decoder(decoder, [Arm.BOX] * 4, SETTINGS)
    (unprompted,), (exact,) = (marks[kind]["Prostate"].values() for kind in ("none", "exact"))
    assert (unprompted["dice"], unprompted["msd"], unprompted["misses"]) == (0, None, 1)
    assert exact["dice"] > 0.3
    json.dumps(marks)


def test_the_truth_scores_one(bench):
    marks = bench.exam.of_masks(lambda n, organ: bench.exam.examples[n].mask(organ))
    scores = [score for own in marks["none"].values() for score in own.values()]
    assert {(score["dice"], score["msd"]) for score in scores} == {(1, 0)}


def test_the_whole_model_starts_as_the_frozen_one_and_every_part_of_it_learns(bench):
    corpus = bench.ground.corpus
    encoder, examples = TunableEncoder(corpus.embedder), [corpus.slices[0][0]]
    live = LiveCorpus(corpus, encoder)
    likeness = torch.cosine_similarity(live.embed(examples), corpus.embed(examples), -1)
    assert likeness.mean() > 0.98
    settings = replace(SETTINGS, policy="box", decay=False)
    trainer = decoder_trainer(replace(bench.ground, corpus=live), 0, settings)
    trainer.also_tune(encoder, ENCODER_RATE)
    stock, kinds = corpus.embedder.backbone.sam.image_encoder, trainer.decoder.kinds.clone()
    trainer.advance()
    moved = encoder.stock.blocks[0].mlp.lin1.weight - stock.blocks[0].mlp.lin1.weight
    assert moved.abs().max().item() == pytest.approx(ENCODER_RATE, rel=0.05)
    assert not torch.equal(trainer.decoder.kinds, kinds)


def test_the_paper_preset_gives_each_bandit_its_published_constants():
    paper = bapmos.preset("paper")
    blocks = {name: ROWS[name].settings(paper).bandit["block_steps"] for name in ROWS}
    assert (blocks["ucb-tuned"], blocks["ucb-tuned-global"], blocks["ucb1"]) == (70, 70, 50)


def test_skipping_a_table_keeps_the_bandit():
    names = [row.name for row in chosen_rows(["policies", "ablations"], ["policies"])]
    assert names == ["ucb-tuned", "no-boundary", "fixed-ring", "ucb-tuned-global"]


def test_a_gap_leaves_out_for_both_rows_an_organ_that_one_missed():
    both = Sample({0: {("0", "Prostate"): 1.0, ("0", "Urethra"): 9.0}})
    assert Sample({0: {("0", "Prostate"): 3.0}}).less(both).value == 2


def test_one_organ_is_learned_in_as_many_steps_as_several(bench):
    rows, settings = (ROWS["decoder-box"], ROWS["decoder-box-single"]), replace(SETTINGS, epochs=1)
    several, one = (bench.tuned(row, settings, Checkpoints(None), ignore) for row in rows)
    assert several["training"]["steps"] == one["training"]["steps"] == 2
    assert list(one["scores"]["exact"]) == ["Prostate"]


def test_a_run_that_diverges_is_named_and_holds_up_no_other(data, tmp_path):
    design = Design(replace(SETTINGS, learning_rate=1e30), seeds=1)
    own = Comparison(bapmos.open_dataset(data), tmp_path, design, chosen_rows(["box", "stock"]))
    own.run(ignore)
    assert re.search(r"(?s)Stock SAM.*Diverged.*box\.split-0\.seed-42", findings(own).text)


def test_cases_whose_scores_would_not_compare_are_refused(data, tmp_path):
    dataset = bapmos.open_dataset(data)
    *others, last = dataset.cases
    unknown = replace(last.grid, spacing_mm=(None, None, None))
    for change, words in (({"grid": unknown}, "spacing"), ({"contoured": ()}, "not contoured")):
        changed = replace(dataset, cases=(*others, replace(last, **change)))
        with pytest.raises(bapmos.BapmosError, match=words):
            Comparison(changed, tmp_path, Design(SETTINGS), chosen_rows(["box"]))


def test_intervals_cover_a_true_gap_though_seeds_differ_more_than_patients():
    rng, covered = np.random.default_rng(0), []

    def sample(patients, shift):
        values = patients + shift + rng.normal(0, 0.1, (3, 1)) + rng.normal(0, 0.05, (3, 25))
        return Sample(
            {seed: {(p, ""): v for p, v in enumerate(row)} for seed, row in enumerate(values)}
        )

    for _ in range(300):
        patients = rng.normal(3, 1, 25)
        gap = sample(patients, 0.2).less(sample(patients, 0))
        covered.append(abs(gap.value - 0.2) < gap.margin < 0.8)
    assert 0.92 < np.mean(covered) < 0.995
