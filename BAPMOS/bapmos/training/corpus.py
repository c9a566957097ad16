"""All that training needs of a dataset, read one case at a time."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import PIL.Image
from torch import Tensor

from bapmos.datasets.dataset import Case
from bapmos.datasets.splits import FEWEST_PATIENTS
from bapmos.geometry.grid import Grid, Unit
from bapmos.geometry.image import Image, Segmentation, pixel_hash
from bapmos.geometry.orientation import canonical_image, canonical_segmentation
from bapmos.model.card import LocatorSpec
from bapmos.model.embedder import Embedder
from bapmos.model.frame import Frame, shrink
from bapmos.model.locator import depth_weights, layers_of
from bapmos.organs import Organ
from bapmos.progress import Reporter, counted
from bapmos.training.examples import Example, deformed, pack
from bapmos.training.locator_views import Thumbnail
from bapmos.training.settings import Settings

SLICE_LOCATOR = LocatorSpec(volumetric=False, side=112, widths=(24, 48, 80, 112))
VOLUME_LOCATOR = LocatorSpec(volumetric=True, side=64, widths=(16, 32, 48, 64))
# Neighbouring slices are nearly alike, and each one costs an embedding.
_SLICES_PER_VOLUME = 32
# Deformed copies are made while a dataset stays under this many embeddings.
_EMBEDDING_BUDGET = 700
# An organ whose last contour is smaller than this share of its largest has come to an end.
_TAPERED = 0.6


@dataclass(eq=False)
class Corpus:
    """Each slice is a tuple of examples: itself, then its deformed copies."""

    organs: tuple[Organ, ...]
    cases: Sequence[Case]
    embedder: Embedder
    grids: list[Grid] = field(default_factory=list)
    slices: list[tuple[Example, ...]] = field(default_factory=list)
    volumes: dict[int, Thumbnail] = field(default_factory=dict)

    @property
    def unit(self) -> Unit:
        """Millimetres only if every case has them."""
        return "mm" if all(grid.unit == "mm" for grid in self.grids) else "px"

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any pixel, contour, split or frozen weight, but not with the machine."""
        patients = sorted({case.patient for case in self.cases})
        groups = [(patients.index(case.patient), case.split) for case in self.cases]
        whole = groups, self.organs, self.embedder.backbone.identity, self.embedder.input_size
        digest = hashlib.sha256(repr(whole).encode())
        for volume in self.volumes.values():
            digest.update(pixel_hash(volume.planes).encode())
        for example, *_ in self.slices:
            masks = [(organ, pixel_hash(mask)) for organ, mask in example.packed.items()]
            pixels = pixel_hash(example.canvas)
            digest.update(repr((example.case, pixels, example.sampling, masks)).encode())
        return digest.hexdigest()

    def embed(self, examples: Sequence[Example]) -> Tensor:
        """The examples' embeddings [B, side, side, 256]."""
        return self.embedder.fetch([e.key for e in examples], lambda n: examples[n].canvas)

    def of_cases(self, cases: Sequence[int]) -> list[tuple[Example, ...]]:
        """The slices of the numbered cases."""
        wanted = set(cases)
        return [copies for copies in self.slices if copies[0].case in wanted]

    def present(self, cases: Sequence[int]) -> set[int]:
        """The organs that the numbered cases contour."""
        return {organ for copies in self.of_cases(cases) for organ in copies[0].packed}

    def has_few_patients(self, cases: Sequence[int]) -> bool:
        """Whether the numbered cases show too little variety to learn from as they are."""
        return len({self.cases[n].patient for n in cases}) < FEWEST_PATIENTS

    def locator_spec(self, groups: Sequence[Sequence[int]]) -> LocatorSpec:
        """The locator for these groups of cases: 3D if volumes hold most slices, in each one."""
        cases = sorted({case for group in groups for case in group})
        examples = [copies[0] for copies in self.of_cases(cases)]
        spec = SLICE_LOCATOR
        mostly = 2 * sum(example.case in self.volumes for example in examples) > len(examples)
        if mostly and all(self.volumes.keys() & group for group in groups):
            depths = [len(self.volumes[case].planes) for case in cases if case in self.volumes]
            spec = replace(VOLUME_LOCATOR, usual_depth=round(np.median(depths)))
        return replace(spec, mirror=_symmetric(examples))


def read_corpus(
    organs: tuple[Organ, ...], cases: Sequence[Case], embedder: Embedder, settings: Settings
) -> Corpus:
    """Read every case. Nothing is encoded yet."""
    corpus = Corpus(organs, cases, embedder)
    for number, case in enumerate(cases):
        image, reference = case.load()
        _add(corpus, number, canonical_image(image), canonical_segmentation(reference), settings)
    return corpus


def copy_count(slices: int, wanted: int) -> int:
    """How many deformed copies each of so many slices gets."""
    return max(0, min(wanted, _EMBEDDING_BUDGET // slices - 1))


def encode_corpus(corpus: Corpus, learners: Sequence[int], copies: int, report: Reporter) -> None:
    """Add deformed copies to the slices of the cases that are learned from, and encode all."""
    learned = set(learners)
    copies = copy_count(len(corpus.of_cases(learners)), copies)
    for n, (example,) in enumerate(corpus.slices):
        if example.case in learned:
            made = (_copy(example, copy, corpus.embedder) for copy in range(copies))
            corpus.slices[n] = (example, *(copy for copy in made if copy.packed))
    examples = [example for copies in corpus.slices for example in copies]
    size = corpus.embedder.batch_size
    for start in counted("Encoding slices", range(0, len(examples), size), report):
        corpus.embed(examples[start : start + size])


def slice_thumbnail(example: Example) -> Thumbnail:
    """An example as a 2D locator sees it."""
    masks = {organ: example.mask(organ) for organ in example.packed}
    planes = _planes(example.canvas, masks, len(example.labelled), example.frame, SLICE_LOCATOR)
    return Thumbnail(planes[None], np.array([example.labelled], np.float32), _share(example.frame))


def _add(
    corpus: Corpus, number: int, image: Image, reference: Segmentation, settings: Settings
) -> None:
    grid, organs = image.grid, corpus.organs
    frame = Frame.of(grid, corpus.embedder.input_size)
    masks = {n: reference.masks[o.name] for n, o in enumerate(organs) if o.name in reference.masks}
    labelled = np.stack([reference.labelled_slices(organ) for organ in organs], 1)
    canvases = [frame.canvas(pixels) for pixels in image.pixels]
    present = [np.count_nonzero(mask, axis=(1, 2)) for mask in masks.values()]
    corpus.grids.append(grid)
    for k in _chosen_slices(present, settings.thin_volumes):
        example = Example(
            number,
            k,
            frame,
            canvases[k],
            corpus.embedder.key(canvases[k]),
            pack({organ: mask[k] for organ, mask in masks.items()}),
            tuple(labelled[k].tolist()),
            grid.sampling_kji[1:],
        )
        corpus.slices.append((example,))
    if grid.is_volume and settings.locator_steps:
        planes = [
            _planes(canvas, {o: m[k] for o, m in masks.items()}, len(organs), frame, VOLUME_LOCATOR)
            for k, canvas in enumerate(canvases)
        ]
        depth = VOLUME_LOCATOR.depth(grid)
        known = np.stack([_known_slices(reference, organ) for organ in organs], 1)
        share = depth_weights(len(planes), depth) @ known.astype(np.float32)
        layers = layers_of(np.stack(planes), depth)
        # Only contoured slices have masks, so their average is over those slices alone.
        layers[:, 1:] /= np.maximum(share, 1e-6)[..., None, None]
        corpus.volumes[number] = Thumbnail(layers.round().astype(np.uint8), share, _share(frame))


def _chosen_slices(present: Sequence[np.ndarray], thin: bool) -> list[int]:
    """The contoured slices, evenly thinned, with no organ left out."""

    def spread(indices: np.ndarray, count: int) -> list[int]:
        picks = np.linspace(0, len(indices) - 1, min(count, len(indices))).round().astype(int)
        return indices[picks].tolist()

    contoured = np.flatnonzero(np.any(present, axis=0))
    chosen = set(spread(contoured, _SLICES_PER_VOLUME if thin else len(contoured)))
    for slices in map(np.flatnonzero, present):
        if len(chosen.intersection(slices.tolist())) < 4:
            chosen.update(spread(slices, 4))
    return sorted(chosen)


def _copy(example: Example, copy: int, embedder: Embedder) -> Example:
    masks = {organ: example.mask(organ) for organ in example.packed}
    canvas, masks = deformed(example.canvas, masks, copy)
    return replace(example, canvas=canvas, key=embedder.key(canvas), packed=pack(masks))


def _planes(
    canvas: np.ndarray, masks: dict[int, np.ndarray], count: int, frame: Frame, spec: LocatorSpec
) -> np.ndarray:
    planes = np.zeros((1 + count, spec.side, spec.side), np.uint8)
    planes[0] = shrink(canvas, frame.input_size, spec.side)
    for organ, mask in masks.items():
        if mask.any():
            planes[1 + organ] = frame.coverage(mask, spec.side)
    return planes


def _share(frame: Frame) -> tuple[float, float]:
    return frame.content[0] / frame.input_size, frame.content[1] / frame.input_size


def _symmetric(examples: Sequence[Example]) -> bool:
    """Whether the contours are as like their mirror image as one half of them is like the other."""

    def likeness(first: np.ndarray, second: np.ndarray) -> float:
        return np.minimum(first, second).sum() / max(np.maximum(first, second).sum(), 1e-9)

    for organ in range(len(examples[0].labelled)):
        masks = [e.mask(organ) for e in examples if organ in e.packed]
        maps = np.array([np.asarray(PIL.Image.fromarray(m).resize((48, 48))) for m in masks])
        if len(maps) > 1:
            first, second = (half.mean(0) for half in np.array_split(maps, 2))
            if likeness(first + second, (first + second)[:, ::-1]) < 0.8 * likeness(first, second):
                return False
    return True


def _known_slices(reference: Segmentation, organ: Organ) -> np.ndarray:
    """The labelled slices, and those past an end at which an open-ended organ visibly closes.

    Without these, nothing would show the locator where a bladder is not.
    """
    known = reference.labelled_slices(organ)
    areas = np.count_nonzero(reference.masks[organ.name], axis=(1, 2))
    if organ.open_ended and areas.any():
        closed = reference.labelled_slices(replace(organ, open_ended=False))
        first, last = np.flatnonzero(areas)[[0, -1]]
        for end, beyond in ((first, slice(first)), (last, slice(last + 1, None))):
            if areas[end] < _TAPERED * areas.max():
                known[beyond] = closed[beyond]
    return known
