"""The slice and 3D views while the module is shown."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Index
from bapmos.prompts.drawn import Point
from BAPMOSLib.CaseState import OrganState
from BAPMOSLib.ErrorColors import Scale
from BAPMOSLib.Legend import Legend
from BAPMOSLib.PromptTool import Tool
from BAPMOSLib.SlicePlane import transformed
from BAPMOSLib.SliceView import SliceView, rendererOf
from BAPMOSLib.Work import Work
from BAPMOSLib.Workspace import Workspace


class Views:
    """`tool` draws on the organ `segmentId`; `place` is where the user was last taken."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.tool: Tool | None = Tool.DRAW
        self.segmentId = ""
        self.place: Index | None = None
        self.scale: Scale | None = None
        self._slices: list[SliceView] = []
        self._legends: list[tuple[Any, Legend]] = []
        self._looking: SliceView | None = None
        self.touched: SliceView | None = None
        """The view that was last clicked in."""
        self._paused: list[Any] = []
        self._revealed: Point | None = None

    @property
    def work(self) -> Work | None:
        return self.workspace.work

    def organ(self) -> OrganState:
        if not self.work or not (organ := self.work.case.state.get(self.segmentId)):
            raise BapmosError(_("No organ is selected. Choose one in the table, or add one."))
        return organ

    def select(self, segmentId: str) -> None:
        self.segmentId = segmentId
        self._tellAdvisor()

    def attach(self) -> None:
        self.detach()
        slicer.app.layoutManager().connect("layoutChanged(int)", self._onLayoutChanged)
        layout = slicer.app.layoutManager()
        self._slices = [SliceView(layout.sliceWidget(n), self) for n in layout.sliceViewNames()]
        for number in range(layout.threeDViewCount):
            view, legend = layout.threeDWidget(number).threeDView(), Legend()
            for actor in legend.actors:
                rendererOf(view).AddViewProp(actor)
            self._legends.append((view, legend))
        self.draw()

    def detach(self) -> None:
        self._resume()
        if self._slices:
            slicer.app.layoutManager().disconnect("layoutChanged(int)", self._onLayoutChanged)
        for sliceView in self._slices:
            sliceView.close()
        for view, legend in self._legends:
            for actor in legend.actors:
                rendererOf(view).RemoveViewProp(actor)
            view.scheduleRender()
        self._slices, self._legends, self._looking, self.touched = [], [], None, None
        self._tellAdvisor()

    def drawTouchedFirst(self) -> None:
        """Get new contours to the screen where the user is looking; the rest wait for `draw`."""
        if not self.touched:
            self.draw()
            return
        if not self._paused:
            others = (each.view for each in self._slices if each is not self.touched)
            self._paused = [*others, *(view for view, _legend in self._legends)]
            for view in self._paused:
                view.pauseRender()
        self._chooseScale()
        self.touched.draw()
        self.touched.view.forceRender()  # A scheduled render would wait for the next frame.

    def draw(self) -> None:
        self._chooseScale()
        for sliceView in self._slices:
            sliceView.draw()
        for view, legend in self._legends:
            if legend.show(self.scale, view.renderWindow().GetSize()):
                view.scheduleRender()
        self._resume()

    def showVolume(self) -> None:
        """Put the case's volume in the views, unless the user has it there already."""
        if not (work := self.work):
            return
        self.place = None
        if not any(sliceView.plane(work) for sliceView in self._slices):
            slicer.util.setSliceViewerLayers(background=work.case.volume, fit=True)
            self.align()
        bounds = np.zeros(6)
        work.case.volume.GetRASBounds(bounds)
        for view, _legend in self._legends:
            rendererOf(view).ResetCamera(bounds)
            rendererOf(view).GetActiveCamera().Dolly(1.4)  # The organs fill little of a scan.
            rendererOf(view).ResetCameraClippingRange()
            view.scheduleRender()
        for sliceView in reversed(self._slices):
            self.look(sliceView)

    def align(self) -> None:
        """Turn the views onto the image's own slices."""
        for sliceView in self._slices if self.work else ():
            sliceView.node.RotateToVolumePlane(self.workspace.volume)
            slicer.app.applicationLogic().GetSliceLogic(sliceView.node).SnapSliceOffsetToIJK()

    def look(self, sliceView: SliceView) -> None:
        """If `sliceView` is axial, its slice is the one that the user means."""
        if (index := self._axialIndex(sliceView)) is not None:
            self._looking = sliceView
            self.workspace.client.look(index)
        self._tellAdvisor()

    def axialIndex(self) -> int:
        if (index := self._indexInView()) is None:
            raise BapmosError(_("No view shows an axial slice of this volume. Scroll to one."))
        return index

    def jumpTo(self, ijk: Index, axialOnly: bool = False) -> None:
        assert self.work
        ras = transformed(self.work.case.ijkToWorld, np.array(ijk))
        for sliceView in self._slices:
            if axialOnly and self._axialIndex(sliceView) is None:
                continue
            sliceView.node.JumpSliceByOffsetting(*ras)
            xy = np.linalg.solve(
                slicer.util.arrayFromVTKMatrix(sliceView.node.GetXYToRAS()), [*ras, 1]
            )[:2]
            if (xy < 0).any() or (xy > sliceView.node.GetDimensions()[:2]).any():
                sliceView.node.JumpSliceByCentering(*ras)
        self.draw()

    def revealProposal(self) -> None:
        """Pan to a new proposal, if the user has zoomed in elsewhere."""
        proposal = self.work.advisor.proposal if self.work else None
        if proposal is not self._revealed:
            self._revealed = proposal
            if proposal:
                self.jumpTo(proposal.ijk, axialOnly=True)

    def _indexInView(self) -> int | None:
        indices = map(self._axialIndex, filter(None, [self._looking, *self._slices]))
        return next((each for each in indices if each is not None), None)

    def _tellAdvisor(self) -> None:
        if self.work:
            self.work.advisor.look(self.segmentId, self._indexInView())

    def _chooseScale(self) -> None:
        inspections = self.work.inspector.inspections() if self.work else []
        self.scale = Scale.of(inspections[0][1].errors) if inspections else None

    def _resume(self) -> None:
        while self._paused:
            self._paused.pop().resumeRender()

    def _axialIndex(self, sliceView: SliceView) -> int | None:
        if not self.work or not (plane := sliceView.plane(self.work)):
            return None
        axial = plane.axis_ijk == self.work.case.empty.axis_ijk
        return plane.index if axial and plane.inImage else None

    def _onLayoutChanged(self, _layout: int) -> None:
        self.attach()
