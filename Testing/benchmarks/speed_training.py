"""An epoch, a whole training and a search, beside the first paper's own trainer."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from timing import Row, command, now, seconds

import bapmos
from bapmos.model.site_model import SiteModel
from bapmos.policy.catalogue import make_policy
from bapmos.progress import ignore
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.decoder import DecoderTrainer
from bapmos.training.fitting import decoder_trainer
from bapmos.training.ground import Ground
from bapmos.training.validation import Validation

TIMED_SLICES = 2
MOST_EPOCHS = 12


def rows(data, device, published, model, scratch):
    """On a dataset of 2D images with a validation split. The default model is left in `model`."""
    learned, watched = ([c for c in data.cases if c.split == split] for split in ("train", "val"))
    paper = bapmos.preset("paper")
    bandit = paper.bandit_for(len(learned))
    probed = len(learned) / bandit.block_steps * min(bandit.probe_slices, len(watched))
    few = Ground.read(
        replace(data, cases=(*learned[:TIMED_SLICES], watched[0])), paper, None, device
    )
    theirs = published and published_times(published, few, scratch)
    step, scoring, score = our_times(few)
    ours = len(learned) * step + (len(watched) + probed) * scoring
    epoch = theirs and len(learned) * theirs["step"] + (len(watched) + probed) * theirs["scoring"]
    both = f"{theirs['dice']:.3f} and " if theirs else ""
    accuracy = f"Dice {both}{score:.3f} after {TIMED_SLICES} steps"
    yield Row("An epoch of the paper preset, cache warm", epoch, ours, accuracy)

    cache = scratch / "training"
    whole = command("train", data.folder, "--out", model, "--device", device, cache=cache)
    os.environ["BAPMOS_CACHE"] = str(cache)
    epochs, accuracy = epochs_to_match(data, model, device)
    yield Row(
        "A whole default training, from an empty cache", epoch and epochs * epoch, whole, accuracy
    )


def search_row(data, device, scratch):
    """Ten trials, scaled to a hundred."""
    times = []

    def watch(step):
        if step.stage == "Searching":
            times.append(now())

    options = {"trials": 10, "trials_only": True, "device": device, "progress": watch}
    found = bapmos.search(data, scratch / "search", **options)
    return Row("A 100-trial search", None, 10 * np.ptp(times), f"MSD {found.winner.value:.3f}")


def published_times(folder, ground, scratch):
    """Its seconds for a step and for scoring a slice, with its own default of no cache."""
    examples = [copies[0] for copies in ground.corpus.slices]
    labels = [np.max([(1 + o) * e.mask(o) for o in e.packed], 0).astype(np.uint8) for e in examples]
    images = [case.load()[0].pixels[0].astype(np.uint8) for case in ground.corpus.cases]
    np.savez(scratch / "slices.npz", images=images, labels=labels)
    torch.save(ground.corpus.embedder.backbone.sam.state_dict(), scratch / "sam.pth")
    paths = os.pathsep.join([str(folder / "src"), os.environ.get("PYTHONPATH", "")])
    line = [sys.executable, Path(__file__).with_name("published_trainer.py"), scratch]
    output = subprocess.check_output(line, env=os.environ | {"PYTHONPATH": paths})
    return json.loads(output.splitlines()[-1])


def our_times(ground):
    ground.lay(Checkpoints(None), ignore)
    corpus, (fold,), settings = ground.corpus, ground.folds, ground.settings
    validation = Validation(corpus, ground.watched(fold), {}, settings)
    trainer = DecoderTrainer(corpus, corpus.of_cases(fold.learn) * 20, validation, settings, 0)
    for _ in range(TIMED_SLICES):
        trainer.advance()
    scoring = seconds(
        lambda: [validation.objective(trainer.decoder, trainer.policy) for _ in "abc"]
    )
    score = validation.objective(trainer.decoder, trainer.policy)[1]
    return seconds(lambda: [trainer.advance() for _ in range(10)]) / 10, scoring / 3, score


def epochs_to_match(data, model, device):
    """Epochs until the paper preset's validation MSD, on exact prompts, is the default decoder's.

    It runs at the default model's input size, since 1024 pixels would take hours on a CPU.
    """
    card = bapmos.read_card(model)
    ground = Ground.read(data, bapmos.preset("paper", input_size=card.input_size), None, device)
    ground.lay(Checkpoints(None), ignore)
    corpus, embedder = ground.corpus, ground.corpus.embedder
    default = SiteModel.load(model, card, embedder.backbone, embedder.device).decoder
    validation = Validation(corpus, ground.watched(ground.folds[0]), {}, ground.settings)
    boxes = make_policy("box", len(card.organs), ground.settings.bandit_for(1), 0)
    goal, trainer = (
        validation.objective(default, boxes)[0],
        decoder_trainer(ground, 0, ground.settings),
    )
    while len(trainer.history) < MOST_EPOCHS and trainer.best.get("msd", np.inf) > goal:
        trainer.advance()
    epochs, reached = len(trainer.history), trainer.best["msd"]
    return epochs, f"MSD {reached:.2f} after {epochs} epochs, and {goal:.2f}"
