"""Training settings from a TOML file."""

import tomllib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

from bapmos.errors import BapmosError
from bapmos.policy.base import BanditSettings
from bapmos.training.settings import Settings


def read_config(path: Path) -> dict[str, Any]:
    """The file's changes to a preset, checked for their names and types."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise BapmosError(f"{path} is not UTF-8 TOML ({error}). Correct the file.") from error
    _check(table, Settings, path)
    return table


def _check(table: dict[str, Any], schema: Any, path: Path) -> None:
    kinds = {field.name: field.type for field in fields(schema) if field.name != "preset"}
    if schema is Settings:
        kinds["bandit"] = BanditSettings
    for name, value in table.items():
        if name not in kinds:
            raise BapmosError(f"{path} sets '{name}', which is unknown. Use {', '.join(kinds)}.")
        kind: Any = (get_args(kinds[name]) or [kinds[name]])[0]
        if is_dataclass(kind) and isinstance(value, dict):
            _check(value, kind, path)
        elif type(value) is not kind and (kind, type(value)) != (float, int):
            wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
            raise BapmosError(
                f"{path} sets {name} to {value!r}. Use {wanted.get(kind, 'a table')}."
            )
