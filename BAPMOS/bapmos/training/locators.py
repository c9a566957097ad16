"""A corpus's locators: trained once, joined, and asked about its slices."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from bapmos import __version__
from bapmos.model.cache import EmbeddingCache
from bapmos.model.card import LocatorSpec
from bapmos.model.locator import Locator, embedding_cells
from bapmos.segmenting.rough import Rough, on_slices
from bapmos.training.corpus import Corpus, slice_thumbnail
from bapmos.training.examples import Example
from bapmos.training.locator import LocatorTrainer
from bapmos.training.validation import Roughs

# Raise this whenever the locator's training changes, so that cached ones are not reused.
_RECIPE = 1
# A step on two volumes costs about as much as this many steps on slices.
_VOLUME_STEP = 1.5


def locator_trainer(
    corpus: Corpus, spec: LocatorSpec, cases: Sequence[int], steps: int, seed: int
) -> LocatorTrainer:
    """The trainer of a locator on the numbered `cases`, before its first step."""
    examples = [example for copies in corpus.of_cases(cases) for example in copies]
    if spec.volumetric:
        thumbnails = [corpus.volumes[n] for n in cases if n in corpus.volumes]
        steps = math.ceil(steps / _VOLUME_STEP)
    else:
        thumbnails = [slice_thumbnail(example) for example in examples]

    def embed(numbers: Sequence[int]) -> Tensor:
        embeddings = corpus.embed([examples[n] for n in numbers])
        return torch.stack([embedding_cells(embedding, spec) for embedding in embeddings])

    device, few = corpus.embedder.device, corpus.has_few_patients(cases)
    return LocatorTrainer(spec, corpus.organs, thumbnails, embed, steps, seed, device, few)


def trained_locator(
    corpus: Corpus, cases: Sequence[int], trainer: LocatorTrainer, run: Callable[[], None]
) -> Locator:
    """The network of a `trainer` on the numbered `cases`: the cache's, or as `run` leaves it."""
    spec, seed, device = trainer.spec, trainer.seed, corpus.embedder.device
    examples = [example for copies in corpus.of_cases(cases) for example in copies]
    inputs = corpus.fingerprint, [example.key for example in examples], device.bf16
    recipe = _RECIPE, __version__, spec, list(cases), trainer.steps, seed
    key, cache = hashlib.sha256(repr((inputs, recipe)).encode()).hexdigest()[:40], EmbeddingCache()
    if (stored := cache.get(key)) is not None:
        trainer.network.load_state_dict(safetensors.torch.load(stored.tobytes()))
    else:
        run()
        tensors = {name: t.cpu().contiguous() for name, t in trainer.network.state_dict().items()}
        cache.put(key, np.frombuffer(safetensors.torch.save(tensors), np.uint8))
    unseen = sorted(set(range(len(corpus.organs))) - corpus.present(cases))
    return Locator(replace(spec, unlearned=tuple((0, o) for o in unseen)), [trainer.network])


def joined_locator(locators: Sequence[Locator]) -> Locator:
    """Locators start apart, so they vote where decoders would be averaged."""
    unlearned = tuple((n, o) for n, each in enumerate(locators) for _, o in each.spec.unlearned)
    spec = replace(locators[0].spec, networks=len(locators), unlearned=unlearned)
    return Locator(spec, [locator.members[0] for locator in locators])


def roughs_on(corpus: Corpus, locator: Locator, examples: Sequence[Example]) -> Roughs:
    """The locator's answer for each organ that is on each of the `examples`."""
    roughs = {}
    volumes: dict[int, np.ndarray] = {}
    for n, example in enumerate(examples):
        case = example.case
        if not locator.spec.volumetric:
            slices = slice_thumbnail(example).planes[:, 0]
            logits = locator.locate(slices, corpus.embed([example])[0]).logits
        elif case in corpus.volumes:
            if case not in volumes:
                volumes = {case: locator.locate(corpus.volumes[case].planes[:, 0]).logits}
            logits = volumes[case]
        else:
            continue
        for organ in example.packed:
            index, count = np.array([example.index]), corpus.grids[case].shape[0]
            if rough := Rough.of(on_slices(logits[organ], index, count)[0], example.frame, 1):
                roughs[n, organ] = rough
    return roughs
