"""From a dataset to the comparison's findings."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from filelock import Timeout

from bapmos.datasets.dataset import Dataset
from bapmos.datasets.splits import SPLITS
from bapmos.errors import BapmosError
from bapmos.model.backbone import open_backbone
from bapmos.progress import Reporter, labelled
from bapmos.study.compare import nnunet
from bapmos.study.compare.bench import Bench, primary_organ, read_tests
from bapmos.study.compare.design import Design, Run, splits_of
from bapmos.study.compare.notebook import Notebook, Record
from bapmos.study.compare.resnet_unet import imagenet_weights
from bapmos.study.compare.rows import Row
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.decoder import Diverged
from bapmos.training.ground import Ground
from bapmos.training.settings import Settings


class Comparison:
    """The chosen `rows` of a `design`, kept in the folder `out`. Making one checks everything."""

    def __init__(
        self,
        dataset: Dataset,
        out: Path,
        design: Design,
        rows: Sequence[Row],
        backbone: str | Path | None = None,
        device: str = "auto",
        force: bool = False,
    ) -> None:
        # Scores without prompts need a locator under any preset, and nothing needs an agent.
        steps = design.settings.locator_steps or Settings.locator_steps
        settings = replace(design.settings, locator_steps=steps, agent_episodes=0)
        self.design, self.splits = replace(design, settings=settings), splits_of(dataset)
        self._backbone, self._device, self._force = backbone, device, force
        self._notebook, self._runs = Notebook(out), self.design.runs(rows, len(self.splits))
        if not self._runs:
            needed = sorted({option for row in rows if (option := design.obstacle(row))})
            raise BapmosError(f"No chosen row can run. Give {' or '.join(needed) or 'other rows'}.")
        if design.nnunet_epochs:
            nnunet.check(design.nnunet_epochs)
        self.ground = self._read(0, backbone)
        self._check_contours()
        self._identities = {
            "study": self.ground.fingerprint(read_tests(self.ground).fingerprint),
            "precision": self.ground.corpus.embedder.device.precision,
        }
        if design.medsam:
            self._identities["medsam"] = open_backbone(design.medsam).identity
        self._notebook.check(self._identities, force)
        self._laid: tuple[tuple[int, bool], Bench] | None = None

    @property
    def pending(self) -> list[Run]:
        """The chosen runs that are not finished."""
        return [run for run in self._runs if self._force or not self._notebook.read(run.name)]

    def records(self, row: Row) -> list[tuple[Run, Record]]:
        """The row's finished runs, chosen this time or not. Those that diverged have no scores."""
        runs = self.design.runs([row], len(self.splits))
        return [(run, record) for run in runs if (record := self._notebook.read(run.name))]

    def run(self, progress: Reporter) -> None:
        """Finish every chosen run, leaving to other processes those that they have begun."""
        if any(run.row.method == "unet" for run in self.pending):
            imagenet_weights()
        self._notebook.begin(self._identities, self._force)
        self._force = False
        # One split's slices are in memory at a time, and one backbone's embeddings.
        runs = sorted(self.pending, key=lambda run: (run.split, run.row.medsam))
        for wait in (False, True):
            for done, run in enumerate(runs):
                with contextlib.suppress(Timeout), self._notebook.workplace(run.name, wait) as work:
                    if not self._notebook.read(run.name):
                        label = f"{run.row.name}, run {done + 1} of {len(runs)}"
                        self._notebook.write(
                            run.name, self._try(run, work, labelled(progress, label))
                        )

    def _check_contours(self) -> None:
        organs = self.ground.corpus.organs
        if any(run.row.single for run in self._runs):
            organs = (organs[primary_organ(organs)],)
        for data in self.splits:
            parts = [{o for c in data.cases if c.split == s for o in c.contoured} for s in SPLITS]
            if not any(all(organ.name in part for part in parts) for organ in organs):
                raise BapmosError(
                    f"{organs[0].name} is not contoured in the training, validation and test"
                    " patients alike. Contour it in more patients, or state another split."
                )
        if len({case.grid.unit for case in self.splits[0].cases}) > 1:
            raise BapmosError(
                "Only some cases have a known spacing, so their distances do not compare. Give the"
                " others theirs, or leave them out; 'bapmos info' lists them."
            )

    def _try(self, run: Run, work: Path, report: Reporter) -> Record:
        try:
            return self._perform(run, work, report)
        except Diverged:
            return {"diverged": True}

    def _perform(self, run: Run, work: Path, report: Reporter) -> Record:
        row, settings, bench = run.row, run.settings, self._bench(run, report)
        checkpoints = Checkpoints(work)
        searched: Record = {}
        if row.method == "search":
            with self._notebook.workplace(f"{row.name}.split-{run.split}", keep=True) as folder:
                winner, searched = bench.search(row.name, self.design.trials, folder, report)
            settings = replace(winner, seed=settings.seed)
        started = time.monotonic()
        match row.method:
            case "stock":
                record = bench.stock()
            case "locator":
                record = bench.locator()
            case "unet":
                record = bench.unet(settings, checkpoints, report)
            case "nnunet":
                record = bench.nnunet(self.design.nnunet_epochs or 0, work, report)
            case _:
                record = bench.tuned(row, settings, checkpoints, report)
        organs = [organ.name for organ in bench.ground.corpus.organs]
        return record | searched | {"organs": organs, "seconds": time.monotonic() - started}

    def _bench(self, run: Run, report: Reporter) -> Bench:
        key = run.split, run.row.medsam
        if self._laid is None or self._laid[0] != key:
            self._laid = None
            ground = self._read(run.split, self.design.medsam if key[1] else self._backbone)
            with self._notebook.workplace(f"ground-{run.split}{'-medsam' * key[1]}") as work:
                self._laid = key, Bench.lay(ground, Checkpoints(work), report)
        return self._laid[1]

    def _read(self, split: int, backbone: str | Path | None) -> Ground:
        return Ground.read(self.splits[split], self.design.settings, backbone, self._device)
