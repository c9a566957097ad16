"""What the worker is asked and what it answers. Needs only numpy."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image, Segmentation
from bapmos.geometry.margins import Margin
from bapmos.geometry.orientation import Orientation
from bapmos.metrics.error_map import ErrorMap, Place
from bapmos.organs import Organ
from bapmos.progress import Progress
from bapmos.prompts.arms import Arm, Preference
from bapmos.prompts.drawn import Box, Contour, Point, Prompt
from bapmos.segmenting.results import NextClick, Refinement, Suggestion
from bapmos.worker.sparse import Patch, SparseMask
from bapmos.worker.wire import Codec


class Priority(IntEnum):
    """Lower goes first."""

    OPEN = 0
    PROMPT = 1
    ASKED = 2
    BACKGROUND = 3
    IDLE = 4


class Request:
    """Something that ends in `Done` or `Failed`. Each kind says what `Done` holds."""

    priority: ClassVar[Priority] = Priority.ASKED


class ImageRequest(Request):
    """A request to the model, about the image of the last `Open`."""


@dataclass(frozen=True)
class Open(ImageRequest):
    """Load `model` (None for stock SAM) and turn to `image`: `Opened`.

    For as long as the image is open, its updates are `Encoded`.
    """

    priority = Priority.OPEN
    model: Path | None
    image: Image


@dataclass(frozen=True)
class Opened:
    device: str
    unfamiliar: str | None


@dataclass(frozen=True)
class Encoded:
    """How many slices are ready for prompts, whichever request made them so."""

    done: int
    total: int


@dataclass(frozen=True)
class Close(ImageRequest):
    """Forget the image, and keep the model: None."""

    priority = Priority.OPEN


@dataclass(frozen=True)
class Encode(ImageRequest):
    """Encode every slice, nearest the last `Look` first: None."""

    priority = Priority.IDLE


@dataclass(frozen=True)
class SegmentSlices(ImageRequest):
    """A `Contour` for each prompted slice."""

    priority = Priority.PROMPT
    prompts: tuple[Prompt, ...]


@dataclass(frozen=True)
class Suggest(ImageRequest):
    """A `Suggestion` for each of `organs` that is on the slice."""

    priority = Priority.PROMPT
    index: int
    organs: tuple[str, ...]


@dataclass(frozen=True)
class ProposeClick(ImageRequest):
    """The `NextClick` on the contour that `prompts` give a slice, or None."""

    priority = Priority.PROMPT
    organ: str
    index: int
    prompts: tuple[Prompt, ...]
    skipped: tuple[Point, ...]


@dataclass(frozen=True)
class Refine(ImageRequest):
    """The `Refinement` of the contour that `prompts` give a slice, or None."""

    priority = Priority.PROMPT
    organ: str
    index: int
    prompts: tuple[Prompt, ...]


@dataclass(frozen=True)
class Guide:
    """An organ as it stands: its mask, the slices of it that are `keys`, and boxes across them."""

    organ: str
    mask: SparseMask
    keys: tuple[int, ...]
    boxes: tuple[Box, ...]

    def prompts(self) -> list[Prompt]:
        axis = self.mask.axis_ijk
        keys = (Contour(self.organ, axis, key, self.mask.plane(axis, key)) for key in self.keys)
        return [*self.boxes, *keys]


@dataclass(frozen=True)
class SegmentVolume(ImageRequest):
    """A `SparseMask` for each guide. Updates are `Progress` and `Provisional`."""

    guides: tuple[Guide, ...]


@dataclass(frozen=True)
class Provisional:
    """One slice of the organ of `guides[guide]`, before the volume is whole."""

    guide: int
    index: int
    patch: Patch | None


@dataclass(frozen=True)
class Follow(SegmentVolume):
    """The same for one organ, in the background and without updates.

    It takes no new voxels from its `rivals`, except where its key slices do.
    """

    priority = Priority.BACKGROUND
    rivals: tuple[SparseMask, ...]


@dataclass(frozen=True)
class PredictError(ImageRequest):
    """An `Inspection` with the predicted error."""

    priority = Priority.BACKGROUND
    guide: Guide


@dataclass(frozen=True)
class Contours:
    """A `Segmentation` in transit."""

    organs: tuple[Organ, ...]
    masks: Mapping[str, SparseMask]
    grid: Grid

    @classmethod
    def of(cls, segmentation: Segmentation) -> "Contours":
        axis = Orientation.of(segmentation.grid).axes_ijk[2]
        masks = {name: SparseMask.of(mask, axis) for name, mask in segmentation.masks.items()}
        return cls(segmentation.organs, masks, segmentation.grid)

    def dense(self) -> Segmentation:
        masks = {name: mask.dense() for name, mask in self.masks.items()}
        return Segmentation(self.organs, masks, self.grid)


@dataclass(frozen=True)
class MeasureError(Request):
    """An `Inspection` against `reference`."""

    priority = Priority.BACKGROUND
    organ: str
    mask: SparseMask
    reference: Contours


@dataclass(frozen=True)
class Measurement:
    dice: float
    msd: float | None
    hd95: float | None
    missed: SparseMask
    added: SparseMask


@dataclass(frozen=True)
class Inspection:
    errors: ErrorMap
    measurement: Measurement | None = None


@dataclass(frozen=True)
class MakeSurface(Request):
    """A mask's `Surface`, with the nearest of `errors` at each vertex."""

    priority = Priority.BACKGROUND
    mask: SparseMask
    grid: Grid
    errors: ErrorMap | None


@dataclass(frozen=True, eq=False)
class Surface:
    """[N, 3] vertices, [M, 3] triangles and [N] values."""

    vertices_ijk: np.ndarray
    triangles: np.ndarray
    values: np.ndarray | None


@dataclass(frozen=True)
class Expand(Request):
    """`mask` with a margin that stays out of `avoid`: a `SparseMask`."""

    mask: SparseMask
    grid: Grid
    margin: Margin
    avoid: SparseMask | None


@dataclass(frozen=True)
class ReadCase(Request):
    """A file's or a DICOM folder's `LoadedCase`."""

    path: Path


@dataclass(frozen=True)
class LoadedCase:
    """`problem` says why contours that lie with the image could not be read."""

    image: Image
    reference: Contours | None
    problem: str | None = None


@dataclass(frozen=True)
class Export(Request):
    """Write `contours`: None. `originals` holds the DICOM files, if `image` has no source."""

    path: Path
    image: Image
    contours: Contours
    overwrite: bool
    originals: Path | None = None


@dataclass(frozen=True)
class AddCase(Request):
    """Add a case to the training set in `folder`: the name that it gets."""

    folder: Path
    image: Image
    contours: Contours
    overwrite: bool = False


@dataclass(frozen=True)
class Call:
    number: int
    request: Request


@dataclass(frozen=True)
class Cancel:
    number: int


@dataclass(frozen=True)
class Look:
    """The user is on axial slice `index`."""

    index: int


@dataclass(frozen=True)
class Hold:
    """The user is prompting: leave the processor free for `seconds`."""

    seconds: float


@dataclass(frozen=True)
class Update:
    number: int
    value: Any


@dataclass(frozen=True)
class Done:
    number: int
    value: Any


@dataclass(frozen=True)
class Failed:
    """`message` is one line for the user."""

    number: int
    message: str


CODEC = Codec(
    [
        *(Arm, Box, Contour, ErrorMap, Grid, Image, Organ, Patch, Place, Point, Preference),
        *(Margin, NextClick, Progress, Refinement, SparseMask, Suggestion),
        *(Open, Close, Encode, SegmentSlices, Suggest, SegmentVolume, Follow, PredictError),
        *(ProposeClick, Refine, MeasureError, MakeSurface, Expand, ReadCase, Export, AddCase),
        *(
            Guide,
            Provisional,
            Opened,
            Encoded,
            Contours,
            Measurement,
            Inspection,
            Surface,
            LoadedCase,
        ),
        *(Call, Cancel, Look, Hold, Update, Done, Failed),
    ]
)
