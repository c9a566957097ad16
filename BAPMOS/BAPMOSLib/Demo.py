"""A phantom with a model for it. No weights are shipped, so the model is trained once, here."""

from collections.abc import Callable
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from bapmos.progress import Progress
from BAPMOSLib.EngineCommand import EngineCommand, Outcome
from BAPMOSLib.Models import modelsIn
from BAPMOSLib.Volumes import Node
from BAPMOSLib.Workspace import Workspace


class Demo:
    """`choose` selects the phantom and the folder of its model."""

    def __init__(
        self, folder: Path, workspace: Workspace, choose: Callable[[Node, Path], None]
    ) -> None:
        self.folder, self._workspace, self._choose = folder, workspace, choose
        self.progress: Progress | None = None
        self._command: EngineCommand | None = None

    def start(self) -> None:
        if modelsIn([self.folder]):
            self._load()
        elif not self.progress:
            self._onProgress(Progress(_("Starting"), 0, 0))
            arguments = ["demo", "--out", str(self.folder), "--quick"]
            volume = self._workspace.volume
            self._command = EngineCommand(
                arguments, self._onProgress, lambda outcome: self._onFinished(outcome, volume)
            )
            self._workspace.say(_("The demo trains its model once, which takes a few minutes."))
            self._command.start()

    def cancel(self) -> None:
        if self._command:
            self._command.cancel()

    def close(self) -> None:
        if self._command:
            self._command.close()

    def _onProgress(self, progress: Progress) -> None:
        self.progress = progress

    def _onFinished(self, outcome: Outcome, volumeAtStart: Node) -> None:
        self.progress = self._command = None
        self._workspace.say(outcome.error or "")
        if outcome.succeeded and self._workspace.volume == volumeAtStart:
            self._load()
        elif outcome.succeeded:  # The user has begun a case meanwhile.
            self._workspace.say(_("The demo is ready. Press Try the demo to load it."))

    def _load(self) -> None:
        def choose(volume: Node) -> None:
            # On offer as a reference, but not chosen: a real case has none.
            reference = slicer.util.loadSegmentation(
                str(self.folder / "reference.seg.nrrd"),
                {"name": f"{volume.GetName()} reference", "autoOpacities": False},
            )
            reference.GetDisplayNode().SetVisibility(False)
            self._choose(volume, self.folder / "model")

        self._workspace.openCase(self.folder / "phantom.nrrd", choose)
