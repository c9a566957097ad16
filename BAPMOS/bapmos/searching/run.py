"""From a dataset, through a search, to the winning site model and its report."""

import math
import shutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import optuna
from filelock import FileLock
from optuna.distributions import BaseDistribution

from bapmos.datasets.dataset import Dataset
from bapmos.errors import BapmosError
from bapmos.files.atomic import check_writable
from bapmos.model.card import CARD_FILE, ModelCard, read_card
from bapmos.model.site_model import SiteModel
from bapmos.progress import Reporter, ignore, labelled
from bapmos.report.content import Axis, Report, SearchRecord, TrialRecord
from bapmos.searching.plans import make_plan, startup_trials, winner_settings
from bapmos.searching.space import with_params
from bapmos.searching.storage import database_address, open_storage
from bapmos.searching.strategies import STRATEGIES
from bapmos.searching.trials import Plan, Worker, winner_of
from bapmos.searching.verdict import verdict
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.fitting import fit_folds, objective
from bapmos.training.ground import Ground
from bapmos.training.run import build, save
from bapmos.training.settings import Settings

MODEL, REPORT = "model", "report.html"
_MARK, _CHECKPOINTS = ".bapmos-search", "checkpoints"
_FRESH_SEEDS, _FEWEST_TO_RANK = 3, 5
_MOST_TRIALS = 1000
_PAPER_TRIALS, _DEFAULT_TRIALS = 100, 20


@dataclass(frozen=True)
class SearchResult:
    """The finished `trials` and their `winner`; `card` is None if only trials were asked for."""

    trials: Sequence[TrialRecord]
    winner: TrialRecord
    card: ModelCard | None = None


def search(
    dataset: str | Path | Dataset,
    out: str | Path,
    settings: Settings | None = None,
    *,
    strategy: str = "tpe",
    trials: int | None = None,
    minutes: float | None = None,
    storage: str | None = None,
    study: str = "bapmos",
    trials_only: bool = False,
    backbone: str | Path | None = None,
    device: str = "auto",
    progress: Reporter = ignore,
    notify: Callable[[str], None] = lambda _line: None,
) -> SearchResult:
    """Search, then leave the winning model and the report in the folder `out`.

    The same call continues an interrupted search, and a larger budget extends a finished one.
    No trial starts after `minutes` of this call. Workers that give the same `storage`, a
    PostgreSQL address, and the same `study` share one search.
    """
    settings, out = settings or Settings(), Path(out)
    _check(out, strategy, trials, minutes)
    address = database_address(storage) if storage else None
    ground, paper = Ground.read(dataset, settings, backbone, device), settings.preset == "paper"
    if not all(fold.held_out for fold in ground.folds):
        raise BapmosError("A search needs patients to hold out, and there is one. Add patients.")
    budget = trials or (_MOST_TRIALS if minutes else _PAPER_TRIALS if paper else _DEFAULT_TRIALS)
    startup = startup_trials(settings, trials or _DEFAULT_TRIALS)
    plan = make_plan(ground, strategy)
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()
    with open_storage(out, address) as kept:
        worker = Worker(ground, plan, kept, study, startup)
        ground.announce(notify)
        _check_model(out, ground)
        ground.lay(_checkpoints(out, ground), progress)
        finished = worker.run(budget, progress, 60 * minutes if minutes else math.inf)
        winner = winner_of(finished)
        if trials_only:
            return SearchResult(finished, winner)
        importances = _importances(finished, worker.ledger.study.best_trial.distributions)
    axes = [Axis(p.name, p.low, p.high, p.log) for p in plan.space.parameters]
    record = SearchRecord(strategy, axes, finished, worker.startup, winner, importances)
    # Workers on one machine may share the folder. The first to get here does the rest.
    with FileLock(out / f"{_MARK}.lock"):
        card = read_card(out / MODEL) if (out / MODEL / CARD_FILE).exists() else None
        known = card.training.get("search", {}) if card else {}
        if (known.get("trials"), known.get("winner")) != (len(finished), winner.params):
            card = _conclude(ground, plan, record, out, progress)
            shutil.rmtree(out / _CHECKPOINTS, ignore_errors=True)
    return SearchResult(finished, winner, card)


def _check(out: Path, strategy: str, trials: int | None, minutes: float | None) -> None:
    if strategy not in STRATEGIES:
        raise BapmosError(f"Unknown strategy '{strategy}'. Use {', '.join(STRATEGIES)}.")
    if trials is not None and not 1 <= trials <= _MOST_TRIALS:
        raise BapmosError(f"A search cannot have {trials} trials. Use 1 to {_MOST_TRIALS}.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise BapmosError(f"A search cannot last {minutes} minutes. Use a number above 0.")
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / _MARK).exists()):
        raise BapmosError(f"{out} exists and is not a search's folder. Choose another name.")
    check_writable(out, overwrite=True)


def _check_model(out: Path, ground: Ground) -> None:
    """Refuse to replace the model of a search on other data, which another storage would allow."""
    if (out / MODEL / CARD_FILE).exists():
        known = read_card(out / MODEL).training.get("search", {})
        if known.get("fingerprint") != ground.fingerprint():
            raise BapmosError(f"{out} holds the model of another search. Choose another name.")


def _checkpoints(out: Path, ground: Ground, *choices: object) -> Checkpoints:
    fingerprint = ground.fingerprint(ground.corpus.embedder.device.precision, *choices)
    return Checkpoints(out / _CHECKPOINTS / fingerprint[:12], fingerprint)


def _importances(
    trials: Sequence[TrialRecord], ranges: dict[str, BaseDistribution]
) -> dict[str, float]:
    """By the trials' ranks, since most are pruned and have no objective to compare."""
    if len(trials) < _FEWEST_TO_RANK:
        return {}
    ranked = optuna.create_study()
    for rank, trial in enumerate(sorted(trials, key=lambda trial: trial.rank)):
        values = dict(trial.params)
        ranked.add_trial(optuna.trial.create_trial(value=rank, params=values, distributions=ranges))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        found = optuna.importance.get_param_importances(ranked, evaluator=evaluator)
    return {name: float(share) for name, share in found.items()}


def _conclude(
    ground: Ground, plan: Plan, record: SearchRecord, out: Path, progress: Reporter
) -> ModelCard:
    """Train the winner and the untuned settings in full, and score each once."""
    settings, params = ground.settings, record.winner.params

    def trained(
        chosen: Settings, label: str, lender: SiteModel | None = None
    ) -> tuple[SiteModel, Report]:
        checkpoints, report = _checkpoints(out, ground, chosen), labelled(progress, label)
        fits = fit_folds(ground, chosen, checkpoints, report)
        return build(ground, fits, chosen, checkpoints, report, lender)

    def reseeded(chosen: Settings, label: str) -> list[float]:
        values = []
        for seed in range(chosen.seed + 1, chosen.seed + 1 + _FRESH_SEEDS):
            run, report = replace(chosen, seed=seed), labelled(progress, f"{label}, seed {seed}")
            values.append(objective(fit_folds(ground, run, _checkpoints(out, ground, run), report)))
        return values

    if settings.preset != "paper" and record.winner.number == 0:
        model, report = trained(settings, "untuned")
    else:
        model, report = trained(winner_settings(ground, plan, params), "winner")
        record = replace(
            record,
            tuned=reseeded(with_params(plan.settings, params), "winner"),
            untuned=reseeded(plan.settings, "untuned"),
            untuned_results=trained(settings, "untuned", model)[1].results,
        )
    record = replace(record, verdict=verdict(record.tuned, record.untuned, ground.corpus.unit))
    facts = {
        "strategy": record.strategy,
        "trials": len(record.trials),
        "winner": params,
        "verdict": record.verdict,
        "fingerprint": ground.fingerprint(),
    }
    card = replace(report.card, training={**report.card.training, "search": facts})
    report = replace(report, card=card, search=record)
    save(replace(model, card=card), report, out / MODEL, out / REPORT, True, progress)
    return card
