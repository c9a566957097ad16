"""What the close-up locator learns from: each organ of each slice, cut out around its box."""

from collections.abc import Sequence

import numpy as np
import torch

from bapmos.geometry.field import Rect
from bapmos.model.card import LocatorSpec
from bapmos.model.closeup import CELLS, CLOSEUP, cut_embedding, cut_out, surroundings
from bapmos.training.corpus import Corpus
from bapmos.training.locator import LocatorTrainer
from bapmos.training.locator_views import Thumbnail
from bapmos.training.loop import at_most

_MOST_VIEWS = 2000


def closeup_trainer(
    corpus: Corpus, spec: LocatorSpec, cases: Sequence[int], steps: int, seed: int
) -> LocatorTrainer:
    """The trainer of a close-up locator on the numbered `cases`."""
    pairs = [(e, organ) for copies in corpus.of_cases(cases) for e in copies for organ in e.packed]
    chosen = at_most(pairs, _MOST_VIEWS, seed)
    # One block each: small arrays that outlive the large ones between them fragment the heap.
    shape = len(chosen), 1, 1 + len(corpus.organs), CLOSEUP.side, CLOSEUP.side
    stacks, thumbnails = np.zeros(shape, np.uint8), []
    target = corpus.embedder.device.torch_device
    embeddings = torch.empty(len(chosen), 256, CELLS, CELLS, dtype=torch.half, device=target)
    for (example, organ), planes, cells in zip(chosen, stacks, embeddings, strict=True):
        mask, frame = example.mask(organ), example.frame
        view = surroundings(Rect.around(mask))
        planes[0, 0] = cut_out(example.canvas, frame, view)
        planes[0, 1 + organ] = cut_out(mask * np.uint8(255), frame, view)
        labelled = np.eye(len(corpus.organs), dtype=np.float32)[[organ]]
        thumbnails.append(Thumbnail(planes, labelled, (1.0, 1.0)))
        cells.copy_(cut_embedding(corpus.embed([example])[0], frame, view).permute(2, 0, 1))

    def embed(numbers: Sequence[int]) -> torch.Tensor:
        return embeddings[list(numbers)].float()

    device, few = corpus.embedder.device, corpus.has_few_patients(cases)
    return LocatorTrainer(spec, corpus.organs, thumbnails, embed, steps, seed, device, few)
