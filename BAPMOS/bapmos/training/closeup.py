"""What the close-up locator learns from: each organ of each slice, cut out around its box."""

from collections.abc import Sequence

import numpy as np
import torch

from bapmos.geometry.field import Rect
from bapmos.model.card import LocatorSpec
from bapmos.model.closeup import CLOSEUP, cut_embedding, cut_out, surroundings
from bapmos.training.corpus import Corpus
from bapmos.training.locator import LocatorTrainer
from bapmos.training.locator_views import Thumbnail
from bapmos.training.loop import step_rng

_MOST_VIEWS = 2000


def closeup_trainer(
    corpus: Corpus, spec: LocatorSpec, cases: Sequence[int], steps: int, seed: int
) -> LocatorTrainer:
    """The trainer of a close-up locator on the numbered `cases`."""
    pairs = [(e, organ) for copies in corpus.of_cases(cases) for e in copies for organ in e.packed]
    thumbnails, embeddings = [], []
    for n in sorted(step_rng(seed).permutation(len(pairs))[:_MOST_VIEWS]):
        example, organ = pairs[n]
        mask, frame = example.mask(organ), example.frame
        view = surroundings(Rect.around(mask))
        planes = np.zeros((1, 1 + len(corpus.organs), CLOSEUP.side, CLOSEUP.side), np.uint8)
        planes[0, 0] = cut_out(example.canvas, frame, view)
        planes[0, 1 + organ] = cut_out(mask * np.uint8(255), frame, view)
        labelled = np.eye(len(corpus.organs), dtype=np.float32)[[organ]]
        thumbnails.append(Thumbnail(planes, labelled, (1.0, 1.0)))
        cells = cut_embedding(corpus.embed([example])[0], frame, view)
        embeddings.append(cells.permute(2, 0, 1).half())

    def embed(numbers: Sequence[int]) -> torch.Tensor:
        return torch.stack([embeddings[n] for n in numbers]).float()

    device, few = corpus.embedder.device, corpus.has_few_patients(cases)
    return LocatorTrainer(spec, corpus.organs, thumbnails, embed, steps, seed, device, few)
