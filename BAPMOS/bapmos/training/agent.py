"""Trains a site model's click agent, and lets held-out patients choose how it works."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
import torch

from bapmos.agent.learning import Learner, Recipe
from bapmos.agent.network import SITE_EXTRAS, QNetwork
from bapmos.agent.state import draw_bank, sampled
from bapmos.geometry.field import Rect
from bapmos.model.card import AgentSpec, Rule, Weights
from bapmos.model.closeup import surroundings
from bapmos.model.site_model import SiteModel
from bapmos.progress import Reporter, Stopwatch
from bapmos.segmenting.advice import NETWORK
from bapmos.segmenting.evidence import Request
from bapmos.segmenting.outlook import opinions
from bapmos.segmenting.scan import Scan
from bapmos.training.agent_rules import choose_rules
from bapmos.training.blending import Sample, fit_weights
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.clicking import Clicking, Start, requests_for
from bapmos.training.corpus import Corpus
from bapmos.training.folds import Fold
from bapmos.training.loop import seeded, step_rng
from bapmos.training.scoring import canonical_case

_PRIOR = {"model": 0.7, "closeup": 0.3, "bias": 0.0}
# So many held-out contours are tried for each episode.
_HELD_OUT_STARTS = 0.4
_CLICKS = 6
_KINDS = ("drawn", "suggested")


@dataclass(frozen=True, eq=False)
class AgentTrainer:
    """Gives `model`, whose networks learned from the `fold`, an agent."""

    corpus: Corpus
    fold: Fold
    model: SiteModel
    episodes: int
    seed: int
    report: Reporter

    def train(self, checkpoints: Checkpoints) -> tuple[QNetwork, AgentSpec] | None:
        """The agent's network and how it is to work, or None if nothing could validate it."""
        fold, target = self.fold, self.corpus.embedder.device.torch_device
        with seeded(self.seed):
            agent = QNetwork(SITE_EXTRAS).to(target)
        rule = Rule(NETWORK, 0.0)
        spec = AgentSpec(self._weights() if self.model.closeup else {}, rule, rule)
        assert self.model.card is not None
        model = replace(self.model, card=replace(self.model.card, agent=spec), agent=agent)
        agent.load_state_dict(checkpoints.keep("agent", lambda: self._learn(model)))

        def starts(stage: str) -> Iterator[tuple[str, Start]]:
            for patient, scan, request, truth in self._asked(model, fold.watch, self._tried, stage):
                if (start := Start.of(scan, request, truth)).mask.any():
                    yield patient, start

        chosen = choose_rules(model, starts)
        return (agent, chosen) if chosen else None

    @property
    def _tried(self) -> int:
        return max(2, round(_HELD_OUT_STARTS * self.episodes))

    def _weights(self) -> dict[str, Weights]:
        samples: dict[str, list[Sample]] = {kind: [] for kind in _KINDS}
        asked = self._asked(self.model, self.fold.watch, self._tried, "Weighing the close-up")
        for _, scan, request, truth in asked:
            view, found = opinions(scan, request, *scan.logits([request])[0])
            if "closeup" not in found:
                continue
            evidence = np.stack([found[name][::3, ::3].ravel() for name in _PRIOR], 1)
            known = sampled(truth, view)[::3, ::3].ravel()
            samples[request.kind].append(Sample(request.organ, request.kind, evidence, known))
        return {kind: fit_weights(own, _PRIOR) if own else _PRIOR for kind, own in samples.items()}

    def _learn(self, model: SiteModel) -> dict[str, torch.Tensor]:
        assert model.agent is not None
        network, rng = model.agent, step_rng(self.seed, 2)
        examples = [copies[0] for copies in self.corpus.of_cases(self.fold.learn)]
        masks = [e.mask(organ) for e in examples[:: 1 + len(examples) // 100] for organ in e.packed]
        truths = [sampled(mask, surroundings(Rect.around(mask))) for mask in masks]
        network.bank.copy_(torch.tensor(draw_bank(truths, rng)))
        # One click's gain hardly depends on the next, so the future counts for little.
        recipe = Recipe(self.episodes, _CLICKS, gamma=0.3, clicks_per_update=3, optimizer="adam")
        learner = Learner(network, recipe, self.corpus.embedder.device.bf16, self.seed)
        asked = self._asked(model, self.fold.learn, self.episodes, "Training the agent")
        for _, scan, request, truth in asked:
            if (start := Start.of(scan, request, truth)).mask.any():
                learner.play(Clicking(start, assisted=rng.random() < 0.6))
        return network.state_dict()

    def _asked(
        self, model: SiteModel, cases: Sequence[int], count: int, stage: str
    ) -> Iterator[tuple[str, Scan, Request, np.ndarray]]:
        """`count` requests spread over the numbered cases, which are read one at a time."""
        corpus, rng = self.corpus, step_rng(self.seed, 3)
        stopwatch, done = Stopwatch(stage, count, self.report), 0
        # A case gives at least two requests, so that both kinds of start are among them.
        chosen = rng.permutation(cases)[: max(1, count // 2)].tolist()
        for number, part in zip(chosen, np.array_split(range(count), len(chosen)), strict=True):
            case = corpus.cases[number]
            scan = Scan(canonical_case(case, corpus.organs)[0], model, corpus.embedder)
            places = [(e, organ) for e, *_ in corpus.of_cases([number]) for organ in e.packed]
            order = cycle(places[n] for n in rng.permutation(len(places)))
            asked = (
                (request, e.mask(o))
                for e, o in order
                for request in requests_for(scan, corpus.organs[o].name, e.index, e.mask(o), rng)
            )
            for request, truth in islice(asked, len(part)):
                stopwatch(done := done + 1)
                yield case.patient, scan, request, truth
