"""One slice view: hands its mouse to the prompt tool, and draws over its image."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import qt
import slicer
import vtk
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from BAPMOSLib import SliceDrawing
from BAPMOSLib.Legend import Legend, textActor
from BAPMOSLib.PromptTool import Tool
from BAPMOSLib.SlicePlane import SlicePlane
from BAPMOSLib.Strokes import Strokes
from BAPMOSLib.Work import Work

if TYPE_CHECKING:
    from BAPMOSLib.Views import Views

_PRIORITY = 2.0
"""Above Slicer's own handlers of the mouse."""


def rendererOf(view: Any) -> vtk.vtkRenderer:
    return view.renderWindow().GetRenderers().GetFirstRenderer()


class SliceView:
    def __init__(self, widget: Any, views: "Views") -> None:
        self._widget, self._views = widget, views
        self.view, self.node = widget.sliceView(), widget.mrmlSliceNode()
        self._interactor = self.view.interactor()
        self._mapper = vtk.vtkPolyDataMapper2D()
        self._mapper.SetInputData(Strokes().mesh())
        drawing = vtk.vtkActor2D()
        drawing.SetMapper(self._mapper)
        self._caption, self._legend = textActor(13), Legend()
        self._caption.GetTextProperty().SetVerticalJustificationToTop()
        self._actors = (drawing, self._caption, *self._legend.actors)
        self._drawn: tuple = ()
        self._cursor = False
        for actor in self._actors:
            rendererOf(self.view).AddViewProp(actor)
        self._observers = [
            (node, node.AddObserver("ModifiedEvent", self._onMoved))
            for node in (self.node, widget.mrmlSliceCompositeNode())
        ]
        # Two quick clicks are two points, and must not maximise the view.
        self._take("LeftButtonPressEvent", self._press)
        self._take("LeftButtonDoubleClickEvent", self._press)
        self._take("MouseMoveEvent", self._move)
        self._take("LeftButtonReleaseEvent", self._release)
        self._take("LeaveEvent", self._leave)

    def close(self) -> None:
        for observed, tag in self._observers:
            observed.RemoveObserver(tag)
        for actor in self._actors:
            rendererOf(self.view).RemoveViewProp(actor)
        self._showCursor(False)
        self.view.scheduleRender()

    def plane(self, work: Work) -> SlicePlane | None:
        """None if the view is hidden, tilted, or of another volume."""
        return SlicePlane.of(self.node, work.case) if self._shows(work) else None

    def draw(self) -> None:
        work = self._views.work
        plane = self.plane(work) if work else None
        strokes, caption = Strokes(), ""
        if work and plane:
            SliceDrawing.drawWork(strokes, plane, work, self._views.segmentId, self._views.place)
            caption = SliceDrawing.caption(plane, work.case)
        width, height = self.node.GetDimensions()[:2]
        changed = self._legend.show(self._views.scale if plane else None, (width, height))
        self._showCursor(plane is not None and self._views.tool is not None)
        drawn = strokes.checksum(), caption, height
        if drawn != self._drawn:
            self._drawn, changed = drawn, True
            self._mapper.SetInputData(strokes.mesh())
            self._caption.SetInput(caption)
            self._caption.SetPosition(6, height - 6)
        # Slicer adds actors as segments change, and the last added is drawn on top.
        renderer = rendererOf(self.view)
        if renderer.GetViewProps().GetLastProp() is not self._actors[-1]:
            for actor in self._actors:
                renderer.GetViewProps().RemoveItem(actor)
                renderer.GetViewProps().AddItem(actor)
        if changed:
            self.view.scheduleRender()

    def _shows(self, work: Work) -> bool:
        layers = self._widget.mrmlSliceCompositeNode()
        shown = layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()
        return self._widget.visible and work.case.volume.GetID() in shown

    def _showCursor(self, drawing: bool) -> None:
        if drawing and not self._cursor:
            self.view.setViewCursor(qt.QCursor(qt.Qt.CrossCursor))
        elif self._cursor and not drawing:
            self.view.unsetViewCursor()
        self._cursor = drawing

    def _onMoved(self, *_event: Any) -> None:
        self._views.look(self)
        self.draw()

    def _take(self, event: str, handle: Callable[[Work, np.ndarray], bool]) -> None:
        """Keep `event` from Slicer whenever `handle` says that it was ours."""

        def observer(*_event: Any) -> None:
            work = self._views.work
            mode = slicer.app.applicationLogic().GetInteractionNode().GetCurrentInteractionMode()
            if work and self._views.tool and mode == slicer.vtkMRMLInteractionNode.ViewTransform:
                try:
                    ours = handle(work, np.array(self._interactor.GetEventPosition()))
                except BapmosError as error:
                    ours = True
                    self._views.workspace.say(str(error))
                self._interactor.GetCommand(tag).SetAbortFlag(ours)

        tag = self._interactor.AddObserver(event, observer, _PRIORITY)
        self._observers.append((self._interactor, tag))

    def _press(self, work: Work, xy: np.ndarray) -> bool:
        organ, tool = self._views.organ(), self._views.tool
        assert tool
        if not self._shows(work):
            raise BapmosError(
                _("This view shows another volume. Choose that one, or another view.")
            )
        if not (plane := self.plane(work)):
            self._views.align()
            raise BapmosError(_("The view was tilted, and now shows whole slices. Draw again."))
        self._views.workspace.say("")
        self._views.look(self)
        self._views.touched = self
        self.view.setFocus(qt.Qt.MouseFocusReason)
        work.press(plane, xy, organ, tool, bool(self._interactor.GetControlKey()))
        return True

    def _move(self, work: Work, xy: np.ndarray) -> bool:
        before = work.tool.grip
        if pressed := work.tool.pressed:
            work.drag(xy)
        elif plane := self.plane(work):
            work.tool.hover(plane, xy, work.case.state.get(self._views.segmentId))
        if pressed or work.tool.grip != before:
            self.draw()
        return pressed

    def _release(self, work: Work, xy: np.ndarray) -> bool:
        if pressed := work.tool.pressed:
            self._views.place = None
            if work.tool.draft and self._views.tool is Tool.CUBE:
                self._views.tool = Tool.DRAW  # An organ has one 3D box; what follows corrects it.
            work.tool.release(xy)
            self._views.workspace.onChanged()
        return pressed

    def _leave(self, work: Work, _xy: np.ndarray) -> bool:
        if work.tool.grip and not work.tool.pressed:
            work.tool.cancel()
            self.draw()
        return False
