"""Train: the time that it will take, and the plots while it runs."""

import tempfile
import uuid
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from BAPMOSLib.EngineCommand import Outcome
from BAPMOSLib.ProgressRow import duration
from BAPMOSTrainingLib.Charts import LineChart, Series, ShareChart
from BAPMOSTrainingLib.Curves import Curves
from BAPMOSTrainingLib.Tables import plainTip
from BAPMOSTrainingLib.TrainingRun import TrainingRun

if TYPE_CHECKING:
    from BAPMOSTrainingLib.TrainingPanel import TrainingPanel


class TrainTab:
    def __init__(self, panel: "TrainingPanel") -> None:
        self._panel, self._ui = panel, panel.ui
        self._estimated: TrainingRun | None = None
        ui = panel.ui
        self.lossChart, self.msdChart = LineChart(_("epoch")), LineChart(_("epoch"))
        self.shareChart = ShareChart(_("Prompts chosen"), [_("Box"), _("Point"), _("Both")])
        self.lossChart.toolTip = self.msdChart.toolTip = _("A line for each fold. Lower is better.")
        self.shareChart.toolTip = _("How often each organ's bandit has chosen each kind of prompt.")
        grid = ui.chartsWidget.layout()
        grid.addWidget(self.lossChart, 0, 0)
        grid.addWidget(self.msdChart, 0, 1)
        grid.addWidget(self.shareChart, 1, 0, 1, 2)
        ui.estimateButton.connect("clicked()", panel.guarded(self._estimate))
        ui.trainButton.connect("clicked()", panel.guarded(lambda: panel.start(search=None)))

    def refresh(self) -> None:
        ui = self._ui
        ui.trainButton.enabled = ui.estimateButton.enabled = self._panel.idle
        ui.trainActions.visible = not self._panel.job.busy
        ui.estimateLabel.visible = self._estimated == self._recipe()

    def plot(self, curves: Curves) -> None:
        self._ui.chartsWidget.visible = bool(curves.epochs)
        self.lossChart.plot(_("Loss"), [Series(points) for points in curves.series("loss")])
        title = ", ".join(filter(None, [_("Validation MSD"), curves.unit]))
        self.msdChart.plot(title, [Series(points) for points in curves.series("msd")])
        self.shareChart.plot(curves.shares())

    def _recipe(self) -> TrainingRun:
        """What an estimate holds for."""
        return replace(self._panel.recipe.chosen(), name="")

    def _estimate(self) -> None:
        def finish(outcome: Outcome) -> None:
            if outcome.succeeded:
                self._estimated, label = recipe, self._ui.estimateLabel
                label.text = _("Takes {time}").format(time=duration(outcome.result["seconds"]))
                label.toolTip = plainTip(outcome.result["summary"])
            self._panel.say(outcome.error or "")

        recipe = self._recipe()
        arguments = recipe.estimateArguments(Path(tempfile.gettempdir(), uuid.uuid4().hex))
        self._panel.job.start(_("Timing a few steps on this computer"), arguments, finish)
