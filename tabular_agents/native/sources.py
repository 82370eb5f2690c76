"""What goes into a piece of machine code, so that an edit or a changed global never meets the old code.

Numba's disk cache checks only the file that holds the cached function, and Numba takes globals for constants.
"""

import dis
import functools
import hashlib
import numbers
import pickle
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_digests: dict[str, bytes] = {}


def is_ours(module: str | None) -> bool:
    return str(module).partition(".")[0] in ("tabular_agents", "tabular_envs")


def record(module: str) -> None:
    """Note a module's source while it is being imported: later, the file may no longer be what is running."""
    if is_ours(module) and module not in _digests:
        _digests[module] = hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).digest()


def fingerprint(roots: Iterable[Any]) -> str:
    """A digest of this package, and of the recorded modules and constants that the classes and functions can reach."""
    reached = {module: digest for module, digest in _digests.items() if module.startswith(str(__package__))}
    pending = list(roots)
    while pending:
        item = pending.pop()
        if isinstance(item, type) and item.__module__ in _digests:
            pending += [*item.__bases__, *vars(item).values()]
        module = getattr(item, "__module__", None)
        if module in _digests and module not in reached:
            names = vars(sys.modules[module])
            constants = [(name, value) for name, value in names.items() if isinstance(value, int | float)]
            reached[module] = _digests[module] + repr(constants).encode()
            pending += names.values()
    return hashlib.sha256(b"".join(reached[module] for module in sorted(reached))).hexdigest()


def reads(roots: Iterable[Any]) -> Iterator[tuple[FunctionType, int, Any]]:
    """The function, line and present value of each global that users' compiled code reads, however deep the call."""
    pending, seen = list(roots), set()
    while pending:
        item = pending.pop()
        if isinstance(item, type):
            pending += [x for base in item.__mro__ if not is_ours(base.__module__) for x in vars(base).values()]
        elif getattr(item, "compiles", False) is True and not is_ours(item.__module__) and item not in seen:
            seen.add(item)
            function = getattr(item, "function", item)
            yield function, function.__code__.co_firstlineno, function
            for line, (name, *attributes) in _paths(function.__code__):
                if name in function.__code__.co_freevars:
                    value = function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
                else:
                    value = function.__globals__.get(name)
                for attribute in attributes:
                    value = getattr(value, attribute, None) if isinstance(value, ModuleType | type) else value
                yield function, line, value
                pending += [] if isinstance(value, type) else [value]


def snapshot(roots: Iterable[Any]) -> tuple[Any, ...]:
    """Equal to an earlier one exactly if compiling these classes and functions again would give the same code."""
    return tuple(_frozen(value) for _, _, value in reads(roots))


def _frozen(value: Any) -> Any:
    if isinstance(value, numbers.Number | str | np.ndarray | np.generic):
        return hashlib.blake2b(pickle.dumps(value)).digest()
    if isinstance(value, tuple):
        return tuple(map(_frozen, value))
    return value if callable(value) else id(value)


@functools.cache
def _paths(code: CodeType) -> list[tuple[int, list[str]]]:
    """The dotted names in the code that start from a global or an enclosing function's variable, with their lines."""
    paths: list[tuple[int, list[str]]] = []
    path: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and step.argval in code.co_freevars):
            path = [step.argval]
            paths.append((getattr(step.positions, "lineno", 0), path))
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(step.argval)
        else:
            path = []
    return paths + [path for inner in code.co_consts if isinstance(inner, CodeType) for path in _paths(inner)]
