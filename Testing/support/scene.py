"""A clinician's hands and eyes, for tests on a scene without Qt."""

import numpy as np
import slicer
from vtk.util.numpy_support import numpy_to_vtk

from BAPMOSLib.PromptTool import Tool
from BAPMOSLib.SlicePlane import SlicePlane, transformed
from BAPMOSLib.Volumes import addVolume, ijkToRas, ijkToWorld


def voxels(case, organ):
    """The segment as Slicer itself reads it."""
    return slicer.util.arrayFromSegmentBinaryLabelmap(case.node, organ.segmentId, case.volume) > 0


def edit_by_hand(node, volume, segment_id, mask):
    """Replace a segment the way that Segment Editor's effects do, which crops its layer."""
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(mask.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(mask.ravel().view("u1"), 1))
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(ijkToRas(volume)))
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    assert logic.SetBinaryLabelmapToSegment(image, node, segment_id, logic.MODE_REPLACE)


def put_under(volume, matrix):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.array(matrix, float)))
    volume.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def slice_node(volume, axis_ijk, index):
    """A 500-pixel view of a slice, which may lie between two."""
    matrix, size = ijkToWorld(volume), np.array(volume.GetImageData().GetDimensions())
    axes = [axis for axis in range(3) if axis != axis_ijk]
    steps = np.linalg.norm(matrix[:3, :3], axis=0)
    x, y = (matrix[:3, :3] / steps).T[axes]
    middle = (size - 1) / 2
    middle[axis_ijk] = index
    pose = np.eye(4)
    pose[:3] = np.stack([-x, y, np.cross(-x, y), transformed(matrix, middle)], axis=1)
    node = slicer.vtkMRMLSliceNode()
    node.SetDimensions(500, 500, 1)
    node.SetFieldOfView(*[1.2 * (size * steps)[axes].max()] * 2, 1)
    node.GetSliceToRAS().DeepCopy(slicer.util.vtkMatrixFromArray(pose))
    node.UpdateMatrices()
    return node


def view_xy(node, volume, ijk):
    """Where a voxel is in a view, by Slicer's matrices alone."""
    ras = [*transformed(ijkToWorld(volume), np.array(ijk)), 1]
    return np.linalg.solve(slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()), ras)[:2].round()


def corners_around(mask, axis_ijk=2):
    """The corners of the box around `mask` on its fullest slice along an axis."""
    planes = np.moveaxis(mask, 2 - axis_ijk, 0)
    index = planes.sum(axis=(1, 2)).argmax()
    ijk = np.argwhere(mask)[:, ::-1]
    ijk = ijk[ijk[:, axis_ijk] == index]
    return tuple(ijk.min(axis=0).tolist()), tuple(ijk.max(axis=0).tolist())


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


class Clinic:
    def __init__(self, workspace, workers, model):
        self.workspace, self.workers, self.model = workspace, workers, model

    @property
    def work(self):
        return self.workspace.work

    @property
    def case(self):
        return self.work.case

    def open(self, image, truth=None):
        self.truth = truth.masks if truth else None
        self.select(addVolume(image, "Scan"))

    def select(self, volume, _model=None):
        self.workspace.select(volume, self.model)
        self.work.inspector.showErrors = False

    def organ(self, name="Prostate"):
        return next(organ for organ in self.case.state.organs if organ.name == name)

    def mask(self, name="Prostate"):
        return voxels(self.case, self.organ(name))

    def run_until(self, condition):
        self.workers.run_until(condition, self.workspace.tick)

    def settle(self, inspector=False):
        """Wait until no contour is still to change, and perhaps for the overlay."""
        self.workspace.tick()
        self.run_until(
            lambda: (
                not self.workspace.chores
                and not (self.work and (self.work.busy or (inspector and self.work.inspector.busy)))
            )
        )

    def plane(self, axis_ijk, index):
        return SlicePlane.of(slice_node(self.case.volume, axis_ijk, index), self.case)

    def drag(self, start, end, name="Prostate", axis_ijk=2, tool=Tool.DRAW, control=False):
        """From one voxel to another. A click is a drag that goes nowhere."""
        node = slice_node(self.case.volume, axis_ijk, start[axis_ijk])
        first, last = (view_xy(node, self.case.volume, ijk) for ijk in (start, end))
        self.work.press(SlicePlane.of(node, self.case), first, self.organ(name), tool, control)
        self.work.drag(last)
        self.work.tool.release(last)

    def click(self, ijk, **options):
        self.drag(ijk, ijk, **options)

    def box(self, name="Prostate", axis_ijk=2):
        """Box an organ on its fullest slice, wait for the contour, and return the corners."""
        corners = corners_around(self.truth[name], axis_ijk)
        self.drag(*corners, name, axis_ijk)
        self.settle()
        return corners

    def segment_volume(self):
        self.work.filling.segmentVolume()
        self.settle()

    def paint(self, mask, name="Prostate"):
        edit_by_hand(self.case.node, self.case.volume, self.organ(name).segmentId, mask)
        self.workspace.tick()
