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
    if cls is not None and "super" in code.co_names:
        steps, raw, added = list(dis.get_instructions(code)), bytearray(code.co_code), dict[str, Any]()
        for first, step in enumerate(steps):
            if (step.opname, step.argval) == ("LOAD_GLOBAL", "super") and (call := _call(function, steps, first)):
                child, last = call
                name = f"super({child.__module__}.{child.__qualname__}).{steps[last].argval}"
                added[name] = getattr(super(child, cls), steps[last].argval, None)
                raw[step.offset + 1] = 2 * (len(code.co_names) + list(added).index(name))
                start, end = steps[first + 1].offset, steps[last + 1].offset
                raw[start:end] = bytes([dis.opmap["LOAD_FAST"], 0] + [dis.opmap["NOP"], 0] * ((end - start) // 2 - 1))
        code, names = code.replace(co_code=bytes(raw), co_names=(*code.co_names, *added)), names | added
    copy = FunctionType(code, names, function.__name__, function.__defaults__, function.__closure__)
    copy.__qualname__ = function.__qualname__
    return copy


def _call(function: Any, steps: list[dis.Instruction], first: int) -> tuple[type, int] | None:
    """The class that the `super` at `first` starts after, and the step that looks up the method.

    None for anything but a direct call of a method on `self`. That is left as it is, for Numba to refuse.
    """
    code, last = function.__code__, first + 1
    while steps[last].opname.startswith("LOAD_") and steps[last].opname != "LOAD_SUPER_ATTR":
        last += 1
    arguments = steps[first + 1 : last]
    if [step.opname for step in steps[last : last + 3]] == ["PRECALL", "CALL", "LOAD_METHOD"]:  # Python 3.11
        last += 2
    elif steps[last].opname != "LOAD_SUPER_ATTR" or not (steps[last].arg or 0) & 1:  # the bit of a method call
        return None

    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    *path, instance = [step.argval for step in arguments] or ["__class__", code.co_varnames[0]]
    if not path or instance != code.co_varnames[0] or path[0] in code.co_varnames:
        return None
    child = cells[path[0]].cell_contents if path[0] in cells else function.__globals__.get(path[0])
    for attribute in path[1:]:
        child = getattr(child, attribute, None)
    return (child, last) if isinstance(child, type) else None
