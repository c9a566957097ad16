"""What lets a run go on after it was stopped."""

import io
import pickle
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import torch

from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file
from bapmos.progress import Reporter, Stopwatch

SAVE_EVERY_SECONDS = 15.0


class Trainer(Protocol):
    """Something that learns in steps."""

    step: int
    steps: int

    @property
    def finished(self) -> bool: ...
    def advance(self) -> Mapping[str, Any]: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


def checkpoint_folder(model: Path) -> Path:
    """Where the unfinished run that is to become `model` is kept."""
    model = model.resolve()
    return model.with_name(f"{model.name}.checkpoint")


class Checkpoints:
    """One file for each trainer of the run whose data and settings are `fingerprint`.

    With no `folder`, nothing is kept.
    """

    def __init__(self, folder: Path | None, fingerprint: str = "", resume: bool = True) -> None:
        self._folder, self._fingerprint = folder, fingerprint
        self._saved_at = time.monotonic()
        if not resume:
            self.clear()
        for path in folder.glob("*.pt") if folder else ():
            self._load(path)

    def run(self, name: str, trainer: Trainer, stage: str, report: Reporter) -> None:
        """Bring `trainer` to its end, from wherever it was last saved."""
        path = self._folder and self._folder / f"{name}.pt"
        if path and path.exists():
            trainer.restore(self._load(path))
        stopwatch = Stopwatch(stage, trainer.steps, report, trainer.step)
        while not trainer.finished:
            details = trainer.advance()
            due = time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS
            if path and (due or trainer.finished):
                self._save(path, trainer.state())
            stopwatch(trainer.step, details)

    def keep(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What `compute` gives, or gave before. For work too bulky to save part of the way."""
        path = self._folder and self._folder / f"{name}.pt"
        if path and path.exists():
            return self._load(path)
        state = compute()
        if path:
            self._save(path, state)
        return state

    def clear(self) -> None:
        """Forget the run."""
        if self._folder and self._folder.exists():
            shutil.rmtree(self._folder)

    def _save(self, path: Path, state: dict[str, Any]) -> None:
        # Through memory, since torch's own writer hides a full disk behind a RuntimeError.
        stream = io.BytesIO()
        torch.save({"fingerprint": self._fingerprint, "state": state}, stream)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with whole_file(path, overwrite=True) as temporary:
            temporary.write_bytes(stream.getbuffer())
        self._saved_at = time.monotonic()

    def _load(self, path: Path) -> dict[str, Any]:
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise BapmosError(f"{path} is damaged. Delete it and resume again.") from error
        if stored["fingerprint"] != self._fingerprint:
            raise BapmosError(
                f"The unfinished run in {self._folder} had other data or settings. Resume with the"
                " same ones, or start again with --force in place of --resume."
            )
        return stored["state"]
