"""The key to the overlay's colours, in a top corner, which a scan's fan leaves free."""

import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from BAPMOSLib.ErrorColors import Scale

_WIDTH, _HEIGHT, _MARGIN = 130, 24, 8
_FONT_SIZE = 12


def textActor(size: int) -> vtk.vtkTextActor:
    """White text with a shadow, which is never taken for markup."""
    actor = vtk.vtkTextActor()
    actor.GetTextProperty().SetFontSize(size)
    actor.GetTextProperty().ShadowOn()
    actor.PickableOff()
    return actor


class Legend:
    """Add `actors` to a renderer."""

    def __init__(self) -> None:
        self._bar, self._title = vtk.vtkScalarBarActor(), textActor(_FONT_SIZE)
        self.actors = (self._bar, self._title)
        self._shown: tuple | None = None
        bar = self._bar
        bar.SetOrientationToHorizontal()
        bar.SetTextPositionToPrecedeScalarBar()
        bar.SetLabelFormat("%g")
        bar.SetBarRatio(0.35)
        bar.UnconstrainedFontSizeOn()
        bar.GetLabelTextProperty().ShallowCopy(self._title.GetTextProperty())
        for corner in (bar.GetPositionCoordinate(), bar.GetPosition2Coordinate()):
            corner.SetCoordinateSystemToViewport()
        bar.GetPosition2Coordinate().SetValue(_WIDTH, _HEIGHT)
        self._title.GetTextProperty().SetJustificationToRight()
        self._title.GetTextProperty().SetVerticalJustificationToTop()
        self.show(None, (0, 0))

    def show(self, scale: Scale | None, viewSize: tuple[int, int]) -> bool:
        """Returns whether the view needs rendering."""
        wanted = (scale, viewSize) if scale else ()
        if wanted == self._shown:
            return False
        self._shown = wanted
        for actor in self.actors:
            actor.SetVisibility(scale is not None)
        if scale:
            colors = scale.colors(np.linspace(*scale.range, 64))
            table = vtk.vtkLookupTable()
            table.SetTable(numpy_to_vtk(np.pad(colors, [(0, 0), (0, 1)], constant_values=255), 1))
            table.SetRange(scale.range)
            self._bar.SetLookupTable(table)
            self._bar.SetNumberOfLabels(0 if scale.unit == "rank" else 4 + scale.measured)
            right, top = viewSize[0] - _MARGIN, viewSize[1] - _MARGIN
            self._bar.GetPositionCoordinate().SetValue(right - _WIDTH, top - _HEIGHT - 15)
            self._title.SetInput(scale.title)
            self._title.SetPosition(right, top)
        return True
