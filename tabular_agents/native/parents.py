"""`super().method(...)`, which Numba does not know, as a direct call of the parent's method."""

import dis
from types import FunctionType
from typing import Any

from tabular_agents.native import sources

sources.record(__name__)


def without_super(function: Any, cls: type | None) -> FunctionType:
    """A copy of a method of `cls`, with the lines of the original.

    Python calls a method by pushing it and then `self`. The instructions from `super` to the method's name are
    replaced by two that do just that. This works on bytecode, since a class typed at a prompt has no source.
    """
    code, names = function.__code__, dict(function.__globals__)
    if cls is not None and "super" in code.co_names and "__class__" in code.co_freevars:
        parent = super(function.__closure__[code.co_freevars.index("__class__")].cell_contents, cls)
        steps, raw, added = list(dis.get_instructions(code)), bytearray(code.co_code), dict[str, Any]()
        for first, step in enumerate(steps):
            if (step.opname, step.argval) == ("LOAD_GLOBAL", "super"):
                lookups = ("LOAD_METHOD", "LOAD_ATTR", "LOAD_SUPER_ATTR")
                last = next(i for i in range(first, len(steps)) if steps[i].opname in lookups)
                name = f"super().{steps[last].argval}"
                added[name] = getattr(parent, steps[last].argval, None)
                raw[step.offset + 1] = 2 * (len(code.co_names) + list(added).index(name))
                start, end = steps[first + 1].offset, steps[last + 1].offset
                raw[start:end] = bytes([dis.opmap["LOAD_FAST"], 0] + [dis.opmap["NOP"], 0] * ((end - start) // 2 - 1))
        code, names = code.replace(co_code=bytes(raw), co_names=(*code.co_names, *added)), names | added
    copy = FunctionType(code, names, function.__name__, function.__defaults__, function.__closure__)
    copy.__qualname__ = function.__qualname__
    return copy
