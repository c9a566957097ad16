"""Trains one fold's networks, and joins several folds' into one model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bapmos.model.card import LocatorSpec
from bapmos.model.decoder import Decoder
from bapmos.model.locator import Locator, embedding_cells
from bapmos.policy.base import Policy
from bapmos.progress import Reporter
from bapmos.prompts.arms import Arm, Preference
from bapmos.segmenting.rough import Rough, on_slices
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.corpus import Corpus, slice_thumbnail
from bapmos.training.decoder import DecoderTrainer
from bapmos.training.examples import Example
from bapmos.training.folds import Fold
from bapmos.training.locator import LocatorTrainer
from bapmos.training.loop import step_rng
from bapmos.training.settings import Settings
from bapmos.training.validation import Validation

# More slices than this add time to every epoch, and little to the objective.
_VALIDATION_SLICES = 120
# A step on two volumes teaches, and costs, about as much as this many steps on slices.
_VOLUME_STEP = 2


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fold's networks and policy at their best epoch, and the run's record as JSON values."""

    fold: Fold
    decoder: Decoder
    locator: Locator | None
    policy: Policy
    record: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Fitter:
    """Trains the `folds` of one run."""

    corpus: Corpus
    folds: Sequence[Fold]
    settings: Settings
    checkpoints: Checkpoints
    report: Reporter

    def fit(self, number: int) -> Fitted:
        """Train the numbered fold: its locator first, whose prompts then reward the bandit."""
        fold, settings = self.folds[number], self._fold_settings
        seed = settings.seed + 1000 * number
        label = f", fold {number + 1} of {len(self.folds)}" if len(self.folds) > 1 else ""
        locator = None
        if settings.locator_steps:
            locating = self._locator_trainer(fold, seed)
            stage = f"Training the locator{label}"
            self.checkpoints.run(f"locator-{number}", locating, stage, self.report)
            unseen = set(range(len(self.corpus.organs))) - self.corpus.present(fold.learn)
            spec = replace(locating.spec, unlearned=tuple((0, organ) for organ in sorted(unseen)))
            locator = Locator(spec, [locating.network])
        watched = self._watched(fold)
        roughs = self._roughs(locator, watched) if locator and settings.realistic else {}
        validation = Validation(self.corpus, watched, roughs, settings)
        slices = self.corpus.of_cases(fold.learn)
        trainer = DecoderTrainer(self.corpus, slices, validation, settings, seed)
        stage = f"Training the decoder{label}"
        self.checkpoints.run(f"decoder-{number}", trainer, stage, self.report)
        record = {
            "steps": trainer.step,
            "best_epoch": trainer.best["epoch"],
            "objective": trainer.best["msd"],
            "epochs": trainer.history,
            "bandit": asdict(trainer.bandit),
            "left_warm_up": not trainer.policy.warming_up,
            "pulls": trainer.policy.pulls().tolist(),
            "last_policy": trainer.policy.state(),
            "policy": trainer.best["policy"],
        }
        trainer.decoder.load_state_dict(trainer.best["decoder"])
        trainer.policy.restore(trainer.best["policy"])
        return Fitted(fold, trainer.decoder, locator, trainer.policy, record)

    @property
    def _fold_settings(self) -> Settings:
        """Folds have few patients each and end up averaged, so each trains for half as long."""
        if len(self.folds) == 1:
            return self.settings
        return replace(
            self.settings,
            decoder_steps=-(-self.settings.decoder_steps // 2),
            locator_steps=-(-self.settings.locator_steps // 2),
        )

    @property
    def _spec(self) -> LocatorSpec:
        return self.corpus.locator_spec([fold.learn for fold in self.folds])

    def _locator_trainer(self, fold: Fold, seed: int) -> LocatorTrainer:
        corpus, spec, steps = self.corpus, self._spec, self._fold_settings.locator_steps
        examples = [example for copies in corpus.of_cases(fold.learn) for example in copies]
        if spec.volumetric:
            thumbnails = [corpus.volumes[n] for n in fold.learn if n in corpus.volumes]
            steps = -(-steps // _VOLUME_STEP)
        else:
            thumbnails = [slice_thumbnail(example) for example in examples]

        def embed(numbers: Sequence[int]) -> Tensor:
            embeddings = corpus.embed([examples[n] for n in numbers])
            return torch.stack([embedding_cells(embedding, spec) for embedding in embeddings])

        device = corpus.embedder.device.torch_device
        return LocatorTrainer(spec, corpus.organs, thumbnails, embed, steps, seed, device)

    def _watched(self, fold: Fold) -> list[Example]:
        examples = [copies[0] for copies in self.corpus.of_cases(fold.watch)]
        if not self.settings.thin_volumes:
            return examples
        kept = step_rng(0).permutation(len(examples))[:_VALIDATION_SLICES]
        return [examples[n] for n in sorted(kept)]

    def _roughs(
        self, locator: Locator, examples: Sequence[Example]
    ) -> dict[tuple[int, int], Rough]:
        corpus, roughs = self.corpus, {}
        volumes: dict[int, np.ndarray] = {}
        for n, example in enumerate(examples):
            case = example.case
            if not locator.spec.volumetric:
                slices = slice_thumbnail(example).planes[:, 0]
                logits = locator.locate(slices, corpus.embed([example])[0]).logits
            elif case in corpus.volumes:
                if case not in volumes:
                    volumes = {case: locator.locate(corpus.volumes[case].planes[:, 0]).logits}
                logits = volumes[case]
            else:
                continue
            for organ in example.packed:
                index, count = np.array([example.index]), corpus.grids[case].shape[0]
                if rough := Rough.of(on_slices(logits[organ], index, count)[0], example.frame, 1):
                    roughs[n, organ] = rough
        return roughs


def joined(fits: Sequence[Fitted], decoder: Decoder) -> Locator | None:
    """Load the mean of the folds' decoders into `decoder`, and return their locators as one.

    Decoders tuned from the same start average well, and the result has learned from everyone.
    """
    states = [fit.decoder.state_dict() for fit in fits]
    decoder.load_state_dict({k: torch.stack([s[k] for s in states]).mean(0) for k in states[0]})
    locators = [fit.locator for fit in fits if fit.locator is not None]
    if not locators:
        return None
    networks = [network for locator in locators for network in locator.members]
    unlearned = tuple((n, o) for n, each in enumerate(locators) for _, o in each.spec.unlearned)
    return Locator(replace(locators[0].spec, networks=len(networks), unlearned=unlearned), networks)


def preferences(policies: Sequence[Policy]) -> list[Preference]:
    """Each organ's arm with the best mean reward over the folds, or a schedule's heaviest."""
    if policies[0].block_steps is None:
        return [Preference(arm, (None,) * len(Arm)) for arm in policies[0].preferred()]
    tried = np.array([policy.pulls() > 0 for policy in policies])
    totals = (np.array([policy.values() for policy in policies]) * tried).sum(0)
    means = np.where(tried.any(0), totals / np.maximum(tried.sum(0), 1), -np.inf)
    return [
        Preference(
            Arm(row.argmax()), tuple(round(v, 4) if v > -np.inf else None for v in row.tolist())
        )
        for row in means
    ]
