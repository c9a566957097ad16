"""The first run: says what is missing, and installs it when the user agrees."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from BAPMOSLib.Installer import Files, Installer, Needs
from BAPMOSLib.ProgressRow import ProgressRow, plainLabel


@cache
def _sharedInstaller() -> Installer:
    """One for all panels, so that two installations never run at once."""
    installer = Installer()
    slicer.app.connect("aboutToQuit()", installer.close)
    return installer


class SetupWidget(qt.QWidget):
    """Sits at the top of a panel, and is hidden while `ready`.

    `onReady` is called whenever `ready` becomes true, but not from the constructor.
    """

    def __init__(
        self,
        onReady: Callable[[], None] | None = None,
        parent: qt.QWidget | None = None,
        installer: Installer | None = None,
    ) -> None:
        super().__init__(parent)
        self.ready = False
        self._installer = installer or _sharedInstaller()
        self._onReady: Callable[[], None] | None = None
        self._build()
        self.refresh()
        self._onReady = onReady
        observers, refresh = self._installer.observers, self.refresh
        observers.append(refresh)
        self.connect("destroyed()", lambda: observers.remove(refresh))

    def refresh(self) -> None:
        """Look again at what is installed. Starts and downloads nothing."""
        installer = self._installer
        busy = installer.progress is not None
        self.progressRow.display(installer.progress, installer.cancelling)
        self.downloadButton.enabled = self.offlineGroup.enabled = not busy
        cancelled = _("Cancelled. What was already installed is kept.")
        problem = cancelled if installer.outcome.cancelled else installer.outcome.error
        # The engine names its command, where this widget has a form.
        remedy = _("choose it under 'No internet'")
        self.problemLabel.text = (problem or "").replace("run 'bapmos weights FILE'", remedy)
        self.problemLabel.visible = bool(problem) and not busy
        if busy:
            return
        needs = installer.needs()
        self.needsLabel.text = _describe(needs)
        self.wheelsEdit.enabled, self.weightsEdit.enabled = needs.anyPackage, needs.weights
        wasReady, self.ready = self.ready, not (needs.anyPackage or needs.weights)
        if self.ready != wasReady:
            self.setVisible(not self.ready)
            if self.ready and self._onReady is not None:
                self._onReady()

    def _build(self) -> None:
        self.needsLabel, self.problemLabel = plainLabel(), plainLabel()
        self.problemLabel.styleSheet = "font-weight: bold"
        self.downloadButton = qt.QPushButton(_("Download and install"))
        self.downloadButton.connect("clicked()", lambda: self._installer.start())
        self.progressRow = ProgressRow(self._installer.cancel)

        self.wheelsEdit, self.weightsEdit = ctk.ctkPathLineEdit(), ctk.ctkPathLineEdit()
        self.wheelsEdit.filters = ctk.ctkPathLineEdit.Dirs
        self.weightsEdit.nameFilters = [_("SAM weights") + " (*.safetensors *.pth)"]
        for edit in (self.wheelsEdit, self.weightsEdit):
            edit.showHistoryButton = False
            edit.sizeAdjustPolicy = ctk.ctkPathLineEdit.AdjustToMinimumContentsLength
        self.filesButton = qt.QPushButton(_("Install from files"))
        self.filesButton.connect("clicked()", self._installFromFiles)
        self.offlineGroup = ctk.ctkCollapsibleGroupBox()
        self.offlineGroup.title = _("No internet")
        form = qt.QFormLayout(self.offlineGroup)
        form.addRow(_("Folder of wheels:"), self.wheelsEdit)
        form.addRow(_("Weights file:"), self.weightsEdit)
        form.addRow(self.filesButton)
        self.offlineGroup.collapsed = True

        layout = qt.QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (
            self.needsLabel,
            self.downloadButton,
            self.offlineGroup,
            self.progressRow,
            self.problemLabel,
        ):
            layout.addWidget(widget)

    def _installFromFiles(self) -> None:
        chosen = (self.wheelsEdit.currentPath, self.weightsEdit.currentPath)
        self._installer.start(Files(*(Path(path).absolute() if path else None for path in chosen)))


def _describe(needs: Needs) -> str:
    items = []
    if needs.torch:
        items.append(_("PyTorch: about 200 MB, or 3 GB with an NVIDIA graphics card"))
    if needs.packages:
        items.append(_("Up to 60 MB of packages: {names}").format(names=", ".join(needs.packages)))
    if needs.weights:
        items.append(_("SAM's weights, from Hugging Face: 375 MB"))
    return "\n".join(
        [
            _("BAPMOS needs these once, and then works offline:"),
            *(f"  \N{BULLET} {item}" for item in items),
            _("Slicer's own packages stay as they are. No image leaves this computer."),
        ]
    )
