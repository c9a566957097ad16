"""What the engine still needs on this computer, and the steps that fetch it."""

import importlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import slicer
import slicer.packaging
from packaging.requirements import Requirement
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from bapmos.progress import Progress
from BAPMOSLib.EngineCommand import EngineCommand, Outcome

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_TORCH = {"torch", "torchvision"}
_PIP = "BAPMOSLib.InstallerChild"


@dataclass(frozen=True)
class Needs:
    """What is missing. `torch` stands for torch and torchvision; `packages` are the others."""

    torch: bool
    packages: tuple[str, ...]
    weights: bool

    @property
    def anyPackage(self) -> bool:
        """Whether pip has work to do."""
        return self.torch or bool(self.packages)


@dataclass(frozen=True)
class Files:
    """Where an offline installation takes what it needs from."""

    wheels: Path | None = None
    weights: Path | None = None


@dataclass(frozen=True)
class _Step:
    module: str
    arguments: list[str]


class Installer:
    """Installs in child processes, one step after another, and tells `observers` of any change.

    `progress` is None unless it is at work. `outcome` is how the last installation ended.
    """

    def __init__(self, requirements: Sequence[Requirement] | None = None) -> None:
        self._requirements = requirements or slicer.packaging.load_requirements(_REQUIREMENTS)
        self._steps: list[_Step] = []
        self._command: EngineCommand | None = None
        self.observers: list[Callable[[], None]] = []
        self.progress: Progress | None = None
        self.outcome = Outcome()
        self.cancelling = False

    def needs(self) -> Needs:
        """What is missing now, by the packages' metadata: none of them is imported."""
        importlib.invalidate_caches()
        missing = [each for each in self._requirements if not slicer.packaging.pip_check(each)]
        return Needs(
            torch=any(each.name in _TORCH for each in missing),
            packages=tuple(str(each) for each in missing if each.name not in _TORCH),
            weights=not _weightsAtHand(),
        )

    def start(self, files: Files | None = None) -> None:
        """Install what is missing: from `files` and with no network, or else by downloading."""
        self.cancelling = False
        self._report(Progress(_("Starting"), 0, 0))
        try:
            self._steps = self._plan(files)
        except BapmosError as error:
            self._end(Outcome(error=str(error)))
        else:
            self._advance(Outcome())

    def cancel(self) -> None:
        """Stop as soon as that leaves nothing half installed. Finished steps are kept."""
        if self.progress is not None:
            self.cancelling = True
            if self._command is not None:
                self._command.cancel()
            self._report(self.progress)

    def close(self) -> None:
        """Stop, because Slicer is closing."""
        if self._command is not None:
            self._command.close()

    def _plan(self, files: Files | None) -> list[_Step]:
        if slicer.packaging.isPipInstallInProgress():
            raise BapmosError(_("Another module is installing packages. Wait for it to finish."))
        needs = self.needs()
        everything = [str(each) for each in self._requirements]
        steps = []
        if files is None:
            if needs.torch:
                steps.append(_torchStep())
            if needs.packages:
                steps.append(_Step(_PIP, ["pip", *everything]))
        elif needs.anyPackage:
            if files.wheels is None or not any(files.wheels.glob("*.whl")):
                raise BapmosError(_("No wheels were found. Choose the folder of .whl files."))
            source = ["--no-index", f"--find-links={files.wheels}"]
            steps.append(_Step(_PIP, ["pip", *source, *everything]))
        if needs.weights:
            if files is not None and (files.weights is None or not files.weights.is_file()):
                raise BapmosError(_("No weights were found. Choose SAM's weights file."))
            steps.append(_Step("bapmos", ["weights", *([str(files.weights)] if files else [])]))
        return steps

    def _advance(self, last: Outcome) -> None:
        if not last.succeeded:
            self._end(last)
        elif not self._steps:
            # Other weights, such as MedSAM's, import well but do not stand in for stock SAM.
            other = _("That file is not stock SAM. Choose model.safetensors of sam-vit-base.")
            self._end(last if _weightsAtHand() else Outcome(error=other))
        elif self.cancelling:
            self._end(Outcome(cancelled=True))
        else:
            step = self._steps.pop(0)
            self._command = EngineCommand(step.arguments, self._report, self._advance, step.module)
            self._command.start()

    def _end(self, outcome: Outcome) -> None:
        self._command, self.outcome = None, outcome
        self._report(None)

    def _report(self, progress: Progress | None) -> None:
        self.progress = progress
        for observer in list(self.observers):
            observer()


def _weightsAtHand() -> bool:
    try:
        from bapmos.model.weights import weights_at_hand

        return weights_at_hand()
    except ModuleNotFoundError:  # finding them takes a package that is still to be installed
        return False


def _torchStep() -> _Step:
    """The PyTorch extension's choice of torch for this computer.

    Its own `installTorch` cannot be cancelled and imports torch into Slicer, so it only prepares
    light-the-torch and names the versions, and our child runs that.
    """
    if not hasattr(slicer.modules, "pytorchutils"):
        raise BapmosError(
            _(
                "The PyTorch extension is missing. Add it in the Extensions Manager and restart "
                "Slicer, or install from files."
            )
        )
    logic = importlib.import_module("PyTorchUtils").PyTorchUtilsLogic
    try:
        logic.getCompatibleComputationBackends()
        _install, *arguments = logic._getPipInstallArguments()
    except Exception as error:
        logging.info("BAPMOS: the PyTorch extension failed.", exc_info=True)
        raise BapmosError(
            _(
                "The PyTorch extension could not prepare the download. Check the connection, "
                "install PyTorch in the PyTorch Utils module, or install from files."
            )
        ) from error
    return _Step(_PIP, ["light_the_torch", *arguments])
