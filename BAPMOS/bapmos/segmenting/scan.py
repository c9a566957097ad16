"""One canonical image, and all that the networks have to say about it."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from bapmos.geometry.field import Field, Rect, Window, centres
from bapmos.geometry.image import Image
from bapmos.model.card import Blend
from bapmos.model.closeup import cut_embedding, cut_out
from bapmos.model.decoder import Query
from bapmos.model.embedder import Embedder
from bapmos.model.frame import Frame, shrink
from bapmos.model.locator import Located, layers_of
from bapmos.model.site_model import SiteModel
from bapmos.progress import Pause, carry_on
from bapmos.prompts.geometry import SlicePrompt, make_prompt
from bapmos.segmenting.evidence import STOCK_BLEND, Request, blended, bounded, view_around
from bapmos.segmenting.rough import Rough, on_slices, rough_slices

# Where the slices' spacing is unknown, a volume is taken to be this deep, for its width.
_USUAL_DEPTH = 0.7
# The close-up locator's say on a volume's slices. It is not fitted, since a site with volumes
# seldom has the patients for that.
_CLOSEUP_SHARE = 0.35


class Scan:
    """Computes each slice's canvas, embedding and rough masks once, when first asked."""

    def __init__(self, image: Image, model: SiteModel, embedder: Embedder) -> None:
        self.image, self.grid, self.model = image, image.grid, model
        self.frame = Frame.of(image.grid, embedder.input_size)
        self.count = image.grid.shape[0]
        self.encoded: set[int] = set()
        self.outlooks: dict[tuple[str, int], tuple[Rect | None, Field]] = {}
        self._embedder = embedder
        self._numbers = {o.name: n for n, o in enumerate(model.card.organs if model.card else ())}
        self._canvases: dict[int, tuple[np.ndarray, str]] = {}
        self._located: dict[int | None, Located] = {}
        self._roughs: dict[tuple[str, int | None], dict[int, Rough]] = {}

    @property
    def steps(self) -> tuple[float, float, float]:
        """The step along each array axis, in proportion, with a guess for an unknown one."""
        row, column = (np.divide(self.frame.content, self.frame.shape)).tolist()
        if self.grid.is_volume and self.grid.unit == "mm":
            return self.grid.sampling_kji
        return _USUAL_DEPTH * self.frame.input_size / self.count, row, column

    def canvas(self, index: int) -> np.ndarray:
        """A slice as SAM sees it."""
        if index not in self._canvases:
            canvas = self.frame.canvas(self.image.pixels[index])
            self._canvases[index] = canvas, self._embedder.key(canvas)
        return self._canvases[index][0]

    def embed(self, indices: Sequence[int], pause: Pause = carry_on) -> Tensor:
        """The slices' embeddings."""
        canvases = [self.canvas(index) for index in indices]
        keys = [self._canvases[index][1] for index in indices]
        embeddings = self._embedder.fetch(keys, canvases.__getitem__, pause)
        self.encoded.update(indices)
        return embeddings

    def decode(
        self,
        asked: Sequence[tuple[str, int, SlicePrompt, Rect | None]],
        pause: Pause = carry_on,
    ) -> list[Field]:
        """The decoder's logits for each organ, slice, prompt and region of interest."""
        indices = sorted({index for _, index, _, _ in asked})
        embeddings = dict(zip(indices, self.embed(indices, pause), strict=True)) if asked else {}
        queries = [
            Query(prompt, self._numbers.get(organ), self.frame.square, region)
            for organ, _, prompt, region in asked
        ]
        return self.model.decoder.predict([embeddings[index] for _, index, _, _ in asked], queries)

    def logits(
        self, requests: Sequence[Request], pause: Pause = carry_on
    ) -> list[tuple[Window, np.ndarray]]:
        """Each request's blended logits, and the window that they cover."""
        fields = self.decode([(r.organ, r.index, r.prompt, r.region) for r in requests], pause)
        found = []
        for request, field in zip(requests, fields, strict=True):
            window = request.region.window(self.frame.shape)
            logits = blended(request, field, window, self.blend(request.organ))
            if self.grid.is_volume and self.model.closeup is not None:
                pause()
                view = view_around(request, window, logits)
                if close := self.closeup(request.organ, request.index, view):
                    logits += _CLOSEUP_SHARE * (bounded(close.at(*centres(window))) - logits)
            found.append((window, logits))
        return found

    def blend(self, organ: str) -> Blend:
        """How the organ's evidence is weighed."""
        return self.model.card.blends.get(organ, STOCK_BLEND) if self.model.card else STOCK_BLEND

    @property
    def automatic_clicks(self) -> bool:
        """Whether the agent clicks on every new contour, unasked."""
        card = self.model.card
        return bool(card and card.agent and card.agent.automatic)

    def number(self, organ: str) -> int | None:
        """The organ's place among the model's, if the model knows it."""
        return self._numbers.get(organ)

    def locates(self, organ: str) -> bool:
        """Whether the organ can be found without a prompt."""
        return self.model.locator is not None and organ in self._numbers

    def drawn(self, organ: str, index: int, box: Rect) -> Request:
        """The request for a box that the user drew."""
        return Request(organ, index, SlicePrompt(box), box, self.rough(organ, index))

    def suggested(self, organ: str, index: int, shape: Rough, guided: float = 0.0) -> Request:
        """The request whose prompt is the policy's preferred one, made from the mask `shape`."""
        assert self.model.card is not None
        arm = self.model.card.preferences[organ].arm
        rng = np.random.default_rng([self._numbers[organ], index])
        prompt = make_prompt(shape.mask, arm, self.model.card.ring, rng)
        return Request(organ, index, prompt, shape.box, self.rough(organ, index), guided)

    def rough(self, organ: str, index: int, pause: Pause = carry_on) -> Rough | None:
        """The locator's answer on a slice, or None where it does not find the organ."""
        if not self.locates(organ):
            return None
        part, parts = self._part(index), self.blend(organ).parts
        if (organ, part) not in self._roughs:
            layers = self._locate(part, pause).logits[self._numbers[organ]]
            found = rough_slices(layers, self.count if part is None else 1, self.frame, parts)
            self._roughs[organ, part] = {k + (part or 0): rough for k, rough in found.items()}
        return self._roughs[organ, part].get(index)

    def opinion(self, organ: str, index: int) -> list[Field]:
        """The locator's logits on a slice, their spread, and its doubt in the surroundings."""
        part = self._part(index)
        located, count = self._locate(part, carry_on), self.count if part is None else 1
        place, number = np.array([index - (part or 0)]), self._numbers[organ]
        return [
            Field(on_slices(layers[number], place, count)[0], self.frame.square)
            for layers in (located.logits, located.spread, located.doubt)
        ]

    def closeup(self, organ: str, index: int, view: Rect) -> Field | None:
        """The close-up locator's logits over `view`, if the model has one that knows the organ."""
        closeup, number = self.model.closeup, self.number(organ)
        if closeup is None or number is None or not closeup.knows(number):
            return None
        pixels = cut_out(self.canvas(index), self.frame, view)
        embedding = cut_embedding(self.embed([index])[0], self.frame, view)
        return Field(closeup.locate(pixels[None], embedding).logits[number, 0], view)

    def _part(self, index: int) -> int | None:
        """What the locator looks at in one go: the whole volume (None), or one slice."""
        assert self.model.locator is not None
        return None if self.model.locator.spec.volumetric and self.grid.is_volume else index

    def _locate(self, part: int | None, pause: Pause) -> Located:
        locator = self.model.locator
        assert locator is not None
        if part not in self._located:
            spec, slices = locator.spec, []
            for index in range(self.count) if part is None else [part]:
                pause()
                slices.append(shrink(self.canvas(index), self.frame.input_size, spec.side))
            if spec.volumetric:
                located = locator.locate(layers_of(np.stack(slices), spec.depth(self.grid)))
            else:
                located = locator.locate(np.stack(slices), self.embed([part or 0], pause)[0])
            self._located[part] = located
        return self._located[part]
