"""The requests that need the model."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bapmos.errors import BapmosError, explain
from bapmos.metrics.alignment import mask_named
from bapmos.model.card import ModelCard, read_card
from bapmos.progress import Progress
from bapmos.prompts.drawn import Contour
from bapmos.worker.lane import Notify
from bapmos.worker.messages import (
    Close,
    Encode,
    Encoded,
    Follow,
    Guide,
    ImageRequest,
    Inspection,
    Open,
    Opened,
    PredictError,
    ProposeClick,
    Provisional,
    Refine,
    SegmentSlices,
    SegmentVolume,
    Suggest,
)
from bapmos.worker.sparse import Patch, SparseMask

if TYPE_CHECKING:
    from bapmos.segmenting.segmenter import Segmenter
    from bapmos.segmenting.session import Session


class Engine:
    """One model, and one image's session with it."""

    def __init__(self) -> None:
        self.visible_index = 0
        self._segmenter: Segmenter | None = None
        self._loaded: tuple[Path | None, ModelCard | None] | None = None
        self._session: Session | None = None
        self._problem = ""
        self._encoded: Encoded | None = None

    def handle(self, request: ImageRequest, notify: Notify) -> Any:
        """What `request` asks for."""
        if isinstance(request, Open | Close):
            self._session, self._problem, self._encoded = None, "", None
            return self._open(request) if isinstance(request, Open) else None
        if not (session := self._session):
            raise BapmosError(self._problem or "No image is open. Choose the volume again.")

        def pause(_update: Any = None) -> None:
            if self._encoded != (count := Encoded(*session.encoded)):
                self._encoded = count
                notify(count)
            notify(None)

        def report(update: Progress | Provisional) -> None:
            notify(update)
            pause()

        match request:
            case Encode():
                while session.encode_next(self.visible_index, pause):
                    pause()
                return None
            case SegmentSlices(prompts):
                return session.segment_slices(prompts)
            case Suggest(index, organs):
                return session.suggest(index, organs)
            case ProposeClick(organ, index, prompts, skipped):
                return session.next_click(organ, index, prompts, skipped)
            case Refine(organ, index, prompts):
                return session.refine(organ, index, prompts)
            case Follow((guide,), rivals):
                (mask,) = _segment_volume(session, request, pause)
                return [_without_rivals(mask, guide, rivals)]
            case SegmentVolume():
                return _segment_volume(session, request, report)
            case PredictError(guide):
                dense = guide.mask.dense()
                return Inspection(session.predict_error(guide.organ, dense, guide.prompts(), pause))
        raise TypeError(request)

    def _open(self, request: Open) -> Opened:
        from bapmos.segmenting.segmenter import Segmenter

        try:
            # A model that is trained again keeps its folder's name, but not its card.
            wanted = request.model, read_card(request.model) if request.model else None
            if not self._segmenter or wanted != self._loaded:
                self._segmenter = None  # Two models may not fit in memory.
                self._segmenter, self._loaded = Segmenter(request.model, download=False), wanted
            self._session = self._segmenter.open(request.image, extra_organs=True)
        except Exception as error:
            self._problem = explain(error) or ""
            raise
        return Opened(self._segmenter.device.description, self._session.unfamiliar)


def _segment_volume(
    session: "Session", request: SegmentVolume, notify: Callable[[Any], None]
) -> list[SparseMask]:
    names = [guide.organ for guide in request.guides]

    def show(contour: Contour) -> None:
        guide = [name.casefold() for name in names].index(contour.organ.casefold())
        notify(Provisional(guide, contour.index, Patch.of(contour.mask)))

    prompts = [prompt for guide in request.guides for prompt in guide.prompts()]
    segmentation = session.segment_volume(prompts, names, notify, show)
    return [SparseMask.of(mask_named(segmentation, name), session.axial_axis_ijk) for name in names]


def _without_rivals(mask: SparseMask, guide: Guide, rivals: Sequence[SparseMask]) -> SparseMask:
    axis = mask.axis_ijk
    nothing = np.zeros_like(mask.plane(axis, 0))

    def claimed(index: int) -> np.ndarray:
        return np.any([nothing, *(rival.plane(axis, index) for rival in rivals)], axis=0)

    overlaps = (guide.mask.plane(axis, key) & claimed(key) for key in guide.keys)
    allowed = np.any([nothing, *overlaps], axis=0)
    return mask.with_patches(
        {
            n: Patch.of(mask.plane(axis, n) & (allowed | guide.mask.plane(axis, n) | ~claimed(n)))
            for n in mask.differences(guide.mask)
        }
    )
