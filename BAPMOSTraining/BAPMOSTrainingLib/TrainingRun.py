"""What the user chose for one training, and the command that it amounts to."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from bapmos.errors import BapmosError

_FORBIDDEN = '<>:"/\\|?*'
_CHECKPOINT = ".checkpoint"
"""The trainer's ending for an unfinished run. Its module needs torch, so it is not imported."""


@dataclass(frozen=True)
class TrainingRun:
    """`name` becomes the model's folder in the library. `config` is a TOML file, if any."""

    dataset: str
    name: str
    preset: str = "default"
    device: str = "auto"
    config: str = ""

    def isUnfinished(self, library: Path) -> bool:
        """Whether an interrupted run of this name can be continued."""
        return (library / f"{self.name}{_CHECKPOINT}").is_dir()

    def arguments(self, library: Path, resume: bool = False) -> list[str]:
        """The arguments of `bapmos`. Unless they `resume` an unfinished run, they discard it.

        Raises BapmosError if a choice is missing or unusable.
        """
        if not (self.dataset and Path(self.dataset).is_dir()):
            raise BapmosError("The folder of cases was not found. Choose one that exists.")
        model = library / self._checkedName()
        if model.exists():
            raise BapmosError(f"The library already has '{self.name}'. Choose another name.")
        return [
            *("train", str(Path(self.dataset).absolute()), f"--out={model}"),
            *(f"--preset={self.preset}", f"--device={self.device}"),
            *([f"--config={Path(self.config).absolute()}"] if self.config else []),
            *(["--resume" if resume else "--force"] if self.isUnfinished(library) else []),
        ]

    def _checkedName(self) -> str:
        # Sites share models, so the name must suit every system's folders.
        name = self.name
        if not name:
            raise BapmosError("The model has no name. Give it one.")
        if (
            name != name.strip(". ")
            or name.casefold().endswith(_CHECKPOINT)
            or not name.isprintable()
            or set(name) & set(_FORBIDDEN)
            or PureWindowsPath(name).is_reserved()
        ):
            raise BapmosError(
                f"'{name}' cannot name a model. Use letters, digits, spaces and hyphens."
            )
        return name
