"""Scores a model the way it is used, with prompts simulated from the reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal

import numpy as np

from bapmos.geometry.field import Rect
from bapmos.geometry.image import Segmentation
from bapmos.metrics.evaluation import OrganScore, average
from bapmos.prompts.drawn import Box
from bapmos.prompts.simulated import IMPRECISION, imprecise
from bapmos.segmenting.session import Session

PromptKind = Literal["exact", "imprecise", "none"]
PROMPT_KINDS: tuple[PromptKind, ...] = ("exact", "imprecise", "none")
Scores = Mapping[str, OrganScore]


def segment_with(
    session: Session, reference: Segmentation, kind: PromptKind, rng: np.random.Generator
) -> Segmentation:
    """A canonical image's contours from no prompt, or from a box on every contoured slice."""
    if kind == "none":
        return session.segment_volume()
    share = IMPRECISION if kind == "imprecise" else 0
    boxes = [
        slice_box(name, k, masks[k], share, rng)
        for name, masks in reference.masks.items()
        for k in np.flatnonzero(masks.any(axis=(1, 2))).tolist()
    ]
    return session.gather(session.segment_slices(boxes))


def slice_box(
    organ: str, index: int, mask: np.ndarray, share: float, rng: np.random.Generator
) -> Box:
    """The box around a slice's mask, each side off by up to `share` of its extent."""
    edges = imprecise(Rect.around(mask), rng, share).edges.round()
    rows, columns = Rect(*edges).window(mask.shape)
    return Box(organ, (columns.start, rows.start, index), (columns.stop - 1, rows.stop - 1, index))


def by_organ(scored: Iterable[tuple[str, Scores]]) -> dict[str, dict[str, Any]]:
    """Each organ's mean over patients, from each case's patient and scores.

    Where only some cases have a known spacing, the distances are those of these cases alone.
    """
    found: dict[str, dict[str, list[OrganScore]]] = {}
    for patient, scores in scored:
        for organ, score in scores.items():
            found.setdefault(organ, {}).setdefault(patient, []).append(score)
    return {organ: asdict(_mean(list(patients.values()))) for organ, patients in found.items()}


def _mean(patients: Sequence[Sequence[OrganScore]]) -> OrganScore:
    known = any(score.unit == "mm" for scores in patients for score in scores)

    def comparable(score: OrganScore) -> OrganScore:
        if known and score.unit != "mm":
            return OrganScore(score.dice, None, None, "mm", score.misses, score.count)
        return score

    return average([average([comparable(score) for score in scores]) for scores in patients])
