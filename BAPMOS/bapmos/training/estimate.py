"""About how long a training will take here, from timing a little of each kind of work."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bapmos.geometry.orientation import Orientation
from bapmos.model.encoder import Encoder
from bapmos.prompts.arms import Arm
from bapmos.training.corpus import copy_count
from bapmos.training.decoder import DecoderTrainer
from bapmos.training.fitting import fold_steps
from bapmos.training.ground import Ground
from bapmos.training.locators import locator_trainer
from bapmos.training.validation import Validation

# What the last stages do to a held-out organ on a slice, and an episode of the agent's, cost
# about as much as scoring so many prompts and taking so many of the locator's steps.
_HELD_OUT_PROMPTS = 12
_EPISODE_PROMPTS, _EPISODE_STEPS = 20, 3
_REPORT_SECONDS = 8


def training_seconds(ground: Ground) -> float:
    """A whole run from where the embeddings' cache stands. With patience, it may stop sooner."""
    corpus, settings, embedder = ground.corpus, ground.settings, ground.corpus.embedder
    learned = corpus.of_cases(ground.learners)
    (example,) = max(learned, key=lambda copies: len(copies[0].packed))
    organs = np.mean([len(copies[0].packed) for copies in corpus.slices])
    encoder = Encoder(embedder.backbone.sam, embedder.input_size, embedder.device)
    encode = _seconds(lambda: encoder([example.canvas] * embedder.batch_size).cpu(), 1)

    validation = Validation(corpus, [example] * 2, {}, settings)
    endless = replace(settings, policy="box", epochs=1)
    trainer = DecoderTrainer(corpus, [(example,)] * 200, validation, endless, 0)
    step = _seconds(trainer.advance, 3)
    arms = [Arm.BOX] * len(corpus.organs)
    prompt = (
        _seconds(lambda: validation.probe(trainer.decoder, arms, 2), 2) / 2 / len(example.packed)
    )

    locator_steps, locator_step = 0, step
    if settings.locator_steps:
        spec = corpus.locator_spec([fold.learn for fold in ground.folds])
        case = next(n for n in ground.learners if n in corpus.volumes or not spec.volumetric)
        own = locator_trainer(corpus, spec, [case], settings.locator_steps, 0)
        # The close-up locator costs about as much as one more.
        locator_steps = own.steps * (2 + (len(ground.folds) > 1))
        locator_step = _seconds(own.advance, 3)

    prompts = 0.0
    one_epoch = fold_steps(ground, replace(settings, epochs=1))
    for fold, steps, each in zip(
        ground.folds, fold_steps(ground, settings), one_epoch, strict=True
    ):
        bandit, watched = settings.bandit_for(steps), len(ground.watched(fold))
        probed = steps // bandit.block_steps * min(bandit.probe_slices, watched)
        prompts += organs * (probed + steps // each * watched)
    held = [corpus.cases[n] for fold in ground.folds if fold.held_out for n in fold.watch]
    held_slices = sum(Orientation.of(case.grid).grid.shape[0] for case in (*held, *ground.tests))
    prompts += _HELD_OUT_PROMPTS * organs * held_slices + _EPISODE_PROMPTS * settings.agent_episodes
    copies = copy_count(len(learned), settings.copies)
    uncached = np.mean([not embedder.knows(each[0].key) for each in learned])
    return float(
        uncached * (len(learned) * (1 + copies) + held_slices) * encode / embedder.batch_size
        + sum(fold_steps(ground, settings)) * step
        + prompts * prompt
        + (locator_steps + _EPISODE_STEPS * settings.agent_episodes) * locator_step
        + _REPORT_SECONDS
    )


def duration_text(seconds: float) -> str:
    """A duration, no more exact than an estimate deserves."""
    minutes = round(seconds / 60)
    if minutes >= 120:
        return f"about {round(minutes / 60)} hours"
    return "about a minute" if minutes < 2 else f"about {minutes} minutes"


def _seconds(work: Callable[[], object], repeats: int) -> float:
    """The mean time of `work`, after a first run that sets things up."""
    work()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats
