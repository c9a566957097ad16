"""Learns how to weigh the decoder, the locator and the box, on held-out patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bapmos.geometry.field import Rect
from bapmos.geometry.masks import pieces
from bapmos.model.card import Blend, Weights
from bapmos.prompts.simulated import IMPRECISION, imprecise
from bapmos.segmenting.evidence import Request, features
from bapmos.segmenting.scan import Scan
from bapmos.training.examples import Example
from bapmos.training.regression import fit

# Each fit is drawn towards these, which is also what a model with no held-out patient uses.
PRIOR = Blend(
    suggested={"decoder": 0.3, "locator": 0.7, "bias": 0.0},
    drawn={"decoder": 0.5, "locator": 0.3, "shape": 0.2, "ellipse": 0.0, "box": 0.0, "bias": 0.0},
    alone={"decoder": 1.0, "ellipse": 0.0, "box": 0.0, "bias": 0.0},
)
_LATTICE = 28
_PULL = 2e-3


@dataclass(frozen=True, eq=False)
class Sample:
    """One request's evidence [pixels, features] and the truth there."""

    organ: str
    kind: str
    evidence: np.ndarray
    truth: np.ndarray


def blend_samples(
    scan: Scan, names: Sequence[str], examples: Sequence[Example], rng: np.random.Generator
) -> list[Sample]:
    """Suggested, exact and imprecise prompts on a held-out case's slices."""
    samples = []
    for example in examples:
        asked: list[tuple[Request, np.ndarray]] = []
        for number in example.packed:
            name, truth = names[number], example.mask(number)
            for share in (0, IMPRECISION):
                box = imprecise(Rect.around(truth), rng, share)
                asked.append((scan.drawn(name, example.index, box), truth))
            if rough := scan.rough(name, example.index):
                asked.append((scan.suggested(name, example.index, rough), truth))
        fields = scan.decode([(r.organ, r.index, r.prompt, r.region) for r, _ in asked])
        for (request, truth), field in zip(asked, fields, strict=True):
            rows, columns = (
                slice(s.start, s.stop, max(1, (s.stop - s.start) // _LATTICE))
                for s in request.region.window(truth.shape)
            )
            kinds = ["alone", "drawn"][: 1 + (request.agreement > 0.5)]
            # Where the locator found something else altogether, there is no boundary to place.
            hit = request.box.overlap(Rect.around(truth)) > 0.3
            for kind in kinds if request.guided else ["suggested"] * hit:
                found = features(request, field, (rows, columns), getattr(PRIOR, kind))
                evidence = np.stack([values.ravel() for values in found.values()], 1)
                samples.append(Sample(request.organ, kind, evidence, truth[rows, columns].ravel()))
    return samples


def fit_blend(organ: str, samples: Sequence[Sample], start: Blend) -> Blend:
    """The organ's blend: a logistic regression for each kind of request that has samples."""

    def fitted(kind: str) -> Weights:
        own = [sample for sample in samples if (sample.organ, sample.kind) == (organ, kind)]
        return fit_weights(own, getattr(PRIOR, kind)) if own else getattr(start, kind)

    return Blend(fitted("suggested"), fitted("drawn"), fitted("alone"), start.parts)


def usual_parts(organ: int, examples: Sequence[Example]) -> int:
    """How many pieces the organ has on a slice, going by all but the rarest fifth."""
    counts = [len(pieces(e.mask(organ))[1]) for e in examples if organ in e.packed]
    return int(np.percentile(counts, 80, method="lower"))


def fit_weights(samples: Sequence[Sample], prior: Weights) -> dict[str, float]:
    """A logistic regression of the samples' truth on their evidence, drawn towards `prior`."""
    evidence = np.concatenate([sample.evidence for sample in samples])
    truth = np.concatenate([sample.truth for sample in samples])

    def logistic(total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probability = special.expit(total)
        return probability - truth, probability * (1 - probability)

    weights = fit(evidence, logistic, np.array(list(prior.values())), _PULL)
    return dict(zip(prior, weights.round(4).tolist(), strict=True))
