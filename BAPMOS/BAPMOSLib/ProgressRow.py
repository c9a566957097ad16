"""A child process's progress, with the time left and a button that cancels it."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from bapmos.progress import Progress

_STEPS = 1000
"""The bar counts thousandths, since a download's bytes overflow Qt's integers."""
_SLIVER = 10
"""An empty or busy bar is animated, which without a graphics card takes a third of a core."""


class ProgressRow(qt.QWidget):
    """Hidden until it is given progress to show."""

    def __init__(self, onCancel: Callable[[], None], parent: qt.QWidget | None = None) -> None:
        super().__init__(parent)
        self.stageLabel = plainLabel()
        self.bar = qt.QProgressBar()
        self.bar.maximum = _STEPS
        self.cancelButton = qt.QPushButton(_("Cancel"))
        self.cancelButton.connect("clicked()", onCancel)
        layout = qt.QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.stageLabel, 0, 0, 1, 2)
        layout.addWidget(self.bar, 1, 0)
        layout.addWidget(self.cancelButton, 1, 1)
        self.hide()

    def display(self, progress: Progress | None, cancelling: bool = False) -> None:
        """Show `progress`, without a percentage if its total is 0; None hides the row."""
        self.setVisible(progress is not None)
        if progress is None:
            return
        self.cancelButton.enabled = not cancelling
        self.stageLabel.text = _("Stopping as soon as is safe") if cancelling else _status(progress)
        self.bar.textVisible = bool(progress.total)
        self.bar.value = max(_SLIVER, min(_STEPS, _STEPS * progress.done // max(1, progress.total)))


def plainLabel() -> qt.QLabel:
    """A label that wraps, can be copied from, and never takes a user's text for markup."""
    label = qt.QLabel()
    label.textFormat = qt.Qt.PlainText
    label.wordWrap = True
    label.textInteractionFlags = qt.Qt.TextSelectableByMouse
    # A long path must not widen the whole panel.
    label.minimumWidth = 1
    return label


def duration(seconds: float) -> str:
    """A forecast, no more exact than it deserves."""
    if seconds < 60:
        return _("under a minute")
    if seconds < 100 * 60:
        return _("about {minutes} min").format(minutes=round(seconds / 60))
    return _("about {hours} h").format(hours=round(seconds / 3600))


def _status(progress: Progress) -> str:
    stage = progress.stage[:1].upper() + progress.stage[1:]
    if progress.seconds_left is None:
        return stage
    left = duration(progress.seconds_left)
    return _("{stage}: {duration} left in this step").format(stage=stage, duration=left)
