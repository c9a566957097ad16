"""Segmenting one image. Prompts and answers are in voxel indices of the image as it is stored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from bapmos.errors import BapmosError
from bapmos.geometry.image import Image, Segmentation
from bapmos.geometry.orientation import Orientation, canonical_image
from bapmos.metrics.boundary_error import outline_points, rank_places
from bapmos.metrics.error_map import ErrorMap
from bapmos.model.appearance import unfamiliar
from bapmos.model.embedder import Embedder
from bapmos.model.site_model import SiteModel
from bapmos.organs import Organ, find, nested, roster
from bapmos.progress import Progress, Reporter, Stopwatch, ignore
from bapmos.prompts.drawn import NO_AGENT, NO_LOCATOR, Contour, Point, Prompt, check_prompts
from bapmos.prompts.geometry import Click, SlicePrompt
from bapmos.segmenting.advice import advise
from bapmos.segmenting.corrections import honours
from bapmos.segmenting.doubt import expected_errors, signs_of_error
from bapmos.segmenting.guidance import Guidance, stored_contour, stored_prompts
from bapmos.segmenting.refining import refined
from bapmos.segmenting.results import NextClick, Refinement, Suggestion
from bapmos.segmenting.scan import Scan
from bapmos.segmenting.slices import contour_slices, draw, separate
from bapmos.segmenting.standing import Standing, standing
from bapmos.segmenting.volume import contour_frames, contour_volume

Planes = dict[int, dict[str, np.ndarray]]
"""Masks by canonical slice, then by organ."""


class Session:
    """Each answer depends on the image, the model and the prompts given, and on nothing earlier.

    Reporters may call back into the session, so urgent work need not wait for a long job.
    """

    def __init__(
        self, image: Image, model: SiteModel, embedder: Embedder, extra_organs: bool = False
    ) -> None:
        self.image = image
        self.orientation = Orientation.of(image.grid)
        self.scan = Scan(canonical_image(image), model, embedder)
        self._card = model.card
        self._known = model.card.organs if model.card else ()
        self._extra_organs = extra_organs or model.card is None
        self._batch_size = embedder.batch_size

    @property
    def axial_axis_ijk(self) -> int:
        """The stored axis along which the axial slices are counted."""
        return self.orientation.axes_ijk[2]

    @property
    def encoded(self) -> tuple[int, int]:
        """How many slices are ready for prompts, and how many there are."""
        return len(self.scan.encoded), self.scan.count

    @property
    def unfamiliar(self) -> str | None:
        """Why the model may not suit this image, if anything stands out."""
        if self._card is None:
            return None
        middle = self.scan.canvas(self.scan.count // 2)
        return unfamiliar(self._card.appearance, self.scan.grid, middle)

    def encode_next(self, near_index: int, progress: Reporter = ignore) -> bool:
        """Encode what is nearest to an axial slice. False if nothing was left to encode."""
        near = self._canonical_slice(min(max(near_index, 0), self.scan.count - 1))
        left = sorted(set(range(self.scan.count)) - self.scan.encoded, key=lambda k: abs(k - near))

        def pause() -> None:
            progress(Progress("Encoding slices", *self.encoded))

        if left:
            self.scan.embed(left[: self._batch_size], pause)
            for organ in self._known:
                self.scan.rough(organ.name, left[0], pause)
        return bool(left)

    def segment_slices(self, prompts: Iterable[Prompt]) -> list[Contour]:
        """The contour on each axial slice that has a prompt, or that a prompt crosses."""
        guidance = self._guidance(prompts)
        steps = {
            (organ.name, k): listed
            for organ, given in guidance.items()
            for k, listed in given.slices.items()
            if not given.spans
        }
        planes: Planes = {}
        for (name, k), mask in contour_slices(self.scan, steps).items():
            planes.setdefault(k, {})[name] = mask
        for organ, given in guidance.items():
            if given.spans:
                masks = self._contour(organ, given, Stopwatch("", 1, ignore), 0, None)
                crossed = (k for span in given.spans for k in range(span.first, span.last + 1))
                for k in {*given.slices, *crossed}:
                    planes.setdefault(k, {})[organ.name] = masks[k]
        self._separate(planes, guidance)
        return [
            stored_contour(name, k, mask, self.orientation)
            for k in sorted(planes)
            for name, mask in planes[k].items()
        ]

    def suggest(self, index: int, organs: Sequence[str] | None = None) -> list[Suggestion]:
        """Each organ found on an axial slice, with its preferred prompt and its contour."""
        k, scan = self._canonical_slice(index), self.scan
        if self._card is None or not self._card.has_locator:
            raise BapmosError(NO_LOCATOR)
        chosen = self._guidance((), [o.name for o in self._known] if organs is None else organs)
        roughs = {organ.name: scan.rough(organ.name, k) for organ in chosen}
        requests = {name: scan.suggested(name, k, r) for name, r in roughs.items() if r}
        masks = dict(zip(requests, draw(scan, list(requests.values())), strict=True))
        self._separate({k: masks}, chosen)
        suggestions = []
        for name, mask in masks.items():
            if mask.any():
                prompt = _honoured(requests[name].prompt, mask)
                suggestions.append(
                    Suggestion(
                        self._card.preferences[name],
                        stored_prompts(name, k, prompt, self.orientation),
                        stored_contour(name, k, mask, self.orientation),
                    )
                )
        return suggestions

    def next_click(
        self, organ: str, index: int, prompts: Iterable[Prompt] = (), skipped: Iterable[Point] = ()
    ) -> NextClick | None:
        """Where a click would help most, on the contour that `prompts` give an axial slice.

        With no prompt there, it is the suggested contour. None if there is no contour, or no
        place is left beside the earlier clicks and the `skipped` proposals.
        """
        if (now := self._standing(organ, index, prompts)) is None:
            return None
        passed = [self.orientation.index_to_canonical(point.ijk) for point in skipped]
        earlier = [*now.clicks, *(Click(j, i) for i, j, k in passed if k == now.index)]
        advice = advise(self.scan.model, now.belief, now.mask, earlier, self.scan.steps[1:], True)
        return advice and NextClick(self._point(now, advice[0]), advice[1])

    def refine(self, organ: str, index: int, prompts: Iterable[Prompt] = ()) -> Refinement | None:
        """Let the agent click on that contour until it sees no more to gain. None if there is none.

        The user's own clicks stay honoured.
        """
        if self._card is None or self._card.agent is None:
            raise BapmosError(NO_AGENT)
        if (now := self._standing(organ, index, prompts)) is None:
            return None
        mask, clicks = now.mask, list[Click]()
        if self.scan.number(now.organ) is not None:
            mask, clicks = refined(self.scan, now.belief, now.mask, now.clicks)
        points = tuple(self._point(now, click) for click in clicks if honours(mask, click))
        return Refinement(points, stored_contour(now.organ, now.index, mask, self.orientation))

    def segment_volume(
        self,
        prompts: Iterable[Prompt] = (),
        organs: Sequence[str] | None = None,
        progress: Reporter = ignore,
        on_contour: Callable[[Contour], None] | None = None,
    ) -> Segmentation:
        """Every slice of `organs`: by default, those prompted and all that the model locates.

        `on_contour` is given provisional slices as they come.
        """
        located = [organ.name for organ in self._known if self.scan.locates(organ.name)]
        guidance = self._guidance(prompts, located if organs is None else organs)
        if organs is not None:
            wanted = {name.casefold() for name in organs}
            guidance = {o: given for o, given in guidance.items() if o.name.casefold() in wanted}
        if not any(g.slices or g.spans or o.name in located for o, g in guidance.items()):
            names = " or ".join(organ.name for organ in guidance)
            raise BapmosError(
                f"There is no prompt for {names}. {NO_LOCATOR}" if names else NO_LOCATOR
            )
        stopwatch = Stopwatch("Segmenting", 100 * len(guidance), progress)
        masks = {
            organ.name: self._contour(organ, given, stopwatch, 100 * n, on_contour)
            for n, (organ, given) in enumerate(guidance.items())
        }
        for k in range(self.scan.count):
            self._separate({k: {name: mask[k] for name, mask in masks.items()}}, guidance)
        stopwatch(100 * len(guidance))
        stored = {name: self.orientation.to_stored(mask) for name, mask in masks.items()}
        return Segmentation(tuple(guidance), stored, self.image.grid)

    def gather(self, contours: Sequence[Contour]) -> Segmentation:
        """Contours of single slices as one segmentation, empty everywhere else."""
        organs = roster(self._known, [contour.organ for contour in contours], True)
        masks = {organ.name: np.zeros(self.image.grid.shape, bool) for organ in organs}
        for contour in contours:
            mask = masks[find(organs, contour.organ).name]
            np.moveaxis(mask, 2 - contour.axis_ijk, 0)[contour.index] = contour.mask
        return Segmentation(organs, masks, self.image.grid)

    def predict_error(
        self,
        organ: str,
        mask: np.ndarray,
        prompts: Iterable[Prompt] = (),
        progress: Reporter = ignore,
    ) -> ErrorMap:
        """The expected error along any `mask` [K, J, I], given the prompts that it came from.

        Slices that the user gave exactly are left out of the doubtful places.
        """
        if mask.shape != self.image.grid.shape:
            raise BapmosError(f"The mask of {organ} is not the image's size. Give one that is.")
        found, given = self._guidance_of(organ, prompts)
        grid, models = self.scan.grid, self._card.errors if self._card else {}
        models = {kind: m for kind, m in models.items() if found.name in m.organ_offsets}
        points = outline_points(mask, self.image.grid)
        expected = bounds = ranked = np.zeros(0)
        if len(points):
            masks = self.orientation.to_canonical(np.asarray(mask, bool))
            signs = signs_of_error(
                self.scan, found.name, masks, lambda: progress(Progress("Predicting error", 0, 1))
            )
            width = grid.width if models else 1
            expected, bounds = width * np.array(
                expected_errors(signs, found.name, models, given.slices)
            )
            kept = [k for k, steps in given.slices.items() if isinstance(steps[-1], np.ndarray)]
            ranked = np.where(np.isin(signs["slice"], kept), 0, expected)
        places = rank_places(found.name, points, ranked, self.image.grid)
        unit = grid.unit if models else "rank"
        bounds_or_none = bounds if models else None
        return ErrorMap(found.name, "predicted", unit, points, expected, places, bounds_or_none)

    def _guidance(
        self, prompts: Iterable[Prompt], names: Sequence[str] = ()
    ) -> dict[Organ, Guidance]:
        prompts = list(prompts)
        check_prompts(prompts, self.image.grid.size_ijk)
        organs = roster(self._known, [*names, *(p.organ for p in prompts)], self._extra_organs)
        guidance = {organ.name.casefold(): Guidance() for organ in organs}
        for prompt in prompts:
            guidance[prompt.organ.casefold()].add(prompt, self.orientation)
        return dict(zip(organs, guidance.values(), strict=True))

    def _guidance_of(self, organ: str, prompts: Iterable[Prompt]) -> tuple[Organ, Guidance]:
        own = [prompt for prompt in prompts if prompt.organ.casefold() == organ.casefold()]
        (only,) = self._guidance(own, [organ]).items()
        return only

    def _contour(
        self,
        organ: Organ,
        guidance: Guidance,
        stopwatch: Stopwatch,
        start: int,
        on_contour: Callable[[Contour], None] | None,
    ) -> np.ndarray:
        done = start

        def on_slice(index: int, mask: np.ndarray, share: float) -> None:
            nonlocal done
            done = max(done, start + int(99 * share))
            stopwatch(done)
            if on_contour is not None:
                on_contour(stored_contour(organ.name, index, mask, self.orientation))

        contour = contour_volume if self.scan.grid.is_volume else contour_frames
        return contour(self.scan, organ, guidance, lambda: stopwatch(done), on_slice)

    def _separate(self, planes: Planes, guidance: Mapping[Organ, Guidance]) -> None:
        rivals = [(a.name, b.name) for a, b in combinations(guidance, 2) if not nested(a, b)]
        for k, masks in planes.items():
            steps = {organ.name: given.slices.get(k, ()) for organ, given in guidance.items()}
            separate(masks, rivals, steps, self.scan.steps[1:])

    def _standing(self, organ: str, index: int, prompts: Iterable[Prompt]) -> Standing | None:
        k = self._canonical_slice(index)
        found, given = self._guidance_of(organ, prompts)
        return standing(self.scan, found.name, k, given.slices.get(k, ()))

    def _point(self, now: Standing, click: Click) -> Point:
        ijk = self.orientation.index_to_stored((click.column, click.row, now.index))
        return Point(now.organ, ijk, click.positive)

    def _canonical_slice(self, index: int) -> int:
        if not 0 <= index < self.scan.count:
            raise BapmosError(f"There is no slice {index}. Use 0 to {self.scan.count - 1}.")
        return self.scan.count - 1 - index if self.orientation.flips_ijk[2] else index


def _honoured(prompt: SlicePrompt, mask: np.ndarray) -> SlicePrompt:
    """Without the clicks that the contour overruled, which would dent it at the next edit."""
    return SlicePrompt(prompt.box, tuple(c for c in prompt.clicks if honours(mask, c)))
