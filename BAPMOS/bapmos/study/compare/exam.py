"""Test patients' slices, and the frozen prompts that every model is scored with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from bapmos.metrics.evaluation import OrganScore, by_patient
from bapmos.metrics.surface import Score
from bapmos.model.decoder import Decoder
from bapmos.prompts.arms import Arm
from bapmos.training.corpus import Corpus
from bapmos.training.examples import Example
from bapmos.training.settings import Settings
from bapmos.training.validation import Roughs, SliceScores, Validation

Marks = dict[str, dict[str, dict[str, Any]]]
"""An `OrganScore` as JSON values, by organ and by the patient's number."""
_MISSED = Score(0.0, None, None)


@dataclass(frozen=True, eq=False)
class Exam:
    """`roughs` are the locator's answers on the corpus's `examples`. `patients` have numbers."""

    corpus: Corpus
    examples: Sequence[Example]
    roughs: Roughs
    patients: Mapping[str, int]

    def of_decoder(
        self, decoder: Decoder, arms: Sequence[Arm], settings: Settings
    ) -> dict[str, Marks]:
        """By kind of prompt: the decoder's own masks, with each organ prompted by its arm."""

        def scores(examples: Sequence[Example], roughs: Roughs, realistic: bool) -> SliceScores:
            chosen = replace(settings, realistic=realistic)
            slices = Validation(self.corpus, examples, roughs, chosen)
            return slices.scores(decoder, dict.fromkeys(range(len(examples)), arms))

        # An organ that the locator missed would be prompted from the truth.
        found = [
            example.with_organs(organ for organ in example.packed if (n, organ) in self.roughs)
            for n, example in enumerate(self.examples)
        ]
        exact = scores(self.examples, {}, False)
        kinds = {
            "exact": exact,
            "imprecise": scores(self.examples, {}, True),
            "none": dict.fromkeys(exact, _MISSED) | scores(found, self.roughs, False),
        }
        return {kind: self._marks(own) for kind, own in kinds.items()}

    def of_network(
        self, scores: Callable[[Validation], SliceScores], settings: Settings
    ) -> dict[str, Marks]:
        """The marks of something that takes no prompt, and `scores` the slices that it is given."""
        return {"none": self._marks(scores(Validation(self.corpus, self.examples, {}, settings)))}

    def of_masks(self, masks: Callable[[int, int], np.ndarray | None]) -> dict[str, Marks]:
        """The marks of finished `masks`, which it asks for by a slice's number and an organ's."""

        def scores(slices: Validation) -> SliceScores:
            found: SliceScores = {}
            for n, example in enumerate(slices.examples):
                own, empty = {o: masks(n, o) for o in example.packed}, np.zeros(example.frame.shape)
                found |= slices.judge(n, {o: empty if m is None else m for o, m in own.items()})
            return found

        return self.of_network(scores, Settings())

    def _marks(self, scores: SliceScores) -> Marks:
        corpus, examples = self.corpus, self.examples
        scored = [
            (
                str(self.patients[corpus.cases[examples[n].case].patient]),
                {corpus.organs[o].name: OrganScore(s.dice, s.msd, s.hd95, corpus.unit, +s.missed)},
            )
            for (n, o), s in scores.items()
        ]
        return {
            organ: {patient: asdict(score) for patient, score in own.items()}
            for organ, own in by_patient(scored).items()
        }
