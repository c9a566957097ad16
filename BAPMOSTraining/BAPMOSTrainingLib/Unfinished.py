"""The runs that were started and have not reached the library."""

import contextlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file
from BAPMOSTrainingLib.Curves import Curves
from BAPMOSTrainingLib.TrainingRun import TrainingRun


@dataclass(frozen=True, eq=False)
class Started:
    """A run towards `library`, and what it has shown so far."""

    run: TrainingRun
    library: Path
    curves: Curves = field(default_factory=Curves)

    @property
    def model(self) -> Path:
        return self.library / self.run.name


class Unfinished:
    """Kept in a file of the user's, not in the scene: a run outlasts both a scene and Slicer."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._runs: list[Started] = []
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            self._runs = [
                Started(TrainingRun.fromJson(s["run"]), Path(s["library"]), Curves(**s["curves"]))
                for s in json.loads(file.read_bytes())
            ]
        self._runs = [each for each in self._runs if not each.model.exists()]

    @property
    def latest(self) -> Started | None:
        return self._runs[-1] if self._runs else None

    def rivalOf(self, started: Started) -> Started | None:
        """The unfinished run that is to become the same model."""
        return next((each for each in self._runs if each.model == started.model), None)

    def keep(self, started: Started) -> None:
        """Make `started`, as it is now, the latest."""
        self._runs = [*(each for each in self._runs if each.model != started.model), started]
        self._save()

    def forget(self, started: Started) -> None:
        self._runs = [each for each in self._runs if each.model != started.model]
        self._save()

    def _save(self) -> None:
        text = json.dumps([asdict(each) for each in self._runs], default=str)
        # On a full disk the run can still be continued, for as long as Slicer stays open.
        with contextlib.suppress(BapmosError, OSError), whole_file(self._file, True) as temporary:
            temporary.touch(0o600)  # The path of the cases may name a patient.
            temporary.write_text(text, "utf-8")
