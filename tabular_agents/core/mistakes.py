"""Names the mistakes that are easy to make in an agent of one's own, and that would otherwise give a wrong regret."""

import copy
import difflib
import dis
import inspect
import itertools
import re
import traceback
from typing import Any, NoReturn

import numpy as np
from numba import types

from tabular_agents import registry
from tabular_agents.core.learner import Learner
from tabular_agents.native import sources
from tabular_agents.native.compiler import Method, call, interpreted, precompile
from tabular_agents.native.messages import CompileError, located

FAULTS = (IndexError, ValueError, AssertionError)
"""What compiled code raises for a wrong index, a wrong shape or a NaN."""

_DRAWS_REPLAYED = 10_000
_DRAWS_TRIED = 2000
_HOOKS = ("plan", "choose", "weigh", "update", "index", "rank", "begin_episode", "begin_step")
_KEPT_BY_US = {"episodes_done", "steps_done", "planned_episodes", "rest_reward", "reward_low", "reward_width"}
_LIBRARIES = ("numpy", "numba")
_SHAPES = re.compile("shape|broadcast|[Ss]izes|mismatch")


class NotANumberError(ValueError):
    pass


def check_methods(cls: type[Learner], steps_itself: bool) -> None:
    """Refuse a method that would never run in place of the library's, or that replaces something by accident."""
    ours = {name: x for base in reversed(cls.__mro__) if _is_ours(base) for name, x in vars(base).items()}
    theirs = {name: x for base in reversed(cls.__mro__) if not _is_ours(base) for name, x in vars(base).items()}
    functions = {name: inspect.unwrap(x) for name, x in theirs.items() if inspect.isfunction(inspect.unwrap(x))}
    called = {name for function in functions.values() for name in _names(function.__code__)}
    free = {name: ours[name] for name in ("setup", *_HOOKS) if name in ours and name not in theirs}
    kept = _KEPT_BY_US | ({"noise"} if any(map(registry.name_of, cls.__mro__)) else set())
    for name, function in functions.items():
        is_compiled = isinstance(theirs[name], Method)
        if isinstance(ours.get(name), Method):
            if not is_compiled and not (steps_itself and name in ("choose", "weigh")):
                _refuse(function, f"{name} is called from compiled code", "mark it with @compiled")
            if name not in _HOOKS and _parameters(function) != (usual := _parameters(ours[name])):
                cause = f"it would replace the library's {name}({', '.join(usual)})"
                _refuse(function, cause, "choose another name or, if you mean that, the same parameters")
        elif name not in ours and name not in called and (meant := _hook_meant(name, function, is_compiled, free)):
            _refuse(function, f"nothing calls {name}", f"did you mean {meant}? If not, choose another name")
        for owner, step in itertools.pairwise(dis.get_instructions(function)):
            if (
                step.opname == "STORE_ATTR"
                and step.argval in kept
                and (owner.opname == "SWAP" or "self" in owner.argrepr)
            ):
                cause = f"the library keeps {step.argval} and relies on it"
                _refuse(function, cause, "only read it, and give a field of your own another name", step.positions)
    if cls.choose is Learner.choose and not steps_itself:
        raise TypeError(f"{cls.__name__} must define a compiled choose(h, s), or inherit one from ValueAgent")


def _hook_meant(name: str, function: Any, is_compiled: bool, free: dict[str, Any]) -> str | None:
    """One with a like name, or with the very same parameters where those are telling."""
    given = _parameters(function)
    if not is_compiled:
        fitting = [hook for hook, x in free.items() if hook == "setup" or len(_parameters(x)) == len(given) > 3]
        return next(iter(difflib.get_close_matches(name, fitting, 1, 0.75)), None)
    telling = len(given) > 3 or ("row" in given and {"index", "rank"} <= free.keys())
    alike = difflib.get_close_matches(name, free, 1, 0.75)
    return next(iter(alike + [hook for hook, x in free.items() if telling and _parameters(x) == given]), None)


def check_compiles(agent: Learner, steps_itself: bool) -> None:
    precompile(agent, "plan")
    precompile(agent, "update_all")
    for name in ("index", "rank") if "index_rule" in agent._fields else ():
        hook = getattr(type(agent), name)
        if _is_theirs(hook) and isinstance(precompile(agent, name, 0, 0), types.Optional | types.NoneType):
            _refuse(inspect.unwrap(hook), "it does not always give a number", "end each path with `return`")
    if not steps_itself:
        precompile(agent, "weigh", 0, 0, np.zeros(1))
        action = precompile(agent, "choose", 0, 0)
        if action is not None and not isinstance(action, types.Integer | types.Boolean):
            cause = f"an action must be an integer on every path, and this gives {action}"
            _refuse(inspect.unwrap(type(agent).choose), cause, "end each path with `return int(...)`")


def check_inherited_weigh(agent: Learner) -> None:
    """Where only `choose` is overridden, try it on a copy: the parent's `weigh` may no longer describe it."""
    cls = type(agent)
    if _is_theirs(cls.choose) and sources.is_ours(cls.weigh.__module__) and not agent._replaces("act"):
        twin, probabilities = copy.copy(agent), np.zeros(agent.n_actions)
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
    twin = copy.copy(agent)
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
    except (*FAULTS, ArithmeticError, NotImplementedError, TypeError) as error:
        return error if _is_misfit(error) else None  # Python refuses some of what Numba allows
    return None


def _is_misfit(error: Exception) -> bool:
    """Whether it is about an index or a shape."""
    return isinstance(error, IndexError) or (type(error) in FAULTS and bool(_SHAPES.search(str(error))))


def _their_frame(error: Exception) -> Any:
    """The innermost frame of a user's code below one of ours, and its line."""
    frames = list(traceback.walk_tb(error.__traceback__))[1:]
    theirs = (item for item in reversed(frames) if not sources.is_ours(item[0].f_globals.get("__name__")))
    return next(
        (item for item in theirs if not item[0].f_globals.get("__name__", "numba").startswith(_LIBRARIES)), None
    )


def _refuse(function: Any, cause: str, fix: str, position: Any = None) -> NoReturn:
    line = getattr(position, "lineno", function.__code__.co_firstlineno)
    raise CompileError(located(function.__code__.co_filename, line, function.__name__, cause, fix))


def _is_theirs(method: Any) -> bool:
    return isinstance(method, Method) and not sources.is_ours(method.__module__)


def _is_ours(cls: type) -> bool:
    return sources.is_ours(cls.__module__)


def _names(code: Any) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)
