"""Slicer's Segment Editor inside the panel. Its edits go into the case's own history."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from BAPMOSLib.Volumes import Node
from BAPMOSLib.Work import Work

_EFFECTS = ("Paint", "Draw", "Erase", "Scissors", "Smoothing", "Islands", "Logical operators")
_TAG = "BAPMOS"


class HandEditor:
    """Made when its section is first opened, since that takes a while."""

    def __init__(self, section: Any, onOpened: Callable[[], None]) -> None:
        self._section = section
        self.widget: Any = None
        section.connect("contentsCollapsed(bool)", lambda _collapsed: onOpened())

    @property
    def active(self) -> bool:
        """Whether an effect has the mouse."""
        return bool(self.widget and self.widget.activeEffect())

    def putDown(self) -> None:
        if self.active:
            self.widget.setActiveEffect(None)

    def show(self, work: Work | None, segmentId: str) -> None:
        if not work or self._section.collapsed:
            self.release()
            return
        if not self.widget:
            self._build()
        if self.widget.segmentationNode() != work.case.node:
            self._connect()
            self.widget.setSegmentationNode(work.case.node)
            self.widget.setSourceVolumeNode(work.case.volume)
        organ = work.case.state.get(segmentId)
        if organ and self.widget.currentSegmentID() != segmentId:
            self.widget.setCurrentSegmentID(segmentId)
        if not (editable := organ is not None and not organ.locked):
            self.putDown()
        self.widget.enabled = editable

    def release(self) -> None:
        """Left in the scene, the editor would pick up any other segmentation by itself."""
        if self.widget and self.widget.mrmlScene():
            self.putDown()
            self.widget.setSegmentationNode(None)
            self.widget.removeViewObservations()
            self.widget.setMRMLScene(None)

    def _connect(self) -> None:
        self.widget.setMRMLSegmentEditorNode(_editorNode())
        self.widget.setMRMLScene(slicer.mrmlScene)

    def _build(self) -> None:
        self.widget = editor = slicer.qMRMLSegmentEditorWidget()
        self._connect()
        editor.setEffectNameOrder(_EFFECTS)
        editor.unorderedEffectsVisible = False
        editor.effectColumnCount = 2
        editor.undoEnabled = False
        editor.maximumNumberOfUndoStates = 1
        editor.autoShowSourceVolumeNode = False
        editor.segmentationNodeSelectorVisible = editor.sourceVolumeNodeSelectorVisible = False
        editor.addRemoveSegmentButtonsVisible = editor.show3DButtonVisible = False
        editor.switchToSegmentationsButtonVisible = editor.specifyGeometryButtonVisible = False
        editor.maskingSectionVisible = False
        # The organ table chooses the segment.
        editor.findChild(qt.QWidget, "SegmentsTableResizableFrame").hide()
        self._section.layout().addWidget(editor)


def _editorNode() -> Node:
    """Apart from Segment Editor's own, so that its settings stay the user's."""
    if not (node := slicer.mrmlScene.GetSingletonNode(_TAG, "vtkMRMLSegmentEditorNode")):
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag(_TAG)
        node = slicer.mrmlScene.AddNode(node)
    node.SetOverwriteMode(node.OverwriteNone)  # One organ's edit never eats another.
    return node
