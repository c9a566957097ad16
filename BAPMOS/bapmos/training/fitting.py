"""Trains one fold's networks, and joins several folds' into one model."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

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
_FEW_PATIENTS = 10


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
        fold, settings, count = self.folds[number], self.settings, len(self.folds)
        seed, label = settings.seed + 1000 * number, ""
        if count > 1:
            # The folds are joined in the end, so they share the work.
            label = f", fold {number + 1} of {count}"
            settings = replace(
                settings,
                decoder_steps=-(-settings.decoder_steps // count),
                locator_steps=-(-settings.locator_steps // 2),
            )
        locator = self._locator(number, fold.learn, settings.locator_steps, label)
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

    def join(self, fits: Sequence[Fitted]) -> tuple[Decoder, Locator | None]:
        """Networks that have learned from everyone whom any fold learned from.

        Decoders tuned from the same start average well. Locators start apart, so the folds' vote
        beside one more, trained on all their patients.
        """
        if len(fits) == 1:
            return fits[0].decoder, fits[0].locator
        decoder, states = copy.deepcopy(fits[0].decoder), [f.decoder.state_dict() for f in fits]
        decoder.load_state_dict({k: torch.stack([s[k] for s in states]).mean(0) for k in states[0]})
        everyone = sorted({case for fold in self.folds for case in fold.learn})
        whole = self._locator(len(fits), everyone, self.settings.locator_steps, " on everyone")
        if whole is None:
            return decoder, None
        locators = [whole, *(fit.locator for fit in fits if fit.locator is not None)]
        unlearned = tuple((n, o) for n, each in enumerate(locators) for _, o in each.spec.unlearned)
        spec = replace(whole.spec, networks=len(locators), unlearned=unlearned)
        return decoder, Locator(spec, [locator.members[0] for locator in locators])

    def _locator(self, number: int, cases: Sequence[int], steps: int, label: str) -> Locator | None:
        if not steps:
            return None
        corpus = self.corpus
        spec = corpus.locator_spec([fold.learn for fold in self.folds])
        examples = [example for copies in corpus.of_cases(cases) for example in copies]
        if spec.volumetric:
            thumbnails = [corpus.volumes[n] for n in cases if n in corpus.volumes]
            steps = -(-steps // _VOLUME_STEP)
        else:
            thumbnails = [slice_thumbnail(example) for example in examples]

        def embed(numbers: Sequence[int]) -> Tensor:
            embeddings = corpus.embed([examples[n] for n in numbers])
            return torch.stack([embedding_cells(embedding, spec) for embedding in embeddings])

        seed, device = self.settings.seed + 1000 * number, corpus.embedder.device.torch_device
        few = len({corpus.cases[n].patient for n in cases}) < _FEW_PATIENTS
        trainer = LocatorTrainer(spec, corpus.organs, thumbnails, embed, steps, seed, device, few)
        stage = f"Training the locator{label}"
        self.checkpoints.run(f"locator-{number}", trainer, stage, self.report)
        unseen = sorted(set(range(len(corpus.organs))) - corpus.present(cases))
        return Locator(replace(spec, unlearned=tuple((0, o) for o in unseen)), [trainer.network])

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
