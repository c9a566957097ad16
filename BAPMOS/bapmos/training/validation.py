"""Held-out slices with frozen prompts: the bandit's probe, and the objective that stops a run."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from bapmos.geometry.field import Rect, centres
from bapmos.metrics.surface import Score, compare
from bapmos.model.decoder import Decoder, Query
from bapmos.policy.base import Policy
from bapmos.prompts.arms import Arm
from bapmos.prompts.geometry import make_prompt
from bapmos.prompts.simulated import displaced, imprecise
from bapmos.segmenting.rough import Rough
from bapmos.training.corpus import Corpus
from bapmos.training.examples import Example
from bapmos.training.loop import step_rng
from bapmos.training.loss import competing
from bapmos.training.settings import Settings

Roughs = Mapping[tuple[int, int], Rough]
"""The locator's answers, by an example's position in the list and an organ's number."""
SliceScores = dict[tuple[int, int], Score]
"""Scores, keyed likewise."""

_SEED = 42
_FOLDS = 5
_CHUNK = 8


class Validation:
    """Where `roughs` has an answer, the prompts come from the locator, as suggestions do."""

    def __init__(
        self, corpus: Corpus, examples: Sequence[Example], roughs: Roughs, settings: Settings
    ) -> None:
        self._corpus, self.examples = corpus, examples
        self._rivals = competing(corpus.organs) if settings.exclusive else set()
        self._queries: dict[tuple[int, int, Arm], Query] = {}
        for n, example in enumerate(examples):
            for organ in example.packed:
                rough = roughs.get((n, organ))
                mask = rough.mask if rough else example.mask(organ)
                for arm in Arm:
                    rng = step_rng(_SEED, n, organ)
                    box = Rect.around(mask)
                    drawn = imprecise(box, rng) if settings.realistic and not rough else box
                    prompt = displaced(make_prompt(mask, arm, settings.ring, rng), box, drawn)
                    self._queries[n, organ, arm] = Query(prompt, organ, example.frame.square)

    def probe(self, decoder: Decoder, arms: Sequence[Arm], size: int) -> list[list[Score]]:
        """Each organ's scores under its arm, on the same `size` slices every time."""
        order = step_rng(_SEED).permutation(len(self.examples)).tolist()
        chosen = order[:size]
        for organ in range(len(arms)):
            if not any(organ in self.examples[n].packed for n in chosen):
                chosen += [n for n in order if organ in self.examples[n].packed][:1]
        scores = self.scores(decoder, dict.fromkeys(chosen, arms))
        return [[s for (_, o), s in scores.items() if o == organ] for organ in range(len(arms))]

    def objective(self, decoder: Decoder, policy: Policy) -> tuple[float, float]:
        """The `summary` of every slice, under the arms that `policy` validates with."""
        arms = {n: policy.validation_arms(step_rng(_SEED, n)) for n in range(len(self.examples))}
        return self.summary(self.scores(decoder, arms))

    def summary(self, scores: SliceScores) -> tuple[float, float]:
        """The primary organ's MSD, averaged in folds of slices, and every organ's mean Dice.

        The primary organ is the prostate. Without one, the MSD is the mean of all organs'.
        """
        distances: dict[int, list[float]] = {}
        dice: dict[int, list[float]] = {}
        for (n, organ), score in scores.items():
            diagonal = np.hypot(*np.multiply(self.examples[n].frame.shape, self._sampling(n)))
            distances.setdefault(organ, []).append(diagonal if score.msd is None else score.msd)
            dice.setdefault(organ, []).append(score.dice)
        primary = [o for o in distances if self._corpus.organs[o].name.casefold() == "prostate"]
        msd = np.mean([fold_mean(distances[organ]) for organ in primary or distances])
        return float(msd), float(np.mean([np.mean(values) for values in dice.values()]))

    @torch.no_grad()
    def scores(self, decoder: Decoder, arms: Mapping[int, Sequence[Arm]]) -> SliceScores:
        """The scores of the slices that `arms` numbers, under each organ's arm there."""
        scores: SliceScores = {}
        numbers = list(arms)
        for start in range(0, len(numbers), _CHUNK):
            chunk = numbers[start : start + _CHUNK]
            embedded = self._corpus.embed([self.examples[n] for n in chunk])
            pairs = [(n, organ) for n in chunk for organ in self.examples[n].packed]
            fields = decoder.predict(
                [embedded[chunk.index(n)] for n, _ in pairs],
                [self._queries[n, organ, arms[n][organ]] for n, organ in pairs],
            )
            by_pair = dict(zip(pairs, fields, strict=True))
            for n in chunk:
                example = self.examples[n]
                lattice = centres(example.frame.square.window(example.frame.shape))
                logits = {organ: by_pair[n, organ].at(*lattice) for organ in example.packed}
                scores |= self.judge(n, logits)
        return scores

    def judge(self, n: int, logits: Mapping[int, np.ndarray]) -> SliceScores:
        """The scores of the organs on the n-th slice, from logits or masks on its own pixels."""
        example, scores = self.examples[n], {}
        for organ in example.packed:
            mask = logits[organ] > 0
            for rival in self._rivals & logits.keys() if organ in self._rivals else ():
                mask &= logits[organ] >= logits[rival]
            scores[n, organ] = compare(mask, example.mask(organ), self._sampling(n))
        return scores

    def _sampling(self, n: int) -> tuple[float, float]:
        return self.examples[n].sampling if self._corpus.unit == "mm" else (1.0, 1.0)


def fold_mean(values: Sequence[float]) -> float:
    """The mean of the means of up to five folds, dealt round-robin after a fixed shuffle."""
    shuffled = step_rng(_SEED).permutation(values)
    count = min(_FOLDS, len(values))
    return float(np.mean([shuffled[fold::count].mean() for fold in range(count)]))
