"""The form that starts a training, and what it shows while and after that runs."""

import json
from dataclasses import asdict

import qt
import slicer
from slicer.i18n import tr as _
from slicer.util import confirmYesNoDisplay

from bapmos.errors import BapmosError
from bapmos.model.library import default_library
from bapmos.progress import Progress
from BAPMOSLib.EngineCommand import EngineCommand, Outcome
from BAPMOSLib.ProgressRow import ProgressRow, plainLabel
from BAPMOSLib.SetupWidget import SetupWidget
from BAPMOSTrainingLib.TrainingRun import TrainingRun

_LAST_RUN = "BAPMOSTraining/LastRun"
"""In the user's settings, not the scene: a run outlasts both a scene and Slicer."""


class TrainingPanel:
    """Training goes on in a child process while the user works in other modules."""

    def __init__(self, uiFile: str) -> None:
        self.widget = slicer.util.loadUI(uiFile)
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self._command: EngineCommand | None = None
        self._progress: Progress | None = None
        self._cancelling = False

        self.setup = SetupWidget(onReady=self._refresh)
        self.progressRow = ProgressRow(self._cancel)
        self.statusLabel = plainLabel()
        self.statusLabel.styleSheet = "font-weight: bold"
        layout = self.widget.layout()
        layout.insertWidget(0, self.setup)
        for widget in (self.progressRow, self.statusLabel):
            layout.insertWidget(layout.indexOf(self.ui.summaryText), widget)
        self.ui.summaryText.setFont(qt.QFontDatabase.systemFont(qt.QFontDatabase.FixedFont))
        self.ui.presetBox.addItem(_("Default"), "default")
        self.ui.presetBox.addItem(_("As published (needs far longer)"), "paper")
        self.ui.deviceBox.addItem(_("Graphics card if there is one"), "auto")
        self.ui.deviceBox.addItem(_("Processor"), "cpu")
        self.ui.deviceBox.addItem(_("Graphics card"), "cuda")

        self.ui.summaryText.hide()
        if saved := qt.QSettings().value(_LAST_RUN):
            self._fill(TrainingRun(**json.loads(saved)))
        self.ui.trainButton.connect("clicked()", lambda: self._start(resume=False))
        self.ui.continueButton.connect("clicked()", lambda: self._start(resume=True))
        self.ui.nameEdit.connect("textChanged(QString)", self._refresh)
        self._refresh()

    def enter(self) -> None:
        """Catch up with what was installed or removed while another module was shown."""
        self.setup.refresh()
        self._refresh()

    def close(self) -> None:
        """Stop any training; it can be continued in a later session."""
        if self._command is not None:
            self._command.close()

    def _chosen(self) -> TrainingRun:
        ui = self.ui
        return TrainingRun(
            dataset=ui.datasetEdit.currentPath,
            name=ui.nameEdit.text.strip(),
            preset=ui.presetBox.currentData,
            device=ui.deviceBox.currentData,
            config=ui.configEdit.currentPath,
        )

    def _fill(self, run: TrainingRun) -> None:
        ui = self.ui
        ui.datasetEdit.currentPath = run.dataset
        ui.nameEdit.text = run.name
        ui.presetBox.currentIndex = ui.presetBox.findData(run.preset)
        ui.deviceBox.currentIndex = ui.deviceBox.findData(run.device)
        ui.configEdit.currentPath = run.config

    def _refresh(self, *_changed: object) -> None:
        idle = self.setup.ready and self._command is None
        self.ui.form.enabled = self.ui.trainButton.enabled = idle
        self.ui.continueButton.enabled = idle and self._chosen().isUnfinished(default_library())
        self.progressRow.display(self._progress, self._cancelling)

    def _start(self, resume: bool) -> None:
        run, library = self._chosen(), default_library()
        self.ui.summaryText.clear()
        self.ui.summaryText.hide()
        try:
            arguments = run.arguments(library, resume)
        except BapmosError as error:
            self.statusLabel.text = str(error)
            return
        question = _("Discard the unfinished training of this name, and start again?")
        if not resume and run.isUnfinished(library) and not confirmYesNoDisplay(question):
            return
        qt.QSettings().setValue(_LAST_RUN, json.dumps(asdict(run)))
        self._command = EngineCommand(
            arguments, self._onProgress, self._onFinished, onNote=self._addToSummary
        )
        self._progress, self._cancelling = Progress(_("Starting"), 0, 0), False
        self.statusLabel.text = ""
        self._refresh()
        self._command.start()

    def _cancel(self) -> None:
        if self._command is not None:
            self._cancelling = True
            self._command.cancel()
            self._refresh()

    def _onProgress(self, progress: Progress) -> None:
        self._progress = progress
        self.progressRow.display(progress, self._cancelling)

    def _onFinished(self, outcome: Outcome) -> None:
        self._command = self._progress = None
        self._refresh()
        if outcome.succeeded:
            message = _("'{name}' is trained, and listed in the BAPMOS module.")
            lines = [message.format(name=self._chosen().name)]
            self._addToSummary(outcome.result["summary"])
        else:
            # The engine names its options, where this panel has buttons.
            cause = outcome.error or _("Cancelled.")
            lines = [cause.replace("--resume", _("Continue")).replace("--force", _("Train"))]
            if outcome.cancelled and self.ui.continueButton.enabled:
                lines.append(_("Continue goes on from where it stopped."))
        self.statusLabel.text = " ".join(lines)

    def _addToSummary(self, text: str) -> None:
        self.ui.summaryText.appendPlainText(text)
        self.ui.summaryText.moveCursor(qt.QTextCursor.Start)
        self.ui.summaryText.show()
