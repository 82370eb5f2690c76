"""Digests of users' code, so that a results folder notices when an agent or a rule has been edited."""

import contextlib
import dis
import functools
import hashlib
import json
import site
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tabular_agents.native import sources
from tabular_envs import MDP

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_BOOKKEEPING = {"__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_SIMPLE = (type(None), str, bytes, int, float, complex, range, Path)
_PARTS = {
    functools.partial: ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
    property: ("fget",),
    functools.cached_property: ("func",),
    CodeType: ("co_code", "co_names", "co_consts"),
}


def digest(value: Any) -> str:
    """Covers the value's data and, for code, all that it names, down to the versions of installed libraries."""
    return _digest([value], {})[:20]


def plain(value: Any) -> Any:
    """The value as JSON holds it. What JSON cannot hold is replaced by its name."""
    return json.loads(json.dumps(value, default=lambda item: item.tolist() if _is_array(item) else name_of(item)))


def name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def _digest(value: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if isinstance(value, _SIMPLE):
        return repr(value)
    if id(value) not in seen:
        seen[id(value)] = value, "itself"  # holding the value keeps its id from being used again
        outline = _outline(value, functools.partial(_digest, seen=seen))
        seen[id(value)] = value, hashlib.sha256(repr(outline).encode()).hexdigest()
    return seen[id(value)][1]


def _outline(value: Any, inner: Callable[[Any], str]) -> Any:
    if _is_array(value):
        content = inner(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).hexdigest()
        return value.shape, content
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, dict | set | frozenset):
        return sorted(map(inner, value.items() if isinstance(value, dict) else value))
    if isinstance(value, type | FunctionType | ModuleType):
        return _outline_code(value, inner)
    for kind, names in _PARTS.items():
        if isinstance(value, kind):
            return [inner(getattr(value, name)) for name in names]
    if isinstance(value, CellType):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            return inner(value.cell_contents)
    if isinstance(value, MDP):
        return value.fingerprint()
    state = getattr(value, "__dict__", {})
    if "__wrapped__" in state or isinstance(value, staticmethod | classmethod):
        return inner(value.__wrapped__)
    if _release(type(value).__module__):  # such as parsed arguments; a library's deeper state is its own affair
        state = {name: item for name, item in state.items() if isinstance(item, _SIMPLE) or _is_array(item)}
    return inner([type(value), value.__name__ if isinstance(value, BuiltinFunctionType) else None, state])


def _outline_code(value: Any, inner: Callable[[Any], str]) -> Any:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or "builtins"
    if sources.is_ours(module):
        return value.__name__, sources.fingerprint([value])
    if release := _release(module):
        return module, value.__name__, release
    if isinstance(value, ModuleType):
        return (
            hashlib.sha256(Path(str(value.__file__)).read_bytes()).hexdigest()
            if getattr(value, "__file__", None)
            else module
        )
    if isinstance(value, type):
        return inner([value.__bases__, {name: item for name, item in vars(value).items() if name not in _BOOKKEEPING}])
    named = {name: value.__globals__[name] for name in sorted(_names(value.__code__)) if name in value.__globals__}
    return inner([value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, named])


def _names(code: CodeType) -> set[str]:
    """The globals that the code reads."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names.union(*(_names(const) for const in code.co_consts if isinstance(const, CodeType)))


def _release(module: str) -> str | None:
    """The version of an installed library, or None for the user's own code."""
    package = module.partition(".")[0]
    loaded = sys.modules.get(package)
    installed = package != "__main__" and str(getattr(loaded, "__file__", None)).startswith(_LIBRARIES)
    if installed or package in sys.stdlib_module_names or sources.is_ours(package):
        return str(getattr(loaded, "__version__", "installed"))
    return None
