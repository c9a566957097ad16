"""About how long a training will take here, from timing a little of each kind of work."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from bapmos.datasets.dataset import Case
from bapmos.geometry.orientation import Orientation
from bapmos.model.encoder import Encoder
from bapmos.prompts.arms import Arm
from bapmos.training.corpus import copy_count
from bapmos.training.decoder import DecoderTrainer
from bapmos.training.fitting import fold_steps
from bapmos.training.ground import Ground
from bapmos.training.locators import locator_trainer
from bapmos.training.settings import Settings
from bapmos.training.validation import Validation

# What the last stages do to a held-out organ on a slice, and an episode of the agent's, cost
# about as much as scoring so many prompts and taking so many of the locator's steps.
_HELD_OUT_PROMPTS = 12
_EPISODE_PROMPTS, _EPISODE_STEPS = 20, 3
_REPORT_SECONDS = 8


@dataclass(frozen=True)
class Pace:
    """The seconds that each kind of work takes on a `ground`, and what they add up to."""

    ground: Ground
    encode: float
    step: float
    prompt: float
    locator_step: float
    locator_steps: int

    @classmethod
    def of(cls, ground: Ground) -> "Pace":
        """Time an embedding, a decoder's step, a scored prompt and a locator's step."""
        corpus, settings, embedder = ground.corpus, ground.settings, ground.corpus.embedder
        (example,) = max(corpus.of_cases(ground.learners), key=lambda c: len(c[0].packed))
        encoder = Encoder(embedder.backbone.sam, embedder.input_size, embedder.device)
        encode = _seconds(lambda: encoder([example.canvas] * embedder.batch_size).cpu(), 1)

        validation = Validation(corpus, [example] * 2, {}, settings)
        endless = replace(settings, policy="box", epochs=1)
        trainer = DecoderTrainer(corpus, [(example,)] * 200, validation, endless, 0)
        step = _seconds(trainer.advance, 3)
        arms = [Arm.BOX] * len(corpus.organs)
        probe = _seconds(lambda: validation.probe(trainer.decoder, arms, 2), 2)

        locator_steps, locator_step = 0, step
        if settings.locator_steps:
            spec = corpus.locator_spec([fold.learn for fold in ground.folds])
            case = next(n for n in ground.learners if n in corpus.volumes or not spec.volumetric)
            own = locator_trainer(corpus, spec, [case], settings.locator_steps, 0)
            locator_steps, locator_step = own.steps, _seconds(own.advance, 3)
        prompt = probe / 2 / len(example.packed)
        return cls(ground, encode / embedder.batch_size, step, prompt, locator_step, locator_steps)

    @property
    def slice_scoring(self) -> float:
        """One prompt for each organ of a slice, decoded and scored."""
        return self.prompt * fmean(len(copies[0].packed) for copies in self.ground.corpus.slices)

    def encoding(self, other_slices: int) -> float:
        """What is learned from, its copies and `other_slices`, as far as the cache lacks them."""
        ground = self.ground
        learned = ground.corpus.of_cases(ground.learners)
        copies = copy_count(len(learned), ground.settings.copies)
        uncached = fmean(not ground.corpus.embedder.knows(each[0].key) for each in learned)
        return uncached * (len(learned) * (1 + copies) + other_slices) * self.encode

    def tuning(self, settings: Settings) -> float:
        """Every fold's decoder with its probes and validations. With patience, it may be less."""
        ground, slices = self.ground, 0
        totals = fold_steps(ground, settings)
        one_epoch = fold_steps(ground, replace(settings, epochs=1))
        for fold, steps, each in zip(ground.folds, totals, one_epoch, strict=True):
            bandit, watched = settings.bandit_for(steps), len(ground.watched(fold))
            probed = steps // bandit.block_steps * min(bandit.probe_slices, watched)
            slices += probed + steps // each * watched
        return sum(totals) * self.step + slices * self.slice_scoring


def training_seconds(ground: Ground) -> float:
    """A whole run from where the embeddings' cache stands."""
    pace, episodes = Pace.of(ground), ground.settings.agent_episodes
    held = [ground.corpus.cases[n] for fold in ground.folds if fold.held_out for n in fold.watch]
    held_slices = slice_count([*held, *ground.tests])
    # The close-up locator costs about as much as one more.
    locator_steps = pace.locator_steps * (2 + (len(ground.folds) > 1))
    return (
        pace.encoding(held_slices)
        + pace.tuning(ground.settings)
        + _HELD_OUT_PROMPTS * held_slices * pace.slice_scoring
        + _EPISODE_PROMPTS * episodes * pace.prompt
        + (locator_steps + _EPISODE_STEPS * episodes) * pace.locator_step
        + _REPORT_SECONDS
    )


def slice_count(cases: Sequence[Case]) -> int:
    """How many axial slices the cases have."""
    return sum(Orientation.of(case.grid).grid.shape[0] for case in cases)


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
