"""A segmentation node's segments as sparse masks on a volume's voxels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from bapmos.geometry.grid import Index
from bapmos.organs import Color
from bapmos.worker.sparse import Patch, SparseMask
from BAPMOSLib.Volumes import Node, ijkToRas

_LABELMAP = "Binary labelmap"
_SURFACE = "Closed surface"
_ROOM = 32
"""Pixels around a mask in its layer, so that most corrections fit without a new one."""


@dataclass(frozen=True)
class Segment:
    segmentId: str
    name: str
    color: Color
    mask: SparseMask


def addSegmentation(volume: Node, name: str) -> Node:
    node = slicer.mrmlScene.AddNewNodeByClass(
        "vtkMRMLSegmentationNode", slicer.mrmlScene.GenerateUniqueName(name)
    )
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    return node


class Segments:
    """Reads and writes only what has changed.

    Slicer's own ways to change a slice take tenths of a second, so slices are written in place,
    into a layer that the segment has to itself. Other modules crop and merge layers, so a layer
    is used only while it is as it was left.
    """

    def __init__(self, node: Node, volume: Node, shape: Index, axis_ijk: int) -> None:
        self._node, self._volume = node, volume
        self._empty = SparseMask.empty(shape, axis_ijk)
        self._known: dict[str, tuple[Any, SparseMask]] = {}
        self._written: dict[str, Any] = {}
        self._surfaceWanted = False

    def read(self, movedFrom: np.ndarray | None = None) -> list[Segment]:
        """The segments as they are now. Takes no time if none has changed.

        If the volume has just moved, `movedFrom` is its former IJK to RAS. Layers that are still
        there may have been edited; any other has only been moved as well.
        """
        segmentation = self._node.GetSegmentation()
        if segmentation.GetNumberOfSegments():
            segmentation.CreateRepresentation(_LABELMAP)
        known, self._known = self._known, {}
        segments = []
        for segmentId in segmentation.GetSegmentIDs():
            segment = segmentation.GetSegment(segmentId)
            stamp, mask = known.get(segmentId, (None, self._empty))
            if stamp != _stamp(segment):
                fresh = self._readMask(segment, movedFrom) or mask
                mask = mask.with_patches({n: fresh.patches[n] for n in fresh.differences(mask)})
            self._known[segmentId] = _stamp(segment), mask
            segments.append(Segment(segmentId, segment.GetName(), segment.GetColor(), mask))
        return segments

    def write(self, segments: Sequence[Segment]) -> None:
        """Make the node hold exactly `segments`."""
        segmentation = self._node.GetSegmentation()
        self._surfaceWanted |= segmentation.ContainsRepresentation(_SURFACE)
        ids = [each.segmentId for each in segments]
        for segmentId in set(segmentation.GetSegmentIDs()) - set(ids):
            segmentation.RemoveSegment(segmentId)
        outdated = [
            each
            for each in segments
            if each.segmentId not in self._known or self._known[each.segmentId][1] != each.mask
        ]
        if outdated:
            segmentation.SetSourceRepresentationName(_LABELMAP)
        # A segment that left a shared layer would leave its voxels behind, so all of them leave.
        shared = {self._layer(each.segmentId) for each in outdated} - {None}
        for each in segments:
            if each in outdated or self._layer(each.segmentId) in shared:
                self._writeMask(each)
            segment = segmentation.GetSegment(each.segmentId)
            segment.SetName(each.name)
            segment.SetColor(each.color)
        if list(segmentation.GetSegmentIDs()) != ids:
            segmentation.ReorderSegments(ids)
        self._known = {
            each.segmentId: (_stamp(segmentation.GetSegment(each.segmentId)), each.mask)
            for each in segments
        }

    def forget(self) -> None:
        """Make the next `read` or `write` start afresh, as it must once the volume has moved."""
        self._known.clear()
        self._written.clear()

    def restoreSurface(self) -> None:
        """Writing discards the surface that Show 3D made. Making it again is slow."""
        if self._surfaceWanted:
            self._surfaceWanted = False
            self._node.CreateClosedSurfaceRepresentation()

    def _layer(self, segmentId: str) -> Any:
        segment = self._node.GetSegmentation().GetSegment(segmentId)
        return segment.GetRepresentation(_LABELMAP) if segment else None

    def _voxels(self, ijk_to_ras: np.ndarray | None = None) -> Any:
        """An image without data, on the volume's voxels."""
        image = slicer.vtkOrientedImageData()
        matrix = ijkToRas(self._volume) if ijk_to_ras is None else ijk_to_ras
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(matrix))
        image.SetExtent([end for size in self._empty.shape[::-1] for end in (0, size - 1)])
        return image

    def _readMask(self, segment: Any, movedFrom: np.ndarray | None) -> SparseMask | None:
        layer = segment.GetRepresentation(_LABELMAP)
        if not layer or layer.IsEmpty() or not layer.GetPointData().GetScalars():
            return self._empty
        resample, voxels = slicer.vtkOrientedImageDataResample, self._voxels(movedFrom)
        own, wanted = self._node.GetParentTransformNode(), self._volume.GetParentTransformNode()
        aligned = resample.DoGeometriesMatch(layer, voxels)
        if movedFrom is not None and not aligned:
            return None
        if movedFrom is None and (own != wanted or not aligned):
            between, source = vtk.vtkGeneralTransform(), layer
            slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(own, wanted, between)
            layer = slicer.vtkOrientedImageData()
            resample.ResampleOrientedImageToReferenceOrientedImage(
                source, voxels, layer, False, False, between
            )
            if layer.IsEmpty() or not layer.GetPointData().GetScalars():
                return self._empty
        planes, start = self._planes(layer)
        size = self._axialFirst(self._empty.shape)
        inside = tuple(slice(max(0, -s), max(0, n - s)) for s, n in zip(start, size, strict=True))
        first, row, column = (max(0, s) for s in start)
        label = segment.GetLabelValue()
        return self._empty.with_patches(
            {
                index: Patch.of(plane == label, (row, column))
                for index, plane in enumerate(planes[inside], first)
            }
        )

    def _writeMask(self, wanted: Segment) -> None:
        segmentation, mask = self._node.GetSegmentation(), wanted.mask
        segment = segmentation.GetSegment(wanted.segmentId) or slicer.vtkSegment()
        layer = segment.GetRepresentation(_LABELMAP)
        untouched = self._written.get(wanted.segmentId) == _stamp(segment)
        if untouched and wanted.segmentId in self._known and self._fits(layer, mask):
            self._paint(layer, mask, mask.differences(self._known[wanted.segmentId][1]))
        else:
            layer = self._newLayer(mask)
            segment.SetLabelValue(1)
            segment.AddRepresentation(_LABELMAP, layer)
        if not segmentation.GetSegment(wanted.segmentId):
            segment.SetName(wanted.name)
            segment.SetColor(wanted.color)
            segmentation.AddSegment(segment, wanted.segmentId)
        layer.Modified()
        self._node.InvokeEvent(slicer.vtkSegmentation.RepresentationModified)
        self._written[wanted.segmentId] = _stamp(segment)

    def _newLayer(self, mask: SparseMask) -> Any:
        layer = self._voxels()
        if not mask.count:
            layer.SetExtent(0, -1, 0, -1, 0, -1)
            layer.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
            return layer
        low, high = _bounds(mask)
        size = self._axialFirst(mask.shape)
        ends = [(max(0, low[n] - _ROOM), min(size[n + 1], high[n] + _ROOM) - 1) for n in (0, 1)]
        ends.insert(2 - mask.axis_ijk, (0, size[0] - 1))
        layer.SetExtent([end for pair in reversed(ends) for end in pair])
        layer.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        self._paint(layer, mask, range(size[0]))
        return layer

    def _fits(self, layer: Any, mask: SparseMask) -> bool:
        if layer.IsEmpty() or not mask.count:
            return False
        planes, start = self._planes(layer)
        low, high = _bounds(mask)
        return bool((low >= start[1:]).all() and (high - start[1:] <= planes.shape[1:]).all())

    def _paint(self, layer: Any, mask: SparseMask, slices: Sequence[int]) -> None:
        planes, (_first, top, left) = self._planes(layer)
        for index in slices:
            planes[index] = 0
            if patch := mask.patches[index]:
                (row, column), (height, width) = patch.corner, patch.shape
                planes[index, row - top :, column - left :][:height, :width] = patch.pixels
        layer.GetPointData().GetScalars().Modified()

    def _planes(self, layer: Any) -> tuple[np.ndarray, list[int]]:
        """A view of `layer` by axial slice, and the indices of its first voxel in that order."""
        voxels = vtk_to_numpy(layer.GetPointData().GetScalars())
        voxels = voxels.reshape(layer.GetDimensions()[::-1])
        start = self._axialFirst(layer.GetExtent()[4::-2])
        return np.moveaxis(voxels, 2 - self._empty.axis_ijk, 0), start

    def _axialFirst(self, kji: Sequence[int]) -> list[int]:
        rest = list(kji)
        return [rest.pop(2 - self._empty.axis_ijk), *rest]


def _stamp(segment: Any) -> tuple[int, int]:
    """No two objects ever share a modification time, so this also tells layers apart."""
    layer = segment.GetRepresentation(_LABELMAP)
    return layer.GetMTime() if layer else 0, segment.GetLabelValue()


def _bounds(mask: SparseMask) -> tuple[np.ndarray, np.ndarray]:
    """The first row and column of any slice's patch, and those just past the last."""
    boxes = np.array([(patch.corner, patch.shape) for patch in mask.patches if patch])
    return boxes[:, 0].min(axis=0), boxes.sum(axis=1).max(axis=0)
