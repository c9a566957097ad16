"""The work on one image: its state, its history, and the segmentation node that shows it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import slicer

from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image
from bapmos.geometry.orientation import Orientation
from bapmos.organs import Organ
from bapmos.worker.sparse import SparseMask
from BAPMOSLib import Organs
from BAPMOSLib.CaseState import CaseState, History, OrganState
from BAPMOSLib.Record import readRecord, writeRecord
from BAPMOSLib.Segments import Segment, Segments, addSegmentation
from BAPMOSLib.Volumes import Node, gridOf, ijkToRas, ijkToWorld

_DIGEST = "BAPMOS.Image"
_VOLUME = "BAPMOS.Volume"
_REFERENCE = "BAPMOS.Reference"


def findCaseNode(volume: Node, digest: str) -> Node:
    """The segmentation that belongs to this volume with these pixels, or None."""
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if node.GetNodeReference(_VOLUME) == volume and node.GetAttribute(_DIGEST) == digest:
            return node
    return None


@dataclass(frozen=True)
class _Placement:
    """`transforms` are the IDs of the volume's and the segmentation's."""

    grid: Grid
    ijk_to_ras: tuple[float, ...]
    transforms: tuple[str | None, str | None]

    def sharesLayers(self, other: "_Placement") -> bool:
        return (self.ijk_to_ras, self.transforms) == (other.ijk_to_ras, other.transforms)


class Case:
    """Every change goes through `change`. Edits made in any other module are taken in first."""

    def __init__(self, volume: Node, image: Image, known: Sequence[Organ]) -> None:
        self.volume, self.image, self.known = volume, image, known
        self.digest = image.digest
        self.model: Path | None = None
        """The site model that it was last worked on with."""
        self.bundled: tuple[CaseState, Image] | None = None
        """What was last saved in a scene bundle."""
        self.onChanged: Callable[[], None] = lambda: None
        self.changedAt = time.monotonic()
        self._referenceReader: tuple[tuple, Segments] | None = None
        self.node = findCaseNode(volume, self.digest) or self._addNode()
        self._start()
        self.history = History(self._recorded())
        if self.node.GetTransformNodeID() != volume.GetTransformNodeID():
            self.segments.forget()  # They were read by position, and are written back by voxel.
        self._followVolume()

    @property
    def state(self) -> CaseState:
        return self.history.state

    @property
    def grid(self) -> Grid:
        return self.image.grid

    @property
    def geometry(self) -> tuple:
        """What the model's answers depend on, besides the pixels. Moving the volume keeps it."""
        orientation = Orientation.of(self.grid)
        return self.grid.spacing_mm, self.grid.stack, orientation.axes_ijk, orientation.flips_ijk

    @property
    def inScene(self) -> bool:
        return all(slicer.mrmlScene.IsNodePresent(node) for node in (self.volume, self.node))

    @property
    def saved(self) -> bool:
        """Whether Slicer has the case on disk as it stands."""
        unchanged = not any(node.GetModifiedSinceRead() for node in (self.volume, self.node))
        return unchanged or self.bundled == (self.state, self.image)

    @property
    def reference(self) -> Node:
        """The segmentation to measure against, or None."""
        return self.node.GetNodeReference(_REFERENCE)

    @reference.setter
    def reference(self, node: Node) -> None:
        self.node.SetNodeReferenceID(_REFERENCE, node.GetID() if node else None)

    def referenceSegments(self) -> tuple[Segment, ...]:
        """The reference's contours on this case's voxels. Takes no time if none has changed."""
        if not (node := self.reference):
            self._referenceReader = None
            return ()
        transform = node.GetParentTransformNode()
        placed = node, self.grid, transform.GetTransformToWorldMTime() if transform else 0
        if not self._referenceReader or self._referenceReader[0] != placed:
            reader = Segments(node, self.volume, self.grid.shape, self.empty.axis_ijk)
            self._referenceReader = placed, reader
        return tuple(segment for segment in self._referenceReader[1].read() if segment.mask.count)

    def isVisible(self, organ: OrganState) -> bool:
        display = self.node.GetDisplayNode()
        return bool(
            display and display.GetVisibility() and display.GetSegmentVisibility(organ.segmentId)
        )

    def setVisible(self, organ: OrganState, visible: bool) -> None:
        self.node.CreateDefaultDisplayNodes()
        self.showAlone()
        self.node.GetDisplayNode().SetSegmentVisibility(organ.segmentId, visible)

    def showAlone(self) -> None:
        """Hide every other case, so that one scan's contours are not seen over another."""
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if node.GetAttribute(_DIGEST) and node.GetDisplayNode():
                node.GetDisplayNode().SetVisibility(node == self.node)

    def volume_cc(self, organ: OrganState) -> float | None:
        """None where the spacing is unknown or the slices make no volume."""
        if not self.grid.is_volume or self.grid.unit != "mm":
            return None
        k, j, i = self.grid.sampling_kji
        return organ.mask.count * k * j * i / 1000

    def change(self, transition: Callable[[CaseState], CaseState], amend: bool = False) -> None:
        """Make one step of the history, or with `amend` complete the last."""
        if not self.inScene:
            return
        self.takeEdits()
        state = transition(self.state)
        if state != self.state:
            (self.history.amend if amend else self.history.push)(state)
            self._show()

    def step(self, by: int) -> None:
        """Undo (-1) or redo (1)."""
        self.takeEdits()
        self.history.step(by)
        self._show()

    def takeEdits(self) -> None:
        """Make a step of whatever was done to the segments elsewhere, and follow the volume."""
        before, now = self._placement, self._place()
        movedFrom = None if before.sharesLayers(now) else np.reshape(before.ijk_to_ras, (4, 4))
        segments = self.segments.read(movedFrom)
        state = self._merged(self.state, segments, lambda old, mask: mask.differences(old.mask))
        if edited := state != self.state:
            self.history.push(state)
        if movedFrom is not None:
            self.segments.forget()
        if now != before:
            self._followVolume()
        elif edited:
            self._show()

    def _followVolume(self) -> None:
        """Keep the contours on their voxels when the volume is moved, scaled or hardened."""
        self.node.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())
        self.node.SetReferenceImageGeometryParameterFromVolumeNode(self.volume)
        self._placement = self._place()
        self.ijkToWorld = ijkToWorld(self.volume)
        self.image = Image(self.image.pixels, self._placement.grid)
        if Orientation.of(self.grid).axes_ijk[2] != self.empty.axis_ijk:
            self._start()
            self.history = History(CaseState(tuple(map(self._resliced, self.state.organs))))
        self._show()

    def _place(self) -> _Placement:
        return _Placement(
            gridOf(self.volume, ijkToWorld(self.volume), self.grid.size_ijk),
            tuple(ijkToRas(self.volume).ravel().tolist()),
            (self.volume.GetTransformNodeID(), self.node.GetTransformNodeID()),
        )

    def _start(self) -> None:
        axis = Orientation.of(self.grid).axes_ijk[2]
        self.empty = SparseMask.empty(self.grid.shape, axis)
        self.segments = Segments(self.node, self.volume, self.grid.shape, axis)

    def _addNode(self) -> Node:
        node = addSegmentation(self.volume, f"{self.volume.GetName()} contours")
        node.SetAttribute(_DIGEST, self.digest)
        node.SetNodeReferenceID(_VOLUME, self.volume.GetID())
        display = node.GetDisplayNode()
        display.SetOpacity2DFill(0.12)  # The edge is judged by the speckle under it.
        display.SetSliceIntersectionThickness(2)
        return node

    def _recorded(self) -> CaseState:
        record = readRecord(self.node)
        ids = (organ.segmentId for organ in record.state.organs)
        checksums = dict(zip(ids, record.checksums, strict=True))
        organs = (o for o in record.state.organs if o.mask.axis_ijk == self.empty.axis_ijk)

        def edited(old: OrganState, mask: SparseMask) -> list[int]:
            pairs = zip(checksums[old.segmentId], mask.checksums, strict=True)
            return [index for index, (then, now) in enumerate(pairs) if then != now]

        return self._merged(CaseState(tuple(organs)), self.segments.read(), edited)

    def _merged(
        self,
        state: CaseState,
        segments: list[Segment],
        edited: Callable[[OrganState, SparseMask], list[int]],
    ) -> CaseState:
        """`state` with the node's segments as they are."""
        organs = []
        for segment in segments:
            if old := state.get(segment.segmentId):
                slices = edited(old, segment.mask)
            else:
                new = Organs.newOrgan(state, segment.name, self.empty, self.known)
                old, slices = replace(new, segmentId=segment.segmentId), segment.mask.slices
            if old.name != segment.name:
                old = Organs.renamed(state, old, segment.name, self.known)
            organs.append(replace(old.withEdits(segment.mask, slices), color=segment.color))
            state = CaseState((*Organs.without(state, old.segmentId).organs, organs[-1]))
        return CaseState(tuple(organs))

    def _resliced(self, organ: OrganState) -> OrganState:
        """For when a rotation has made another axis axial: prompts go, and contours stay."""
        mask = SparseMask.of(organ.mask.dense(), self.empty.axis_ijk)
        bare = replace(organ.cleared(), mask=self.empty)
        return replace(bare.withEdits(mask, mask.slices), accepted=organ.accepted)

    def _show(self) -> None:
        organs = self.state.organs
        # Or else the views would be rendered after each segment, and without their overlay.
        application = slicer.modules.segmentations.logic().GetMRMLApplicationLogic()
        application.PauseRender()
        try:
            self.segments.write([Segment(o.segmentId, o.name, o.color, o.mask) for o in organs])
            writeRecord(self.node, self.state)
            self.changedAt = time.monotonic()
            self.onChanged()
        finally:
            application.ResumeRender()
