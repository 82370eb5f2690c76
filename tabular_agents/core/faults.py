"""Finds and places the faults that show only once an agent plays: a wrong index, a NaN, a policy that is not played."""

import copy
import re
import traceback
from typing import Any, NoReturn

import numpy as np

from tabular_agents.core.learner import Learner
from tabular_agents.native import sources
from tabular_agents.native.compiler import call, interpreted, is_users_method
from tabular_agents.native.messages import located

RAISED = (IndexError, ValueError, AssertionError)
"""What compiled code raises for a wrong index, a wrong shape or a NaN."""

_DRAWS_REPLAYED = 10_000
_DRAWS_TRIED = 2000
_SHAPES = re.compile("shape|broadcast|[Ss]izes|mismatch")


class NotANumberError(ValueError):
    pass


def check_inherited_weigh(agent: Learner) -> None:
    """Where only `choose` is overridden, try it on a copy: the parent's `weigh` may no longer describe it."""
    cls = type(agent)
    if is_users_method(cls.choose) and sources.is_ours(cls.weigh.__module__) and not agent._replaces("act"):
        twin, probabilities = _twin(agent), np.zeros(agent.n_actions)
        for h, s in np.random.default_rng(0).integers((agent.horizon, agent.n_states), size=(_DRAWS_TRIED, 2)).tolist():
            call(twin, "weigh", h, s, probabilities)
            if 0 <= (a := call(twin, "choose", h, s)) < agent.n_actions and probabilities[a] == 0:
                raise ValueError(
                    f"{cls.__name__}.choose can play action {a} in state {s} at step {h}, to which the weigh that it "
                    "inherits gives probability 0, so its policy and exact regret would be wrong: override weigh too"
                )


def tables_with_nan(agent: Learner) -> dict[str, Any]:
    """The first NaN of each saved field that has one."""
    fields = {name: array for name, array in agent.arrays().items() if array.dtype.kind == "f" and array.size}
    return {name: np.argwhere(np.isnan(x))[0].tolist() for name, x in fields.items() if np.isnan(x.min())}


def refuse_nan(agent: Learner, meant: Any = ()) -> None:
    for name, position in tables_with_nan(agent).items():
        if name not in meant:
            raise NotANumberError(
                f"{type(agent).__name__}.{name}{position or ''} is NaN after {agent.episodes_done:,} episodes, so its "
                "choices would be arbitrary. Look for 0 / 0, inf - inf or 0 * inf: under NUMBA_DISABLE_JIT=1, "
                "python -W error stops at the line. A table that marks entries with NaN must hold one from setup on"
            )


def explain(agent: Learner, error: Exception) -> NoReturn:
    """Raise a fault of compiled code again, with its place. Machine code keeps no lines, so Python replays it."""
    if isinstance(error, NotANumberError):
        refuse_nan(agent)
        raise error
    if not _is_misfit(error):
        raise error
    kind = IndexError if isinstance(error, IndexError) else ValueError
    replayed = error if _their_frame(error) else _replay(agent)
    if replayed is None or (found := _their_frame(replayed)) is None:
        raise kind(f"{error} in {type(agent).__name__}: run it with NUMBA_DISABLE_JIT=1 to see where") from None
    frame, line = found
    known = {name: frame.f_locals[name] for name in ("h", "s", "a", "s_next") if name in frame.f_locals}
    values = ", ".join(f"{name} = {value}" for name, value in known.items())
    fix = f"compare the order of the indices with the table's shape (S = {agent.n_states}, A = {agent.n_actions})"
    if kind is ValueError or "padding" in str(replayed):
        fix = "rows of v are padded: give model.expect a whole one, and match the states with v[h, : self.n_states]"
    elif known.get("s_next") == agent.n_states:
        fix = "s_next == n_states means that the episode has ended, so give that axis n_states + 1 entries"
    cause = f"{replayed}" + f", with {values}" * bool(values)
    named = kind(located(frame.f_code.co_filename, line, frame.f_code.co_name, cause, fix))
    raise named.with_traceback(replayed.__traceback__) from None


def _replay(agent: Learner) -> Exception | None:
    """On a copy, from the start of the method that failed. A fault that hangs on a random draw may take many tries."""
    twin = _twin(agent)
    twin._lock(False)
    steps, probabilities = twin.trajectory, np.zeros(twin.n_actions)
    try:
        with interpreted(), np.errstate(all="ignore"):
            h, s = steps.length, int(steps.states[steps.length])
            if not twin._ready:
                twin.plan()
            if h < twin.horizon and s < twin.n_states:
                for _ in range(_DRAWS_REPLAYED):
                    twin.choose(h, s)
            twin.update_all()
            for h, s in np.ndindex(twin.horizon, twin.n_states):
                twin.weigh(h, s, probabilities)
    except (*RAISED, ArithmeticError, NotImplementedError, TypeError) as error:
        return error if _is_misfit(error) else None  # Python refuses some of what Numba allows
    return None


def _is_misfit(error: Exception) -> bool:
    """Whether it is about an index or a shape."""
    return isinstance(error, IndexError) or (type(error) in RAISED and bool(_SHAPES.search(str(error))))


def _their_frame(error: Exception) -> Any:
    """The innermost frame of a user's code below one of ours, and its line."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))[1:]):
        module = frame.f_globals.get("__name__", "numba")  # the frames that Numba makes up have no globals
        if not sources.is_ours(module) and not module.startswith(("numpy", "numba")):
            return frame, line
    return None


def _twin(agent: Learner) -> Learner:
    """A copy of all that compiled code sees. The rest is shared, since it may be a file or a lock."""
    shared = {id(x): x for name, x in vars(agent).items() if name not in (*agent._fields, "_guard")}
    return copy.deepcopy(agent, shared)
