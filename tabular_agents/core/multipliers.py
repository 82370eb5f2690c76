"""The constants by which the defaults scale the papers' terms. `benchmarks/tune.py` writes multipliers.json."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tabular_agents import registry
from tabular_envs import checks

TABLE = Path(__file__).with_suffix(".json")
_ENTRIES: list[dict[str, Any]] = list(json.loads(TABLE.read_text()).values())
_NAMES = (
    *("bonus_scale", "lower_order_scale", "variance_scale", "variance_floor", "reference_scale"),
    *("inflation", "prior_count", "known_after"),
)
_POWER_OF_H = re.compile(r"(?P<factor>\d*\.?\d+(e[-+]?\d+)?)(?P<sign>[*/])H(\^(?P<power>-?\d{0,2}\.?\d{1,17}))?")


def multiplier(name: str, value: Any, horizon: int, high: float = 1e12, *, strict: bool = False) -> float:
    """An option given as a number, or with a power of the horizon, as in "0.5/H^1.5" or "3*H"."""
    if isinstance(value, str):
        found = _POWER_OF_H.fullmatch(value.replace(" ", ""))
        if not found or abs(power := float(found["power"] or 1)) > 16:
            raise ValueError(f"{name} must be a number, 'auto', or a text like '0.5/H^1.5' or '3*H', not {value!r}")
        factor = float(found["factor"])
        value = factor * horizon**power if found["sign"] == "*" else factor / horizon**power
    return checks.number(name, value, 0, high, strict=strict)


def with_multipliers(cls: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each multiplier that is "auto" by the one tuned for this formula or, if there is none, by 1.

    So a saved agent or a stored run holds the values that it had, whatever a later tuning chooses.
    """
    ours = next(filter(None, map(registry.name_of, cls.__mro__)), None)
    entries = [entry for entry in _ENTRIES if entry["agent"] == ours]
    fitting = [x["chosen"] for x in entries if all(_is(options.get(key), value) for key, value in x["with"].items())]
    automatic = [name for name in _NAMES if ours and _is(options.get(name), "auto")]
    return {**options} | {name: fitting[0].get(name, 1.0) if fitting else 1.0 for name in automatic}


def _is(given: Any, value: str | bool) -> bool:
    return isinstance(given, type(value)) and given == value
