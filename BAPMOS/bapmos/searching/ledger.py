"""Shares a search's numbered trials among workers, so that each is finished exactly once.

Every attempt is one of Optuna's trials. Attempts take the lowest free number in the order that
Optuna gave them, so no two take the same. An attempt whose pulse stops is failed by whoever
notices, and its number, with its values, is free again.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from bapmos.report.content import TrialRecord

PULSE_SECONDS = 2.0
SILENCE_SECONDS = 20.0
_POLL_SECONDS = 0.2
_NUMBER, _PULSE = "number", "pulse"


class Ledger:
    """One worker's view of a study."""

    def __init__(self, study: optuna.Study, storage: BaseStorage) -> None:
        self.study, self._storage = study, storage
        # Silence is timed on this worker's own clock, since machines' clocks differ.
        self._heard: dict[int, tuple[object, float]] = {}

    def records(self) -> list[TrialRecord]:
        """The numbered trials that are running or finished, in order."""
        kept = [each for each in self._attempts() if each.state != TrialState.FAIL]
        return sorted(
            (_record(each) for each in kept if _NUMBER in each.user_attrs),
            key=lambda record: record.number,
        )

    def abandoned(self, number: int) -> dict[str, float] | None:
        """The values of a failed attempt at the numbered trial."""
        failed = self.study.get_trials(False, [TrialState.FAIL])
        return next((t.params for t in failed if t.user_attrs.get(_NUMBER) == number), None)

    @contextmanager
    def attempt(self, waiting: Callable[[], None]) -> Iterator[Trial]:
        """A new attempt, once it is its turn to `claim`. Unless it is finished, it ends failed."""
        trial, ended = self.study.ask(), threading.Event()
        pulse = threading.Thread(target=self._beat, args=(trial, ended), daemon=True)
        pulse.start()
        try:
            while any(
                other.number < trial.number and _NUMBER not in other.user_attrs
                for other in self._attempts()
                if other.state == TrialState.RUNNING
            ):
                waiting()
                time.sleep(_POLL_SECONDS)
            # Others may have given this attempt up for dead, as after a laptop's sleep.
            with contextlib.suppress(UpdateFinishedTrialError):
                yield trial
        finally:
            ended.set()
            pulse.join()
            # If the storage is what failed, silence will end the attempt.
            with contextlib.suppress(Exception):
                self._fail(trial._trial_id)

    def claim(self, trial: Trial, number: int) -> None:
        """Give an attempt, whose values are chosen, its number."""
        trial.set_user_attr(_NUMBER, number)

    def _attempts(self) -> list[FrozenTrial]:
        """Every attempt, after failing those that have gone silent."""
        now = time.monotonic()
        for each in self.study.get_trials(False, [TrialState.RUNNING]):
            pulse = each.user_attrs.get(_PULSE)
            last, since = self._heard.setdefault(each.number, (pulse, now))
            if pulse != last:
                self._heard[each.number] = pulse, now
            elif now - since > SILENCE_SECONDS:
                self._fail(each._trial_id)
        return self.study.get_trials(False)

    def _fail(self, trial_id: int) -> None:
        with contextlib.suppress(UpdateFinishedTrialError):
            if not self._storage.get_trial(trial_id).state.is_finished():
                self._storage.set_trial_state_values(trial_id, TrialState.FAIL)

    def _beat(self, trial: Trial, ended: threading.Event) -> None:
        count = 0
        while not ended.wait(PULSE_SECONDS):
            count += 1
            # The training thread meets the same failure, and reports it.
            with contextlib.suppress(Exception):
                self._storage.set_trial_user_attr(trial._trial_id, _PULSE, count)


def _record(trial: FrozenTrial) -> TrialRecord:
    seconds = trial.duration.total_seconds() if trial.duration else None
    state = trial.state.name.lower()
    return TrialRecord(trial.user_attrs[_NUMBER], state, trial.value, seconds, trial.params)
