"""The organs in the 3D view, coloured by error. They are not saved, nor listed as data."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from bapmos.worker.messages import Surface
from BAPMOSLib.Case import Case
from BAPMOSLib.ErrorColors import Scale, scaled
from BAPMOSLib.Inspector import Inspector
from BAPMOSLib.SlicePlane import transformed
from BAPMOSLib.Strokes import cells
from BAPMOSLib.Volumes import Node

_COLORS = "Error"
_UNKNOWN = (0.45, 0.45, 0.45)


class Surfaces:
    """After an edit a surface loses its colours at once, and keeps its shape until the next."""

    def __init__(self, case: Case, inspector: Inspector) -> None:
        self._case, self._inspector = case, inspector
        self.models: dict[str, Node] = {}
        self._shown: dict[str, Surface] = {}

    def update(self) -> None:
        organs = {o.segmentId: o for o in self._case.state.organs if o.mask.count}
        for segmentId in set(self.models) - set(organs):
            self._remove(segmentId)
        for segmentId, organ in organs.items():
            finding = self._inspector.finding(organ)
            surface = finding.surface if finding else None
            if finding and surface and surface is not self._shown.get(segmentId):
                mesh = _mesh(surface, self._case.ijkToWorld)
                if finding.inspection and surface.values is not None:
                    errors = finding.inspection.errors
                    colors = numpy_to_vtk(
                        Scale.of(errors).colors(scaled(errors, surface.values)), 1
                    )
                    colors.SetName(_COLORS)
                    mesh.GetPointData().SetScalars(colors)
                self._shown[segmentId] = surface
                self._model(segmentId).SetAndObservePolyData(mesh)
            if model := self.models.get(segmentId):
                display = model.GetDisplayNode()
                # Beside a legend, an organ's own colour would be read as an error.
                display.SetColor(_UNKNOWN if self._inspector.showErrors else organ.color)
                display.SetVisibility(self._case.isVisible(organ))
                display.SetScalarVisibility(surface is not None and surface.values is not None)

    def close(self) -> None:
        for segmentId in list(self.models):
            self._remove(segmentId)

    def _model(self, segmentId: str) -> Node:
        if segmentId not in self.models:
            model, display = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelDisplayNode()
            display.SetVisibility2D(False)
            display.SetActiveScalar(_COLORS, vtk.vtkAssignAttribute.POINT_DATA)
            display.SetScalarRangeFlag(display.UseDirectMapping)
            display.SetAmbient(0.25)
            display.SetDiffuse(0.75)
            for node in (display, model):
                node.SetHideFromEditors(True)
                node.SetSaveWithScene(False)
                slicer.mrmlScene.AddNode(node)
            model.SetAndObserveDisplayNodeID(display.GetID())
            self.models[segmentId] = model
        return self.models[segmentId]

    def _remove(self, segmentId: str) -> None:
        del self._shown[segmentId]
        model = self.models.pop(segmentId)
        for node in (model.GetDisplayNode(), model):
            if slicer.mrmlScene.IsNodePresent(node):
                slicer.mrmlScene.RemoveNode(node)


def _mesh(surface: Surface, ijk_to_world: np.ndarray) -> vtk.vtkPolyData:
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(transformed(ijk_to_world, surface.vertices_ijk), 1))
    mesh = vtk.vtkPolyData()
    mesh.SetPoints(points)
    mirrored = np.linalg.det(ijk_to_world) < 0
    mesh.SetPolys(cells(surface.triangles[:, ::-1] if mirrored else surface.triangles))
    normals = vtk.vtkTriangleMeshPointNormals()
    normals.SetInputData(mesh)
    normals.Update()
    return normals.GetOutput()
