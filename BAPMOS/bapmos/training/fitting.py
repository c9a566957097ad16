"""Tunes each fold's decoder, and joins several folds' into one."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from bapmos.model.decoder import Decoder
from bapmos.model.locator import Locator
from bapmos.policy.base import Policy
from bapmos.progress import Reporter
from bapmos.prompts.arms import Arm, Preference
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.decoder import DecoderTrainer, epoch_steps
from bapmos.training.folds import Fold
from bapmos.training.ground import Ground
from bapmos.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fold's networks and policy at their best epoch, and the run's record as JSON values."""

    fold: Fold
    decoder: Decoder
    locator: Locator | None
    policy: Policy
    record: dict[str, Any]
    closeup: Locator | None = None


def fit_folds(
    ground: Ground, settings: Settings, checkpoints: Checkpoints, report: Reporter
) -> list[Fitted]:
    """Tune a decoder in each fold, with `settings` that may differ from the ground's."""
    return [
        fit_fold(ground, number, decoder_trainer(ground, number, settings), checkpoints, report)
        for number in range(len(ground.folds))
    ]


def fit_fold(
    ground: Ground, number: int, trainer: DecoderTrainer, checkpoints: Checkpoints, report: Reporter
) -> Fitted:
    """Bring the numbered fold's `trainer` to its end, and back to its best epoch."""
    stage = f"Training the decoder{ground.label(number)}"
    checkpoints.run(f"decoder-{number}", trainer, stage, report)
    decoder, policy = trainer.decoder, trainer.policy
    record = {
        "steps": trainer.step,
        "best_epoch": trainer.best["epoch"],
        "objective": trainer.best["msd"],
        "epochs": trainer.history,
        "bandit": asdict(trainer.bandit),
        "left_warm_up": not policy.warming_up,
        "pulls": policy.pulls().tolist(),
        "last_policy": policy.state(),
        "policy": trainer.best["policy"],
    }
    decoder.load_state_dict(trainer.best["decoder"])
    decoder.bf16 = False
    policy.restore(trainer.best["policy"])
    return Fitted(ground.folds[number], decoder, ground.locators[number], policy, record)


def decoder_trainer(ground: Ground, number: int, settings: Settings) -> DecoderTrainer:
    """The numbered fold's trainer, before its first step."""
    corpus, fold, settings = ground.corpus, ground.folds[number], _shared(ground, settings)
    validation = ground.validation(number, settings)
    seed = settings.seed + 1000 * number
    return DecoderTrainer(corpus, corpus.of_cases(fold.learn), validation, settings, seed)


def fold_steps(ground: Ground, settings: Settings) -> list[int]:
    """The most steps that each fold's decoder takes."""
    each = [epoch_steps(ground.corpus.of_cases(fold.learn), settings) for fold in ground.folds]
    return [steps * _shared(ground, settings).epoch_count(steps) for steps in each]


def objective(fits: Sequence[Fitted]) -> float:
    """The folds' mean of their best validation MSD."""
    return float(np.mean([fit.record["objective"] for fit in fits]))


def joined_decoder(fits: Sequence[Fitted]) -> Decoder:
    """Decoders that were tuned from the same start average well."""
    decoder, states = copy.deepcopy(fits[0].decoder), [f.decoder.state_dict() for f in fits]
    decoder.load_state_dict({k: torch.stack([s[k] for s in states]).mean(0) for k in states[0]})
    return decoder


def _shared(ground: Ground, settings: Settings) -> Settings:
    """The folds are joined in the end, so they share the steps."""
    return replace(settings, decoder_steps=-(-settings.decoder_steps // len(ground.folds)))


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
