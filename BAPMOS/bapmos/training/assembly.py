"""Turns trained folds into a site model: blends, predicted error and scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bapmos.datasets.dataset import Case
from bapmos.datasets.pseudonyms import pseudonyms
from bapmos.geometry.image import Segmentation
from bapmos.metrics.evaluation import Scores, evaluate
from bapmos.model.card import ModelCard
from bapmos.model.decoder import Decoder
from bapmos.model.site_model import SiteModel
from bapmos.progress import Reporter, counted
from bapmos.report.content import CaseResult
from bapmos.report.glimpse import worst_glimpse
from bapmos.segmenting.session import Session
from bapmos.training.blending import Sample, blend_samples, fit_blend
from bapmos.training.calibration import Observation, fit_error_model, observe, predictions
from bapmos.training.fitting import Fitted
from bapmos.training.ground import Ground
from bapmos.training.loop import step_rng
from bapmos.training.scoring import (
    PromptKind,
    by_organ,
    canonical_case,
    prompt_kinds,
    segment_with,
)

# The error model that each kind of prompt calibrates, and is judged by.
_CALIBRATED = {"none": "suggested", "imprecise": "drawn"}
_Seen = tuple[CaseResult, Mapping[str, Sequence[Observation]]]


@dataclass(frozen=True, eq=False)
class Assembler:
    """Each held-out case is seen through the networks of the fold that did not learn from it."""

    ground: Ground
    fits: Sequence[Fitted]
    report: Reporter

    def blended(self, card: ModelCard) -> ModelCard:
        """The card with blends fitted to the held-out cases."""
        corpus, names = self.ground.corpus, [organ.name for organ in card.organs]
        samples: list[Sample] = []
        for fit, number in self._held_out("Weighing the networks"):
            session, _ = self.open(corpus.cases[number], SiteModel(fit.decoder, card, fit.locator))
            learned = {names[organ] for organ in corpus.present(fit.fold.learn)}
            examples = [copies[0] for copies in corpus.of_cases([number])]
            found = blend_samples(session.scan, names, examples[::2], step_rng(number))
            samples += [sample for sample in found if sample.organ in learned]
        return replace(card, blends={n: fit_blend(n, samples, b) for n, b in card.blends.items()})

    def finished(self, model: SiteModel) -> tuple[SiteModel, list[CaseResult]]:
        """The model, calibrated on the held-out cases, and scored on test patients or on those."""
        assert model.card is not None
        card, tests, kinds = model.card, self.ground.tests, prompt_kinds(model.card)
        calibrating = [kind for kind in kinds if kind in _CALIBRATED]
        seen = []
        for fit, number in self._held_out("Calibrating"):
            own = replace(model, decoder=fit.decoder, locator=fit.locator, closeup=fit.closeup)
            case = self.ground.corpus.cases[number]
            seen.append(self._try(case, number, own, calibrating, scored=not tests))
        observed = {kind: [o for _, by_kind in seen for o in by_kind[kind]] for kind in calibrating}
        errors = {_CALIBRATED[kind]: fit_error_model(own) for kind, own in observed.items() if own}
        if tests:
            cases = enumerate(counted("Scoring test patients", tests, self.report))
            seen = [self._try(case, n, model, kinds[-1:], scored=True) for n, case in cases]
        judge = errors.get(_CALIBRATED[kinds[-1]])
        results = [replace(r, errors=predictions(by[kinds[-1]], judge)) for r, by in seen]
        patients = len({result.patient for result in results})
        role = "test" if tests else "cross-validated" if len(self.fits) > 1 else "validation"
        scores = {str(k): by_organ((r.patient, r.scores[k]) for r in results) for k in kinds}
        card = replace(
            card,
            errors=errors,
            scored_on=f"{patients} {role} patient{'s' * (patients > 1)}" if patients else "",
            scores=scores if patients else {},
        )
        return replace(model, card=card), results

    def open(self, case: Case, model: SiteModel) -> tuple[Session, Segmentation]:
        """A session on the case's canonical image, and its reference."""
        image, reference = canonical_case(case, self.ground.corpus.organs)
        return Session(image, model, self.ground.corpus.embedder), reference

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Each patient's pseudonym."""
        return pseudonyms(self.ground.data.folder, (c.patient for c in self.ground.data.cases))

    @cached_property
    def _stock(self) -> SiteModel:
        embedder = self.ground.corpus.embedder
        return SiteModel(Decoder(embedder.backbone.sam).to(embedder.device.torch_device))

    def _try(
        self,
        case: Case,
        number: int,
        model: SiteModel,
        observed: Sequence[PromptKind],
        scored: bool,
    ) -> _Seen:
        """Observe the errors under some kinds of prompt; and, if `scored`, score every kind."""
        session, reference = self.open(case, model)
        scores: dict[str, Scores] = {}
        stock: dict[str, Scores] = {}
        observations: dict[str, list[Observation]] = {}
        for kind in prompt_kinds(model.card) if scored else observed:
            found = segment_with(session, reference, kind, step_rng(number))
            if scored:
                scores[kind] = evaluate(found, reference)
            if kind in observed:
                observations[kind] = observe(session.scan, found, reference)
        glimpse = worst_glimpse(session.image, found, reference, scores[kind]) if scored else None
        plain = Session(session.image, self._stock, self.ground.corpus.embedder)
        for kind in prompt_kinds(None) if scored else ():
            stock[kind] = evaluate(
                segment_with(plain, reference, kind, step_rng(number)), reference
            )
        result = CaseResult(
            self.aliases[case.patient], scores, stock, glimpse, predictions((), None)
        )
        return result, observations

    def _held_out(self, stage: str) -> Iterator[tuple[Fitted, int]]:
        held = [(fit, n) for fit in self.fits if fit.fold.held_out for n in fit.fold.watch]
        return counted(stage, held, self.report)
