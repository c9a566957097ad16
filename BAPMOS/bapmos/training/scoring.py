"""Scores a model the way it is used, with prompts simulated from the reference."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, Literal

import numpy as np

from bapmos.datasets.dataset import Case
from bapmos.geometry.field import Rect
from bapmos.geometry.image import Image, Segmentation
from bapmos.geometry.orientation import canonical_image, canonical_segmentation
from bapmos.metrics.evaluation import Scores, average, by_patient
from bapmos.model.card import ModelCard
from bapmos.organs import Organ
from bapmos.prompts.drawn import Box
from bapmos.prompts.simulated import IMPRECISION, imprecise
from bapmos.segmenting.session import Session

PromptKind = Literal["exact", "imprecise", "none"]
PROMPT_KINDS: tuple[PromptKind, ...] = ("exact", "imprecise", "none")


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
    """Each organ's mean over patients as JSON values, from each case's patient and scores."""
    return {o: asdict(average(list(ps.values()))) for o, ps in by_patient(scored).items()}


def prompt_kinds(card: ModelCard | None) -> list[PromptKind]:
    """The kinds of prompt that a model can be scored with, the hardest last."""
    return [kind for kind in PROMPT_KINDS if kind != "none" or (card and card.has_locator)]


def canonical_case(case: Case, organs: Sequence[Organ]) -> tuple[Image, Segmentation]:
    """A case's canonical image, and its contours under the names of those `organs` that it has."""
    image, reference = case.load()
    drawn = {name.casefold(): mask for name, mask in reference.masks.items()}
    shared = tuple(organ for organ in organs if organ.name.casefold() in drawn)
    masks = {organ.name: drawn[organ.name.casefold()] for organ in shared}
    known = Segmentation(shared, masks, reference.grid)
    return canonical_image(image), canonical_segmentation(known)
