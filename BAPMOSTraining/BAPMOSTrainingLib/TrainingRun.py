"""What the user chose for one training or search, and the command that it amounts to."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from bapmos.errors import BapmosError
from bapmos.model.library import new_model
from BAPMOSLib.Translation import tr as _


@dataclass(frozen=True)
class SearchPlan:
    """The budget is `trials` or `minutes`. Without `storage`, the search keeps a journal file."""

    strategy: str = "tpe"
    trials: int | None = 20
    minutes: int | None = None
    storage: str = ""
    study: str = ""

    def options(self) -> dict[str, Any]:
        """The options of `bapmos search`, by name."""
        if self.storage:
            _checkStorage(self.storage)
        budget = {"strategy": self.strategy, "trials": self.trials, "minutes": self.minutes}
        return budget | ({"storage": self.storage, "study": self.study} if self.storage else {})


@dataclass(frozen=True)
class TrainingRun:
    """`name` becomes the model's folder in the library. What is empty is left to the preset."""

    dataset: str
    name: str
    preset: str = "default"
    backbone: str = ""
    device: str = "auto"
    policy: str = ""
    epochs: int | None = None
    inputSize: int | None = None
    seed: int | None = None
    config: str = ""
    agent: bool = True
    search: SearchPlan | None = None

    @classmethod
    def fromJson(cls, fields: Mapping[str, Any]) -> "TrainingRun":
        """The run of which `dataclasses.asdict` made `fields`."""
        return cls(**{**fields, "search": fields["search"] and SearchPlan(**fields["search"])})

    def workFolder(self, library: Path) -> Path:
        """Where the run keeps what lets it go on. The trainer's own name for it needs torch."""
        return library / f"{self.name}.{'search' if self.search else 'checkpoint'}"

    def discardWork(self, library: Path) -> None:
        if self.workFolder(library).exists():
            shutil.rmtree(self.workFolder(library))

    def arguments(self, library: Path) -> list[str]:
        """The arguments of `bapmos` that start the run, or go on from its `workFolder`.

        Raises BapmosError if a choice is missing or unusable.
        """
        dataset, model = datasetFolder(self.dataset), new_model(library, self.name)
        if self.search:
            options = {"out": self.workFolder(library), **self.search.options()}
            return ["search", str(dataset), *_flags(options), *self._recipe()]
        resume = ["--resume"] if self.workFolder(library).exists() else []
        return ["train", str(dataset), f"--out={model}", *self._recipe(), *resume]

    def estimateArguments(self, scratch: Path) -> list[str]:
        """The arguments that forecast the training's time. It needs no name yet."""
        dataset = str(datasetFolder(self.dataset))
        return ["train", dataset, f"--out={scratch}", *self._recipe(), "--estimate"]

    def _recipe(self) -> list[str]:
        options = {
            "preset": self.preset,
            "backbone": self.backbone,
            "device": self.device,
            "policy": self.policy,
            "epochs": self.epochs,
            "input-size": self.inputSize,
            "seed": self.seed,
            "config": self.config and Path(self.config).absolute(),
        }
        return _flags(options) + ([] if self.agent else ["--no-agent"])


def datasetFolder(text: str) -> Path:
    """The folder that the user named. No name does not mean the working folder."""
    if not (text and Path(text).is_dir()):
        raise BapmosError(_("The folder of cases was not found. Choose one under Data."))
    return Path(text).absolute()


def _flags(options: Mapping[str, Any]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items() if value not in ("", None)]


def _checkStorage(url: str) -> None:
    """A password here would be saved with the choices, and be seen in the list of processes."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme == "postgresql" and parts.path.strip("/")
    except ValueError:
        usable = False
    account, at, _server = url.partition("://")[2].rpartition("@")
    if (at and ":" in account) or "password" in parse_qs(url.partition("?")[2].casefold()):
        raise BapmosError(_("The database's address holds a password. Move it to Password."))
    if not usable:
        raise BapmosError(_("That is no database's address. Write postgresql://user@host/name."))
