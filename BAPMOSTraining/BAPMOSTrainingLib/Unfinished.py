"""The runs that were started and have not reached the library."""

import contextlib
import hashlib
import json
import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file
from BAPMOSLib.Translation import tr as _
from BAPMOSTrainingLib.Curves import Curves
from BAPMOSTrainingLib.TrainingRun import TrainingRun

if TYPE_CHECKING:
    from filelock import BaseFileLock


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
    """Kept in a file of the user's, not in the scene: a run outlasts both a scene and Slicer.

    The user's other Slicers share the file. Each holds a lock for the run that it has going.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self._runs = self._read()
        self._held: BaseFileLock | None = None

    @property
    def latest(self) -> Started | None:
        """The last run that no other Slicer has going, or has finished meanwhile."""
        free = (s for s in reversed(self._runs) if not (s.model.exists() or self._elsewhere(s)))
        return next(free, None)

    def rivalOf(self, started: Started) -> Started | None:
        """The unfinished run that is to become the same model."""
        return next((each for each in self._runs if each.model == started.model), None)

    def checkFree(self, started: Started) -> None:
        """Raises BapmosError if another Slicer is making the same model."""
        if self._elsewhere(started):
            message = _("'{name}' is being made in another Slicer. Wait, or choose another name.")
            raise BapmosError(message.format(name=started.run.name))

    def claim(self, started: Started) -> None:
        """Keep other Slicers from `started`, until `release` or the end of this one."""
        self.checkFree(started)
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            # Another Slicer holds the lock for an instant whenever it looks.
            self._held = _locked(self._lockFile(started), seconds=1)

    def release(self) -> None:
        if self._held:
            self._held.release()
            self._held = None

    def keep(self, started: Started) -> None:
        """Make `started`, as it is now, the latest."""
        self._replace(started.model, [started])

    def forget(self, started: Started) -> None:
        self._replace(started.model, [])

    def _read(self) -> list[Started]:
        try:
            runs = [
                Started(TrainingRun.fromJson(s["run"]), Path(s["library"]), Curves(**s["curves"]))
                for s in json.loads(self._file.read_bytes())
            ]
        except (OSError, ValueError, LookupError, TypeError):
            return []
        return [each for each in runs if not each.model.exists()]

    def _replace(self, model: Path, new: list[Started]) -> None:
        def changed(runs: list[Started]) -> list[Started]:
            return [each for each in runs if each.model != model] + new

        self._runs = changed(self._runs)
        # From the file, which may have gained another Slicer's runs.
        text = json.dumps([asdict(each) for each in changed(self._read())], default=str)
        # On a full disk the run can still be continued, for as long as Slicer stays open.
        with contextlib.suppress(BapmosError, OSError), whole_file(self._file, True) as temporary:
            temporary.touch(0o600)  # The path of the cases may name a patient.
            temporary.write_text(text, "utf-8")

    def _lockFile(self, started: Started) -> Path:
        digest = hashlib.sha256(ascii(str(started.model).casefold()).encode()).hexdigest()
        return self._file.with_suffix(f".{digest[:16]}.lock")

    def _elsewhere(self, started: Started) -> bool:
        file = self._lockFile(started)
        if not file.exists() or (self._held and Path(self._held.lock_file) == file):
            return False
        try:
            _locked(file, seconds=0).release()
        except (OSError, ImportError) as error:
            return isinstance(error, TimeoutError)
        return False


def _locked(file: Path, seconds: float) -> "BaseFileLock":
    from filelock import FileLock  # The panel must open before anything is installed.

    logging.getLogger("filelock").setLevel(logging.INFO)  # Or each look adds to Slicer's log.
    lock = FileLock(file, timeout=seconds)
    lock.acquire()
    return lock
