"""What every decoder that is tuned on one dataset shares: slices, embeddings, folds, locators."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bapmos.datasets.dataset import Case, Dataset, open_dataset
from bapmos.model.backbone import open_backbone
from bapmos.model.closeup import CLOSEUP
from bapmos.model.device import choose_device
from bapmos.model.embedder import Embedder
from bapmos.model.locator import Locator
from bapmos.progress import Reporter
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.closeup import closeup_trainer
from bapmos.training.corpus import Corpus, encode_corpus, read_corpus
from bapmos.training.examples import Example
from bapmos.training.folds import Fold, make_folds
from bapmos.training.locators import joined_locator, locator_trainer, roughs_on, trained_locator
from bapmos.training.loop import at_most
from bapmos.training.settings import Settings
from bapmos.training.validation import Roughs, Validation

# More slices than this add time to every epoch, and little to the objective.
_VALIDATION_SLICES = 120
# The close-up locator's steps for each of the locator's, which cost twice as much.
_CLOSEUP_STEPS = 1.6


@dataclass(eq=False)
class Ground:
    """`corpus` has every case but the test patients'. `locators` has each fold's, once laid."""

    data: Dataset
    settings: Settings
    corpus: Corpus
    folds: Sequence[Fold]
    locators: list[Locator | None] = field(default_factory=list)
    roughs: list[Roughs] = field(default_factory=list)

    @classmethod
    def read(
        cls,
        dataset: str | Path | Dataset,
        settings: Settings,
        backbone: str | Path | None = None,
        device: str = "auto",
    ) -> "Ground":
        """Read and check everything. Nothing is encoded or trained yet."""
        data = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
        cases = [case for case in data.cases if case.split != "test"]
        folds, chosen = make_folds(cases), choose_device(device)
        size = settings.input_size_for(case.grid for case in cases)
        embedder = Embedder(open_backbone(backbone), size, chosen)
        learned = {name for case in cases if case.split == "train" for name in case.contoured}
        organs = tuple(organ for organ in data.organs if organ.name in learned)
        return cls(data, settings, read_corpus(organs, cases, embedder, settings), folds)

    @property
    def tests(self) -> list[Case]:
        """The cases that nothing learns from or is chosen on."""
        return [case for case in self.data.cases if case.split == "test"]

    @property
    def left_out(self) -> int:
        """How many cases cannot be used."""
        return len({problem.case for problem in self.data.problems if problem.left_out})

    def fingerprint(self, *choices: object) -> str:
        """Changes with the data, the settings and any other `choices`."""
        text = f"{self.settings} {self.corpus.fingerprint} {choices}"
        return hashlib.sha256(text.encode()).hexdigest()

    def announce(self, notify: Callable[[str], None]) -> None:
        """Say what cannot be used, and where the work runs. No line names a case."""
        if others := sum(not problem.left_out for problem in self.data.problems):
            notify(f"Problems in the dataset: {others}. Run 'bapmos info' on it to see them.")
        if self.left_out:
            notify(f"Cases left out: {self.left_out}. Run 'bapmos info' on it to see why.")
        for organ in self.data.organs:
            patients = {case.patient for case in self.corpus.cases if organ.name in case.contoured}
            if organ not in self.corpus.organs:
                notify(f"{organ.name} is left out of the model: no training case contours it.")
            elif len(patients) == 1:
                notify(f"{organ.name} is contoured in one patient only, so it cannot be tested.")
        notify(f"Training on the {self.corpus.embedder.device.description}.")

    def lay(self, checkpoints: Checkpoints, report: Reporter) -> None:
        """Encode the slices, and train each fold's locator, whose prompts reward the bandit."""
        encode_corpus(self.corpus, self.learners, self.settings.copies, report)
        for number, fold in enumerate(self.folds):
            # The folds are joined in the end, so they share the work.
            steps = -(-self.settings.locator_steps // len(self.folds))
            locator = self._locator(number, fold.learn, steps, checkpoints, report)
            self.locators.append(locator)
        self.ask_locators()

    def ask_locators(self) -> None:
        """Have each fold's locator prompt every other slice on which the fold is validated."""
        self.roughs = []
        for fold, locator in zip(self.folds, self.locators, strict=True):
            used = locator if self.settings.realistic else None
            found = roughs_on(self.corpus, used, self.watched(fold)) if used else {}
            self.roughs.append({(n, organ): rough for (n, organ), rough in found.items() if n % 2})

    def validation(self, number: int, settings: Settings) -> Validation:
        """The numbered fold's held-out slices, with the prompts that `settings` call for."""
        roughs = self.roughs[number] if settings.realistic else {}
        return Validation(self.corpus, self.watched(self.folds[number]), roughs, settings)

    def final_locator(self, checkpoints: Checkpoints, report: Reporter) -> Locator | None:
        """The only fold's locator, or the folds' beside one trained on all their patients."""
        if len(self.folds) == 1:
            return self.locators[0]
        steps = self.settings.locator_steps
        whole = self._locator(len(self.folds), self.learners, steps, checkpoints, report)
        return whole and joined_locator([whole, *filter(None, self.locators)])

    def closeups(self, checkpoints: Checkpoints, report: Reporter) -> list[Locator | None]:
        """Each fold's close-up locator, the model's last. Only volumes and agents use one."""
        steps, count = math.ceil(_CLOSEUP_STEPS * self.settings.locator_steps), len(self.folds)
        if not (steps and (self.corpus.volumes or self.settings.agent_episodes)):
            return [None] * count
        shares = [(fold.learn, steps) for fold in self.folds]
        if count > 1:
            # The folds' serve only to calibrate and score, so they share half of the work.
            shares = [(fold.learn, -(-steps // (2 * count))) for fold in self.folds]
            shares.append((tuple(self.learners), -(-steps // 2)))
        spec = replace(CLOSEUP, mirror=self.corpus.locator_spec([self.learners]).mirror)
        found: list[Locator | None] = []
        for number, (cases, own) in enumerate(shares):
            trainer = closeup_trainer(self.corpus, spec, cases, own, self.settings.seed + number)
            stage = f"Training the close-up{self.label(number)}"
            run = partial(checkpoints.run, f"closeup-{number}", trainer, stage, report)
            found.append(trained_locator(self.corpus, cases, trainer, run))
        return found

    def watched(self, fold: Fold) -> list[Example]:
        """The slices on which a fold is validated."""
        examples = [copies[0] for copies in self.corpus.of_cases(fold.watch)]
        return at_most(examples, _VALIDATION_SLICES) if self.settings.thin_volumes else examples

    def label(self, number: int) -> str:
        """What follows a stage's name for the numbered fold, or for one past the last."""
        count = len(self.folds)
        if number == count:
            return " on everyone"
        return f", fold {number + 1} of {count}" if count > 1 else ""

    @property
    def learners(self) -> list[int]:
        """The cases that any fold learns from."""
        return sorted({number for fold in self.folds for number in fold.learn})

    def _locator(
        self,
        number: int,
        cases: Sequence[int],
        steps: int,
        checkpoints: Checkpoints,
        report: Reporter,
    ) -> Locator | None:
        if not steps:
            return None
        spec = self.corpus.locator_spec([fold.learn for fold in self.folds])
        seed = self.settings.seed + 1000 * number
        trainer = locator_trainer(self.corpus, spec, cases, steps, seed)
        stage = f"Training the locator{self.label(number)}"
        run = partial(checkpoints.run, f"locator-{number}", trainer, stage, report)
        return trained_locator(self.corpus, cases, trainer, run)
