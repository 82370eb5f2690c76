"""Settings as JSON holds them, for the manifest and the report."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """What JSON cannot hold is replaced by its name."""

    def convert(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else name_of(item)

    return json.loads(json.dumps(value, default=convert, skipkeys=True))


def name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__)


def with_options(name: str, options: Mapping[str, Any]) -> str:
    return f"{name} ({listed(options)})" if options else name


def listed(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())


def same(one: Any, other: Any) -> bool:
    return one == other or repr(one) == repr(other)  # NaN is not equal to itself


def agreed(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """What is true of an agent that has both records. A factory may choose options by environment."""
    options = {name: x for name, x in one["options"].items() if same(x, other["options"].get(name, ...))}
    both = {"options": options, "departures": other["departures"] | one["departures"]}
    return one | both | {key: None for key in ("preset", "behaviour") if one[key] != other[key]}
