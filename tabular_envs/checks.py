"""Checks of users' arguments, shared by both packages. Each names the argument that it refuses."""

import difflib
import math
import numbers
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

MAX_BYTES = 4 * 2**30
"""The most memory that one model, or the tables of one agent, may take."""


def integer(name: str, value: Any, low: int = 1) -> int:
    """Return `value` as an int of at least `low`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}, not {value}")
    return int(value)


def whole(name: str, value: Any) -> int:
    """Return a state or action as an int. It may be a NumPy integer, or an array that holds just one."""
    try:
        return operator.index(value)
    except TypeError:
        if isinstance(value, np.ndarray) and value.shape == (1,) and value.dtype.kind in "iu":
            return value.item()
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def index(name: str, value: Any, size: int) -> int:
    """Return a state or action in 0..size-1 as an int."""
    position = value if type(value) is int else whole(name, value)
    if not 0 <= position < size:
        raise ValueError(f"{name} {position} is out of range: it must be in 0..{size - 1}")
    return position


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False) -> float:
    """Return `value` as a finite float in [low, high], or in (low, high) if `strict`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    real = float(value)
    if not (math.isfinite(real) and (low < real < high if strict else low <= real <= high)):
        interval = f"({low:g}, {high:g})" if strict else f"[{low:g}, {high:g}]"
        raise ValueError(f"{name} must be a finite number in {interval}, not {value}")
    return real


def flag(name: str, value: Any) -> bool:
    """Return `value` as a bool, refusing text such as "false", which Python takes for true."""
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(what: str, value: Any, known: Iterable[str]) -> str:
    """Return `value` if it is one of the `known` names; otherwise suggest the nearest."""
    names = list(known)
    if isinstance(value, str) and value in names:
        return value
    folded = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(str(value).lower(), folded, n=1, cutoff=0.5)
    hint = f"did you mean {folded[nearest[0]]!r}?" if nearest else f"choose from {', '.join(names) or 'none'}"
    raise ValueError(f"unknown {what} {value!r}: {hint}")


def fits(what: str, n_bytes: float) -> None:
    """Refuse `what`, before it is allocated, if it needs more than MAX_BYTES."""
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, over the limit of {MAX_BYTES / 2**30:g} GiB "
            "(tabular_envs.checks.MAX_BYTES)"
        )
