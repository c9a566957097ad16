"""Fine-tunes SAM's decoder, with a policy choosing each organ's prompts."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bapmos.errors import BapmosError
from bapmos.geometry.field import Rect
from bapmos.model.decoder import Decoder, Query
from bapmos.policy.catalogue import make_policy
from bapmos.prompts.arms import Arm
from bapmos.prompts.geometry import Click, SlicePrompt, make_prompt
from bapmos.prompts.simulated import IMPRECISION, correction, displaced, imprecise
from bapmos.training.corpus import Corpus
from bapmos.training.examples import Example
from bapmos.training.loop import adam, set_rate, step_rng
from bapmos.training.loss import competing, example_loss, region_weight
from bapmos.training.settings import Settings
from bapmos.training.validation import Validation

# Realistic boxes are off by up to this many times the usual imprecision, drawn for each box.
_IMPRECISION_RANGE = 1.6
_CORRECTED_STEPS = 0.2


class Diverged(BapmosError):  # noqa: N818
    """The loss is no longer a number."""


def epoch_steps(slices: Sequence[tuple[Example, ...]], settings: Settings) -> int:
    """How many steps a pass over `slices` takes."""
    prompts_per_slice = np.mean([len(copies[0].packed) for copies in slices])
    return math.ceil(len(slices) / max(1, round(settings.batch_prompts / prompts_per_slice)))


class DecoderTrainer:
    """Trains on `slices` one step at a time, and keeps the decoder with the best objective."""

    def __init__(
        self,
        corpus: Corpus,
        slices: Sequence[tuple[Example, ...]],
        validation: Validation,
        settings: Settings,
        seed: int,
    ) -> None:
        self._corpus, self._slices, self._validation = corpus, slices, validation
        self._settings, self._seed = settings, seed
        self._rivals = competing(corpus.organs) if settings.exclusive else set()
        self._epoch_steps = epoch_steps(slices, settings)
        self._epochs = settings.epoch_count(self._epoch_steps)
        self.step, self.steps = 0, self._epochs * self._epoch_steps
        self.bandit = settings.bandit_for(self.steps)
        self.policy = make_policy(settings.policy, len(corpus.organs), self.bandit, seed)
        device = corpus.embedder.device
        self.decoder = Decoder(corpus.embedder.backbone.sam, len(corpus.organs), device.bf16)
        self.decoder.to(device.torch_device)
        self.decoder.organ_tokens.requires_grad_(settings.organ_tokens)
        self._weights = [weight for weight in self.decoder.parameters() if weight.requires_grad]
        self._optimizer = adam(self._weights, settings.learning_rate)
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self._losses: list[float] = []

    def also_tune(self, encoder: nn.Module, rate: float) -> None:
        """Tune the prompts' embeddings too, and at `rate` the `encoder` behind the corpus.

        All become part of the decoder, so that they are kept with its best epoch.
        """
        decoder = self.decoder
        decoder.kinds, decoder.no_mask = map(nn.Parameter, (decoder.kinds, decoder.no_mask))
        decoder.encoder = encoder
        self._optimizer.add_param_group({"params": [decoder.kinds, decoder.no_mask]})
        self._optimizer.add_param_group({"params": list(encoder.parameters()), "lr": rate})
        self._weights = [weight for weight in decoder.parameters() if weight.requires_grad]

    @property
    def finished(self) -> bool:
        """Whether the epochs are spent, or the patience."""
        waited = len(self.history) - self.best.get("epoch", 0)
        return self.step >= self.steps or waited >= (self._settings.patience or math.inf)

    def advance(self) -> dict[str, Any]:
        """Take one step, end a block or an epoch if it is time, and return what to report."""
        epoch, position = divmod(self.step, self._epoch_steps)
        order = step_rng(self._seed, 0, epoch).permutation(len(self._slices))
        rng = step_rng(self._seed, 1, self.step)
        batch = [self._slices[n] for n in np.array_split(order, self._epoch_steps)[position]]
        loss = self._learn([copies[rng.integers(len(copies))] for copies in batch], epoch, rng)
        self._losses.append(loss)
        self.step += 1
        if self.policy.block_steps and self.step % self.policy.block_steps == 0:
            arms, size = self.policy.arms(rng), self.policy.probe_slices
            self.policy.finish_block(self._validation.probe(self.decoder, arms, size))
        if position + 1 < self._epoch_steps:
            return {"epoch": epoch + 1, "loss": loss}
        self._end_epoch()
        names = [organ.name for organ in self._corpus.organs]
        pulls = dict(zip(names, self.policy.pulls().tolist(), strict=True))
        return self.history[-1] | {"unit": self._corpus.unit, "pulls": pulls}

    def state(self) -> dict[str, Any]:
        """All that is needed to go on from here."""
        return {
            "step": self.step,
            "decoder": self.decoder.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "policy": self.policy.state(),
            "history": self.history,
            "losses": self._losses,
            "best": self.best,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `state`."""
        self.step, self.history = state["step"], state["history"]
        self._losses, self.best = state["losses"], state["best"]
        self.decoder.load_state_dict(state["decoder"])
        self._optimizer.load_state_dict(state["optimizer"])
        self.policy.restore(state["policy"])

    def _learn(self, examples: Sequence[Example], epoch: int, rng: np.random.Generator) -> float:
        queries = []
        for example in examples:
            arms = self.policy.arms(rng)
            queries += [self._query(example, organ, arms[organ], rng) for organ in example.packed]
        counts = [len(example.packed) for example in examples]
        embeddings = self._corpus.embed([e for e in examples for _ in e.packed])
        side = examples[0].loss_side
        if self._settings.realistic and rng.random() < _CORRECTED_STEPS:
            with torch.no_grad():
                drafts = (self._logits(embeddings, queries, side) > 0).cpu().numpy()
            truths = [coverage > 127 for e in examples for coverage, _ in e.targets.values()]
            queries = list(map(_corrected, queries, drafts, truths))
        logits = self._logits(embeddings, queries, side).split(counts)
        weight = region_weight(epoch, self._epochs, self._settings.boundary)
        pairs = zip(logits, examples, strict=True)
        loss = torch.stack([example_loss(z, e, self._rivals, weight) for z, e in pairs]).mean()
        if not loss.isfinite():
            raise Diverged("Training diverged. Train again with a lower learning rate.")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=True)
        if self._settings.decay:
            set_rate(self._optimizer, self.step, self.steps)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.item()

    def _logits(self, embeddings: Tensor, queries: Sequence[Query], side: int) -> Tensor:
        logits = self.decoder(embeddings, queries)
        if logits.shape[-1] == side:
            return logits
        return F.interpolate(logits[:, None], side, mode="bilinear")[:, 0]

    def _query(self, example: Example, organ: int, arm: Arm, rng: np.random.Generator) -> Query:
        mask = example.mask(organ)
        prompt = make_prompt(mask, arm, self._settings.ring, rng, self._settings.jitter)
        if self._settings.realistic:
            box, share = Rect.around(mask), IMPRECISION * rng.uniform(0, _IMPRECISION_RANGE)
            prompt = displaced(prompt, box, imprecise(box, rng, share))
        return Query(prompt, organ, example.frame.square)

    def _end_epoch(self) -> None:
        msd, dice = self._validation.objective(self.decoder, self.policy)
        epoch, loss = len(self.history) + 1, float(np.mean(self._losses))
        self.history.append({"epoch": epoch, "loss": loss, "msd": msd, "dice": dice})
        self._losses = []
        if msd < self.best.get("msd", math.inf):
            weights = copy.deepcopy(self.decoder.state_dict())
            self.best = {"epoch": epoch, "msd": msd, "decoder": weights}
            self.best["policy"] = self.policy.state()


def _corrected(query: Query, draft: np.ndarray, truth: np.ndarray) -> Query:
    """The query with the click that a user would add on seeing `draft`, on the loss's grid."""
    if (click := correction(draft, truth)) is None:
        return query
    row, column = (np.array([click.row, click.column]) + 0.5) * query.square.size / len(draft)
    clicks = (*query.prompt.clicks, Click(int(row), int(column), click.positive))
    return replace(query, prompt=SlicePrompt(query.prompt.box, clicks))
