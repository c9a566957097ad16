"""What is compared, and in which table."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from bapmos.errors import BapmosError
from bapmos.policy.base import BanditSettings
from bapmos.policy.catalogue import DEFAULT_POLICY, published_settings
from bapmos.searching.strategies import STRATEGIES
from bapmos.training.settings import Settings

Method = Literal["decoder", "whole", "search", "stock", "locator", "unet", "nnunet"]


@dataclass(frozen=True)
class Row:
    """One way to a model: a `method`, with `changes` to the study's settings.

    A `single` one learns the primary organ alone. A `brief` one belongs to the table of
    fine-tuning, which has its own length and one seed, since whole models learn slowly.
    """

    name: str
    label: str
    method: Method = "decoder"
    changes: Mapping[str, Any] = field(default_factory=dict)
    single: bool = False
    brief: bool = False
    medsam: bool = False

    @property
    def repeated(self) -> bool:
        """Whether it runs with every seed."""
        return not self.brief and self.method not in ("stock", "locator", "nnunet")

    def settings(self, base: Settings) -> Settings:
        """The study's settings as this row changes them."""
        changes = {"policy": DEFAULT_POLICY, **self.changes}
        changes["ring"] = replace(base.ring, **changes.get("ring", {}))
        if base.preset == "paper":
            usual, own = asdict(BanditSettings()), asdict(published_settings(changes["policy"]))
            changes["bandit"] = {**base.bandit, **dict(own.items() - usual.items())}
        return replace(base, **changes)


@dataclass(frozen=True)
class Table:
    """`rows` are compared with the first of them."""

    name: str
    title: str
    rows: tuple[Row, ...]


def _policy(name: str, label: str | None = None) -> Row:
    return Row(name, label or name, changes={"policy": name})


def _tuned(method: Method, arm: str, single: bool = False) -> Row:
    name = f"{method}-{arm}{'-single' * single}"
    label = f"{'Whole model' if method == 'whole' else 'Decoder'}, {arm}{', one organ' * single}"
    return Row(name, label, method, {"policy": arm}, single, brief=True)


BANDIT = Row(DEFAULT_POLICY, "UCB-Tuned for each organ")
_AS_BASELINE = {"policy": "box", "boundary": 0, "realistic": False, "organ_tokens": False}
_METHODS: tuple[Method, ...] = ("decoder", "whole")
TABLES = (
    Table(
        "tuning",
        "I. Decoder against whole model, and boxes against points",
        tuple(_tuned(method, arm) for method in _METHODS for arm in ("box", "point")),
    ),
    Table(
        "organs",
        "I. Several organs against one, scored on that one",
        tuple(_tuned(method, "box", single) for method in _METHODS for single in (False, True)),
    ),
    Table(
        "policies",
        "II. Policies; a ratio is box:point:both",
        (
            BANDIT,
            _policy("box", "Box only"),
            _policy("point", "Point only"),
            *map(_policy, ("1:9:0", "1:1:0", "9:1:0", "1:1:1", "1:5:1", "2:3:5", "5:1:1")),
            _policy("epsilon-greedy", "Epsilon-greedy"),
            _policy("epsilon-decay", "Epsilon-decay"),
            _policy("ucb1", "UCB1 for each organ"),
            _policy("ucb1-global", "UCB1 for all organs"),
        ),
    ),
    Table(
        "baselines",
        "III. Other models",
        (
            BANDIT,
            Row("stock", "Stock SAM", "stock"),
            Row("sam-box", "SAM tuned on exact boxes", changes=_AS_BASELINE),
            Row("medsam-box", "MedSAM tuned on exact boxes", changes=_AS_BASELINE, medsam=True),
            Row("medsam", "MedSAM with UCB-Tuned", medsam=True),
            Row("unet", "U-Net on ResNet-18", "unet", {"exclusive": True}),
            Row("nnunet", "nnU-Net v2, 2D", "nnunet"),
            Row("locator", "The locator alone", "locator"),
        ),
    ),
    Table(
        "search",
        "IV. Each search's winner, trained afresh",
        (BANDIT, *(Row(name, f"Winner of {name}", "search") for name in STRATEGIES)),
    ),
    Table(
        "ablations",
        "What the paper leaves out",
        (
            BANDIT,
            Row("no-boundary", "No boundary loss", changes={"boundary": 0}),
            Row("fixed-ring", "A fixed ring", changes={"ring": {"alpha": 0, "min_radius": 20}}),
            _policy("ucb-tuned-global", "One bandit for all organs"),
        ),
    ),
)
(POLICIES,) = (table for table in TABLES if table.name == "policies")
ROWS = {row.name: row for table in TABLES for row in table.rows}
_GROUPS = {table.name: [row.name for row in table.rows] for table in TABLES} | {
    "main": [BANDIT.name, "box", "2:3:5", "stock", "sam-box", "unet", "locator"]
}


def chosen_rows(only: Iterable[str] | None = None, skip: Iterable[str] = ()) -> list[Row]:
    """Every row, or `only` some, less those to `skip`. Both name rows or whole tables.

    A skipped table leaves the bandit, which the other tables are compared with.
    """
    skipped = {row for name in skip for row in _named(name) if name == row or row != BANDIT.name}
    wanted = dict.fromkeys(row for name in only or ROWS for row in _named(name))
    return [ROWS[name] for name in wanted if name not in skipped]


def _named(name: str) -> list[str]:
    if name not in _GROUPS and name not in ROWS:
        raise BapmosError(
            f"Nothing is called '{name}'. Use the tables {', '.join(_GROUPS)}, or the rows"
            f" {', '.join(ROWS)}."
        )
    return _GROUPS.get(name, [name])
