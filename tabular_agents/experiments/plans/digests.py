"""Digests of users' objects: their data, and all the code and globals that they can reach.

A digest is only a hint. It misses a file that is read in mid-run, and it changes with Python's version. So a changed
one never refuses anything that can be played: it decides how much is played again to find out.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import itertools
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from tabular_envs import MDP

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_OURS = ("tabular_agents", "tabular_envs")
_BOOKKEEPING = {"__doc__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__", "_abc_impl"}
_BOOKKEEPING |= {"__annotate_func__", "__annotations_cache__"}  # Python 3.14 evaluates annotations on first use
_STORAGE = (MemberDescriptorType, GetSetDescriptorType)
"""Slots and `__dict__` count alike, since a class loses its slots on the way to a worker."""
_SIMPLE = {type(None), bool, str, bytes, int, float}


class Digest:
    """`text` is the digest of `value` without the objects in `skipping`, and `modules` the user's that it reaches."""

    def __init__(self, value: Any, skipping: tuple[Any, ...] = ()) -> None:
        self.modules: set[str] = set()
        self._seen = {id(item): (item, "skipped") for item in skipping}
        try:
            self.text = self._of([value])
        except RecursionError:
            self.text = uuid.uuid4().hex

    def _of(self, value: Any) -> str:
        if type(value) in _SIMPLE:
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"  # holding the value keeps its id from being used again
            parts = [self._of(part) for part in self._parts(value)]
            text = repr(sorted(parts) if isinstance(value, set | frozenset) else parts)
            self._seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()[:20]
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple, set, frozenset):
            return value
        if type(value) is dict:
            return value.items()
        if isinstance(value, np.ndarray):
            content = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
            return value.shape, value.dtype.str, content
        if isinstance(value, MDP):
            return [value.fingerprint()]
        if isinstance(value, type | FunctionType | ModuleType):
            return self._code_parts(value)
        with contextlib.suppress(Exception):  # what cannot be taken apart, such as a lock, counts by its type
            return [type(value), *_contents(value)]
        return [type(value)]

    def _code_parts(self, value: Any) -> Any:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or "builtins"
        if release := _release(module):
            return module, value.__name__, release, getattr(value, "__dict__", {}).get("__wrapped__")
        self.modules.add(module)
        if isinstance(value, FunctionType):
            steps, names = _read(value.__code__)
            named = {name: value.__globals__[name] for name in names if name in value.__globals__}
            return steps, named, value.__defaults__, value.__kwdefaults__, value.__closure__
        members = sorted(x for x in vars(value).items() if x[0] not in _BOOKKEEPING and not isinstance(x[1], _STORAGE))
        if isinstance(value, ModuleType):
            return [item for item in members if not item[0].startswith("__")]
        return value.__bases__, members


def _contents(value: Any) -> list[Any]:
    """For most objects, what pickle would store."""
    if isinstance(value, CellType):
        return [value.cell_contents]
    if isinstance(value, property | functools.cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if isinstance(value, staticmethod | classmethod) or inspect.getattr_static(value, "__wrapped__", None):
        return [value.__wrapped__]
    if hasattr(type(value), "detach") and hasattr(type(value), "numpy"):  # a tensor's pickle holds its address
        return [value.detach().cpu().numpy()]
    parts = [
        list(part) if i > 2 and isinstance(part, Iterator) else part for i, part in enumerate(value.__reduce_ex__(4))
    ]
    if hasattr(value, "__slots__") and len(parts) > 2 and [*map(type, parts[2] or ())][1:] == [dict]:
        parts[2] = (parts[2][0] or {}) | parts[2][1]
    return parts


@functools.lru_cache(maxsize=4096)
def _read(code: CodeType) -> tuple[str, list[str]]:
    """The instructions, and the globals that they read. Those that they assign or append to are logs, not settings."""
    steps, inner = list(dis.get_instructions(code)), [_read(x) for x in code.co_consts if isinstance(x, CodeType)]
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    names -= {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
    names -= {step.argval for step, after in itertools.pairwise(steps) if after.argval == "append"}
    listing = [(step.opname, Digest(step.argval).text) for step in steps if not isinstance(step.argval, CodeType)]
    return Digest([listing, inner]).text, sorted(names.union(*(more for _, more in inner)))


def _release(module: str) -> str | None:
    """The version of an installed library, or None for the user's own code. Our agents have versions of their own."""
    package = module.partition(".")[0]
    if package in _OURS:
        return "ours"
    loaded = sys.modules.get(package)
    file = getattr(loaded, "__file__", None)
    if package != "__main__" and (file.startswith(_LIBRARIES) if file else package in sys.stdlib_module_names):
        return str(getattr(loaded, "__version__", "installed"))
    return None
