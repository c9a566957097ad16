"""Writes the report: one HTML file that loads nothing and runs nothing."""

import base64
import platform
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from bapmos.files.atomic import whole_file
from bapmos.metrics.intervals import auroc
from bapmos.model.summary import PROMPTS, agent_text, preference_rows
from bapmos.pictures.bandit import bandit_chart
from bapmos.report import figures, search_figures, tables
from bapmos.report.content import Report

FEWEST_TO_JUDGE = 10
_WORST_CASES = 6


def write_report(path: Path, report: Report) -> None:
    """Write `report`, in place of an earlier one."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["png"] = _data_address
    page = environment.get_template("report.html").render(_values(report))
    with whole_file(path, overwrite=True) as temporary:
        temporary.write_text(page, "utf-8", "replace")


def _values(report: Report) -> dict[str, Any]:
    card, results, search = report.card, report.results, report.search
    training, names = card.training, [organ.name for organ in card.organs]
    pictured = [(result.patient, result.glimpse) for result in results if result.glimpse]
    worst = sorted(pictured, key=lambda pair: pair[1].dice)[:_WORST_CASES]
    packages = ("torch", "numpy", *["optuna"] * bool(search))
    return {
        "report": report,
        "card": card,
        "today": date.today(),
        "judged": len({result.patient for result in results}),
        "fewest": FEWEST_TO_JUDGE,
        "tested": any(member.split == "test" for member in report.members),
        "data": tables.data_table(report),
        "grids": tables.grids_text(report),
        "scores": tables.score_table(report),
        "patients": tables.patient_table(results),
        "hardest_prompts": PROMPTS["none" if card.has_locator else "imprecise"],
        "worst": [(patient, seen, figures.glimpse_picture(seen)) for patient, seen in worst],
        "learning": figures.learning_chart(training["folds"], training["unit"]),
        "preferences": preference_rows(card),
        "bandits": [png for fold in training["folds"] if (png := bandit_chart(names, fold))],
        "calibration": _calibration(
            np.concatenate([np.zeros((0, 3)), *(r.errors for r in results)])
        ),
        "agent": card.agent and (agent_text(card.agent), tables.agent_table(card.agent)),
        "search": search,
        "trials": search and tables.trial_table(search),
        "history": search and search_figures.history_chart(search, training["unit"]),
        "densities": search and search_figures.density_chart(search),
        "versions": {"BAPMOS": training["version"], "Python": platform.python_version()}
        | {name: metadata.version(name) for name in packages},
    }


def _calibration(errors: np.ndarray) -> dict[str, Any] | None:
    if not len(errors):
        return None
    measured, expected, bound = errors.T
    return {
        "chart": figures.calibration_chart(errors),
        "auroc": auroc(measured, expected),
        "within": round(100 * np.mean(measured <= expected)),
        "bounded": round(100 * np.mean(measured <= bound)),
    }


def _data_address(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
