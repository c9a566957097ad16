"""One worker's part in a search: it takes trials until the budget is met."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import optuna
from optuna.samplers import BaseSampler, PartialFixedSampler, RandomSampler
from optuna.storages import BaseStorage
from optuna.trial import Trial, TrialState

from bapmos.errors import BapmosError
from bapmos.progress import Progress, Reporter
from bapmos.report.content import TrialRecord
from bapmos.searching.ledger import Ledger
from bapmos.searching.space import Params, Space, with_params
from bapmos.searching.strategies import STRATEGIES, Turn
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.decoder import Diverged
from bapmos.training.fitting import fit_folds, objective
from bapmos.training.ground import Ground
from bapmos.training.settings import Settings

_WAIT_SECONDS = 1.0
_PRUNING_START = 3


@dataclass(frozen=True)
class Plan:
    """What every worker of a search must agree on. `settings` are a trial's, before its values.

    A trial may be stopped from epoch `prune_from` on.
    """

    strategy: str
    space: Space
    settings: Settings
    prune_from: int | None = None


class Worker:
    """Joins the study `name`, or starts it with `startup` trials planned ahead."""

    def __init__(
        self, ground: Ground, plan: Plan, storage: BaseStorage, name: str, startup: int
    ) -> None:
        self._ground, self._plan = ground, plan
        pruner = optuna.pruners.MedianPruner(_PRUNING_START, plan.prune_from or 0)
        study = optuna.create_study(
            storage=storage, study_name=name, direction="minimize", load_if_exists=True,
            pruner=pruner, sampler=RandomSampler(),
        )  # fmt: skip
        self._fingerprint = ground.fingerprint(plan.strategy, plan.settings)
        if "search" not in study.user_attrs:
            study.set_user_attr("search", {"fingerprint": self._fingerprint, "startup": startup})
        self.ledger = Ledger(study, storage)
        self.startup = self._agreed()
        self._shown: Sequence[TrialRecord] = ()

    def run(self, budget: int, report: Reporter, seconds: float = math.inf) -> list[TrialRecord]:
        """The finished trials, once `budget` of them are, or this worker has spent `seconds`."""
        deadline = time.monotonic() + seconds

        def show() -> None:
            report(self._progress(budget, deadline))

        while True:
            self._shown = records = self.ledger.records()
            finished = [record for record in records if record.state != "running"]
            if best_of(finished) and time.monotonic() > deadline:
                return finished
            if self._next(records, budget):
                self._attempt(budget, show)
            elif len(finished) == len(records):
                show()
                return finished
            else:
                show()
                time.sleep(_WAIT_SECONDS)

    def _agreed(self) -> int:
        """The study's own count of start-up trials, if it is the search that this worker has."""
        stored = self.ledger.study.user_attrs["search"]
        if stored["fingerprint"] != self._fingerprint:
            raise BapmosError(
                "The search in this storage has other data, settings or strategy. Use the same"
                " ones, or start another search under a new --study name and --out folder."
            )
        return int(stored["startup"])

    def _next(
        self, records: Sequence[TrialRecord], budget: int
    ) -> tuple[int, Params | BaseSampler] | None:
        free = set(range(budget)) - {record.number for record in records}
        if not free:
            return None
        plan, number = self._plan, min(free)
        turn = Turn(plan.space, number, records, self._agreed(), plan.settings.seed)
        proposal = self.ledger.abandoned(number) or STRATEGIES[plan.strategy](turn)
        return None if proposal is None else (number, proposal)

    def _attempt(self, budget: int, show: Callable[[], None]) -> None:
        study = self.ledger.study
        with self.ledger.attempt(show) as trial:
            if (chosen := self._next(self.ledger.records(), budget)) is None:
                return
            number, proposal = chosen
            params = self._suggest(trial, proposal)
            self.ledger.claim(trial, number)
            self._shown = self.ledger.records()
            # A search with no finished trial would have no winner.
            prunes = self._plan.prune_from is not None and number > 0

            def watch(progress: Progress) -> None:
                nonlocal prunes
                if prunes and "msd" in (details := progress.details):
                    trial.report(details["msd"], details["epoch"])
                    # Later folds have other patients, whose distances do not compare.
                    prunes = progress.done < progress.total
                    if prunes and trial.should_prune():
                        raise optuna.TrialPruned
                if "msd" in progress.details:
                    self._shown = self.ledger.records()
                show()

            settings = with_params(self._plan.settings, params)
            try:
                value = objective(fit_folds(self._ground, settings, Checkpoints(None), watch))
            except (optuna.TrialPruned, Diverged):
                study.tell(trial, state=TrialState.PRUNED, skip_if_finished=True)
            else:
                study.tell(trial, value, skip_if_finished=True)

    def _suggest(self, trial: Trial, proposal: Params | BaseSampler) -> Params:
        if not isinstance(proposal, BaseSampler):
            proposal = _fixed(proposal)
        trial.study.sampler = proposal
        return {
            p.name: trial.suggest_int(p.name, int(p.low), int(p.high), step=p.step)
            if p.step
            else trial.suggest_float(p.name, p.low, p.high, log=p.log)
            for p in self._plan.space.parameters
        }

    def _progress(self, budget: int, deadline: float) -> Progress:
        finished = [record for record in self._shown if record.state != "running"]
        best, left = best_of(finished), None
        if finished:
            pace = sum(record.seconds or 0 for record in finished) / len(finished)
            workers = max(1, len(self._shown) - len(finished))
            left = min(pace * (budget - len(finished)) / workers, deadline - time.monotonic())
        details = {
            "trials": [vars(record) for record in self._shown],
            "best": best and best.number,
            "objective": best and best.value,
            "unit": self._ground.corpus.unit,
        }
        done = min(len(finished), budget)
        return Progress("Searching", done, budget, left and max(left, 0), details)


def best_of(trials: Sequence[TrialRecord]) -> TrialRecord | None:
    """The complete trial with the lowest objective; the earliest of equals."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return min(complete, key=lambda trial: trial.value or 0, default=None)


def winner_of(trials: Sequence[TrialRecord]) -> TrialRecord:
    """The best of a finished search's trials."""
    if (winner := best_of(trials)) is None:
        raise Diverged("Every trial diverged. Search again with a lower learning rate.")
    return winner


def _fixed(params: Params) -> BaseSampler:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return PartialFixedSampler(params, RandomSampler())
