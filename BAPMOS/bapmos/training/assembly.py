"""Turns trained folds into a site model: blends, predicted error and scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bapmos.datasets.dataset import Case
from bapmos.geometry.image import Segmentation
from bapmos.geometry.orientation import canonical_image, canonical_segmentation
from bapmos.metrics.evaluation import evaluate
from bapmos.model.card import ModelCard
from bapmos.model.decoder import Decoder
from bapmos.model.locator import Locator
from bapmos.model.site_model import SiteModel
from bapmos.progress import Reporter, counted
from bapmos.segmenting.session import Session
from bapmos.training.blending import Sample, blend_samples, fit_blend
from bapmos.training.calibration import Observation, fit_error_model, observe
from bapmos.training.corpus import Corpus
from bapmos.training.fitting import Fitted
from bapmos.training.loop import step_rng
from bapmos.training.scoring import PROMPT_KINDS, PromptKind, Scores, by_organ, segment_with

Scored = dict[PromptKind, list[tuple[str, Scores]]]


@dataclass(frozen=True, eq=False)
class Assembler:
    """Each held-out case is seen through the networks of the fold that did not learn from it."""

    corpus: Corpus
    fits: Sequence[Fitted]
    report: Reporter

    def blended(self, card: ModelCard) -> ModelCard:
        """The card with blends fitted to the held-out cases."""
        names = [organ.name for organ in card.organs]
        samples: list[Sample] = []
        for fit, number, session, _ in self._held_out("Weighing the networks", card):
            learned = {names[organ] for organ in self.corpus.present(fit.fold.learn)}
            examples = [copies[0] for copies in self.corpus.of_cases([number])]
            found = blend_samples(session.scan, names, examples[::2], step_rng(number))
            samples += [sample for sample in found if sample.organ in learned]
        return replace(card, blends={n: fit_blend(n, samples, b) for n, b in card.blends.items()})

    def finished(
        self, card: ModelCard, decoder: Decoder, locator: Locator | None, tests: Sequence[Case]
    ) -> SiteModel:
        """The model, calibrated on the held-out cases, and scored on `tests` if there are any."""
        kinds = [kind for kind in PROMPT_KINDS if kind != "none" or card.has_locator]
        calibrated = {"none": "suggested", "imprecise": "drawn"}
        observations: dict[str, list[Observation]] = {}
        scored: Scored = {}
        for _, number, session, reference in self._held_out("Calibrating", card):
            for kind in [kind for kind in kinds if kind in calibrated or not tests]:
                found = segment_with(session, reference, kind, step_rng(number))
                patient = self.corpus.cases[number].patient
                scored.setdefault(kind, []).append((patient, evaluate(found, reference)))
                if kind in calibrated and (seen := observe(session.scan, found, reference)):
                    observations.setdefault(calibrated[kind], []).extend(seen)
        card = replace(card, errors={k: fit_error_model(seen) for k, seen in observations.items()})
        model = SiteModel(
            decoder, replace(card, locator=locator.spec if locator else None), locator
        )
        if tests:
            scored = self._test(model, tests, kinds)
        patients = len({patient for cases in scored.values() for patient, _ in cases})
        role = "test" if tests else "cross-validated" if len(self.fits) > 1 else "validation"
        assert model.card is not None
        card = replace(
            model.card,
            scored_on=f"{patients} {role} patient{'s' * (patients > 1)}" if patients else "",
            scores={kind: by_organ(cases) for kind, cases in scored.items()},
        )
        return replace(model, card=card)

    def _test(self, model: SiteModel, tests: Sequence[Case], kinds: Sequence[PromptKind]) -> Scored:
        scored: Scored = {kind: [] for kind in kinds}
        for number, case in enumerate(counted("Scoring test patients", tests, self.report)):
            session, reference = self._open(case, model)
            for kind in kinds:
                found = segment_with(session, reference, kind, step_rng(number))
                scored[kind].append((case.patient, evaluate(found, reference)))
        return scored

    def _held_out(
        self, stage: str, card: ModelCard
    ) -> Iterator[tuple[Fitted, int, Session, Segmentation]]:
        held = [(fit, n) for fit in self.fits if fit.fold.held_out for n in fit.fold.watch]
        for fit, number in counted(stage, held, self.report):
            model = SiteModel(fit.decoder, card, fit.locator)
            yield fit, number, *self._open(self.corpus.cases[number], model)

    def _open(self, case: Case, model: SiteModel) -> tuple[Session, Segmentation]:
        image, reference = case.load()
        session = Session(canonical_image(image), model, self.corpus.embedder)
        masks = {organ.name: reference.masks[organ.name] for organ in self.corpus.organs}
        known = Segmentation(self.corpus.organs, masks, reference.grid)
        return session, canonical_segmentation(known)
