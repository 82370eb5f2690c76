"""Names the mistakes that can be seen when an agent of one's own is built, and that would give a wrong regret."""

import difflib
import dis
import inspect
import itertools
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numba import types

from tabular_agents import registry
from tabular_agents.core.learner import Learner
from tabular_agents.native import sources
from tabular_agents.native.compiler import Method, is_users_method, precompile
from tabular_agents.native.messages import CompileError, located

_HOOKS = ("plan", "choose", "weigh", "update", "index", "rank", "begin_episode", "begin_step")
_KEPT_BY_US = {"episodes_done", "steps_done", "planned_episodes", "rest_reward", "reward_low", "reward_width"}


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
        for step in _assignments(function):
            if step.argval in kept:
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
        if is_users_method(hook) and isinstance(precompile(agent, name, 0, 0), types.Optional | types.NoneType):
            _refuse(inspect.unwrap(hook), "it does not always give a number", "end each path with `return`")
    if not steps_itself:
        precompile(agent, "weigh", 0, 0, np.zeros(1))
        action = precompile(agent, "choose", 0, 0)
        if action is not None and not isinstance(action, types.Integer | types.Boolean):
            cause = f"an action must be an integer on every path, and this gives {action}"
            _refuse(inspect.unwrap(type(agent).choose), cause, "end each path with `return int(...)`")


def _refuse(function: Any, cause: str, fix: str, position: Any = None) -> NoReturn:
    line = getattr(position, "lineno", function.__code__.co_firstlineno)
    raise CompileError(located(function.__code__.co_filename, line, function.__name__, cause, fix))


def _assignments(function: Any) -> Iterator[dis.Instruction]:
    """The instructions that end `self.name = ...` or `self.name += ...`."""
    for owner, step in itertools.pairwise(dis.get_instructions(function)):
        if step.opname == "STORE_ATTR" and (owner.opname == "SWAP" or "self" in owner.argrepr):
            yield step


def _is_ours(cls: type) -> bool:
    return sources.is_ours(cls.__module__)


def _names(code: Any) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)
