"""Names the mistakes that are easy to make in an agent of one's own, and that would otherwise give a wrong regret."""

import copy
import difflib
import inspect
import traceback
from typing import Any, NoReturn

import numpy as np
from numba import types

from tabular_agents.core.learner import Learner
from tabular_agents.native import sources
from tabular_agents.native.compiler import Method, interpreted, precompile
from tabular_agents.native.messages import CompileError, located

_DRAWS_REPLAYED = 10_000


class NotANumberError(ValueError):
    pass


def check_methods(cls: type[Learner], steps_itself: bool) -> None:
    """Refuse a method that was meant to replace one of the library's, but would never run in its place."""
    ours = {name: x for base in reversed(cls.__mro__) if _is_ours(base) for name, x in vars(base).items()}
    hooks = {name: x for name, x in ours.items() if name[0] != "_" and (isinstance(x, Method) or name == "setup")}
    theirs = {name: x for base in reversed(cls.__mro__) if not _is_ours(base) for name, x in vars(base).items()}
    functions = {name: inspect.unwrap(x) for name, x in theirs.items() if inspect.isfunction(inspect.unwrap(x))}
    called = {name for function in functions.values() for name in _names(function.__code__)}
    for name, function in functions.items():
        if isinstance(hooks.get(name), Method) and not hasattr(theirs[name], "function"):
            if not (steps_itself and name in ("choose", "weigh")):
                _refuse(function, f"{name} is called from compiled code", "mark it with @compiled")
        elif name not in ours and name not in called:
            free = [hook for hook in hooks if hook not in theirs]
            alike = difflib.get_close_matches(name, free, 1, 0.75)
            if isinstance(theirs[name], Method) and len(_parameters(function)) > 3:
                alike += [hook for hook in free if _parameters(hooks[hook]) == _parameters(function)]
            if alike:
                _refuse(function, f"nothing calls {name}", f"did you mean {alike[0]}? If not, choose another name")
    if cls.choose is Learner.choose and not steps_itself:
        raise TypeError(f"{cls.__name__} must define a compiled choose(h, s), or inherit one from ValueAgent")


def check_compiles(agent: Learner, steps_itself: bool) -> None:
    precompile(agent, "plan")
    precompile(agent, "update_all")
    if not steps_itself:
        precompile(agent, "weigh", 0, 0, np.zeros(1))
        action = precompile(agent, "choose", 0, 0)
        if action is not None and not isinstance(action, types.Integer | types.Boolean):
            cause = f"an action must be an integer on every path, and this gives {action}"
            _refuse(inspect.unwrap(type(agent).choose), cause, "end each path with `return int(...)`")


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
    replayed = error if _their_frame(error) else _replay(agent)
    if replayed is None or (found := _their_frame(replayed)) is None:
        raise IndexError(f"{error} in {type(agent).__name__}: run it with NUMBA_DISABLE_JIT=1 to see where") from None
    frame, line = found
    known = {name: frame.f_locals[name] for name in ("h", "s", "a", "s_next") if name in frame.f_locals}
    values = ", ".join(f"{name} = {value}" for name, value in known.items())
    fix = f"compare the order of the indices with the table's shape (S = {agent.n_states}, A = {agent.n_actions})"
    if known.get("s_next") == agent.n_states:
        fix = "s_next == n_states means that the episode has ended, so give that axis n_states + 1 entries"
    cause = f"{replayed}" + f", with {values}" * bool(values)
    named = IndexError(located(frame.f_code.co_filename, line, frame.f_code.co_name, cause, fix))
    raise named.with_traceback(replayed.__traceback__) from None


def _replay(agent: Learner) -> IndexError | None:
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
    except IndexError as error:
        return error
    except (ArithmeticError, NotImplementedError, TypeError, ValueError):  # Python refuses some of what Numba allows
        pass
    return None


def _their_frame(error: Exception) -> Any:
    """The innermost frame of a user's code below one of ours, and its line."""
    frames = list(traceback.walk_tb(error.__traceback__))[1:]
    theirs = (item for item in reversed(frames) if not sources.is_ours(item[0].f_globals.get("__name__")))
    return next((item for item in theirs if not item[0].f_globals.get("__name__", "").startswith("numpy")), None)


def _refuse(function: Any, cause: str, fix: str) -> NoReturn:
    code = function.__code__
    raise CompileError(located(code.co_filename, code.co_firstlineno, function.__name__, cause, fix))


def _is_ours(cls: type) -> bool:
    return sources.is_ours(cls.__module__)


def _names(code: Any) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)
