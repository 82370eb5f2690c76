"""Objects whose annotated attributes Python and compiled code share.

A `Struct` keeps those attributes in one block of memory, and compiled code holds only a pointer to it. So a call from
Python converts nothing, and an inner loop counts no references. Python owns every array: compiled code may change an
array's entries, but only Python may replace the array.
"""

import abc
import contextlib
import functools
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Annotated, Any, ClassVar, NamedTuple, Self, cast, get_args, get_origin

import numba
import numpy as np
from numpy.typing import NDArray

from tabular_agents.native import sources

Floats1 = Annotated[NDArray[np.float64], np.float64, 1]
Floats2 = Annotated[NDArray[np.float64], np.float64, 2]
Floats3 = Annotated[NDArray[np.float64], np.float64, 3]
Floats4 = Annotated[NDArray[np.float64], np.float64, 4]
Ints1 = Annotated[NDArray[np.int64], np.int64, 1]
Ints2 = Annotated[NDArray[np.int64], np.int64, 2]
Ints3 = Annotated[NDArray[np.int64], np.int64, 3]
Bools1 = Annotated[NDArray[np.bool_], np.bool_, 1]
Bools2 = Annotated[NDArray[np.bool_], np.bool_, 2]
Bools3 = Annotated[NDArray[np.bool_], np.bool_, 3]
Indices1 = Annotated[NDArray[np.uint32], np.uint32, 1]
Indices2 = Annotated[NDArray[np.uint32], np.uint32, 2]
Indices3 = Annotated[NDArray[np.uint32], np.uint32, 3]

Size = Annotated[int, "size"]
"""A count below 2^32 that only Python sets, so compiled code need read it only once."""
Formula = Annotated[Callable[..., Any], "formula"]
"""A function that Python chooses once. Compiled code calls it as if it had been written in place."""

FRACTION = "{} is declared int, so it cannot hold a fraction: declare it float"

_CODES: dict[Any, str] = {int: "q", Size: "q", float: "d", bool: "?", np.uint64: "Q"}

sources.record(__name__)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Zeros on cache lines of their own.

    A vector load that straddles two lines costs twice as much, and two threads that write to one line stall each other.
    """
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 128, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


@dataclass
class Guard:
    """What a struct shares with its parts.

    Attributes:
        locked: The library's fields are closed to Python, since its compiled code trusts them and checks no bounds.
        handled: Python has passed a compiled method arguments of its own, so from now on bounds are checked.
        entries: The machine code behind `compiler.call`, by method.
    """

    locked: bool = False
    handled: bool = False
    entries: dict[str, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Guard, (self.locked, self.handled)


@dataclass
class Field:
    """Arrays, structs and formulas have no `__get__`, so Python reads them straight from the instance."""

    name: str
    slot: int
    ours: bool

    @property
    def words(self) -> int:
        return 1

    def refuse_if_locked(self, struct: "Struct") -> None:
        if self.ours and struct._guard.locked:
            raise AttributeError(f"{self.name} cannot be changed once the agent is built: build another agent")


@dataclass
class Number(Field):
    code: str
    fixed: bool

    def __get__(self, struct: "Struct | None", owner: type | None = None) -> Any:
        return self if struct is None else struct._cells[self.code][self.slot]

    def __set__(self, struct: "Struct", value: Any) -> None:
        if self.fixed or not numba.config.DISABLE_JIT:  # else this is how compiled methods set it too
            self.refuse_if_locked(struct)
        if self.fixed and not 0 <= value < 2**32:
            raise ValueError(f"{self.name} must be in 0..2^32 - 1, not {value}")
        if self.code == "q" and int(value) != value:
            raise ValueError(FRACTION.format(self.name))
        struct._cells[self.code][self.slot] = int(value) if self.code == "q" else value


@dataclass
class Array(Field):
    dtype: Any
    ndim: int

    @property
    def words(self) -> int:
        return 1 + self.ndim

    def __set__(self, struct: "Struct", value: Any) -> None:
        if not isinstance(value, np.ndarray) or (value.dtype, value.ndim) != (self.dtype, self.ndim):
            found = f"{value.ndim} of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
            raise TypeError(f"{self.name} must be an array with {self.ndim} dimensions of {self.dtype}, not {found}")
        held = vars(struct).get(self.name)
        if held is not None and self.ours and struct._guard.locked:
            if self.dtype.kind != "f":
                self.refuse_if_locked(struct)
            if value.shape != held.shape:
                raise ValueError(f"{self.name} must keep its shape {held.shape}, and cannot become {value.shape}")
            held[...] = value
        else:
            usable = value.flags.c_contiguous and value.flags.writeable and not struct._guard.locked
            self.share(struct, value if usable else aligned_copy(value))

    def share(self, struct: "Struct", array: NDArray[Any]) -> None:
        vars(struct)[self.name] = array.view()  # which cannot be resized in place
        struct._memory[self.slot : self.slot + self.words] = [array.ctypes.data, *array.shape]


@dataclass
class Part(Field):
    """A nested struct of any subclass of `kind`, or a formula. Which one it is decides what is compiled."""

    kind: Any

    def __set__(self, struct: "Struct", value: Any) -> None:
        if struct._guard.locked or (struct._nested and self.name in vars(struct)):
            raise AttributeError(f"{self.name} cannot be changed once the agent is built: build another agent")
        if isinstance(value, FunctionType):
            vars(value)["compiles"] = True  # so that its globals are watched, even if it was never marked
        if not (hasattr(value, "compiles") if self.kind is Formula else isinstance(value, self.kind)):
            wanted = "function marked @formula" if self.kind is Formula else self.kind.__name__
            raise TypeError(f"{self.name} must be a {wanted}, not a {type(value).__name__}")
        if self.kind is not Formula:
            struct._memory[self.slot], value._nested = value._address, True
        vars(struct)[self.name] = value
        vars(struct).pop("_layout", None)


class Layout(NamedTuple):
    """All that decides a struct's machine code: its class, and the layout or function of each part."""

    cls: type["Struct"]
    parts: tuple[tuple[str, Any], ...]

    def code(self) -> Iterator[Any]:
        """The classes and formulas in it, nested ones included."""
        yield self.cls
        for _, part in self.parts:
            yield from part.code() if isinstance(part, Layout) else [part]


class StructClass(abc.ABCMeta):
    """Lets Numba tell these classes from others, and a struct know when the outermost `__init__` has returned."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        struct = super().__call__(*args, **kwargs)
        struct._built()
        return struct


class Struct(metaclass=StructClass):
    """Base of the classes that have `@compiled` methods.

    Attributes annotated in the class body as `int`, `float`, `bool`, an array type such as `Floats3`, `Formula` or
    another struct are fields, visible to compiled code. Numbers start at zero. All other attributes are Python's alone.
    """

    saved: ClassVar[list[str]] = []
    """The fields that this class adds to `arrays`. By default, all that it declares."""
    check_bounds: ClassVar[bool] = True
    """Whether a class from outside the library has its indices checked."""

    _fields: ClassVar[dict[str, Field]] = {}
    _inner: ClassVar[list[str]] = []
    """The fields that hold structs."""
    _held: ClassVar[dict[str, Field]] = {}
    """Those that are not numbers, and so must be set."""
    _memory: NDArray[np.uint64]
    _cells: dict[str, Any]
    _address: Any
    _guard: Guard
    _nested = False

    def __init_subclass__(cls) -> None:
        sources.record(cls.__module__)
        declared: dict[str, tuple[Any, bool]] = {}
        for base in reversed(cls.__mro__):
            for name, annotation in _annotations(base):
                declared.setdefault(name, (annotation, sources.is_ours(base.__module__)))
                taken, ours = declared[name]
                if not ours or sources.is_ours(base.__module__):
                    declared[name] = annotation, ours
                elif (int if taken is Size else taken) != annotation and _field(name, 0, ours, taken):
                    raise TypeError(f"{cls.__name__} inherits another field called {name}: choose another name")
        cls._fields = {}
        for name, (annotation, ours) in declared.items():
            if found := _field(name, sum(field.words for field in cls._fields.values()), ours, annotation):
                if name in vars(cls) and not isinstance(vars(cls)[name], Field):
                    raise TypeError(
                        f"{cls.__name__}.{name} is a field, so it gets its value in setup, not in the class"
                    )
                cls._fields[name] = found
                setattr(cls, name, found)
        cls._held = {name: found for name, found in cls._fields.items() if not isinstance(found, Number)}
        cls._inner = [name for name, x in cls._fields.items() if isinstance(x, Part) and x.kind is not Formula]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        struct = super().__new__(cls)
        memory = aligned_zeros((sum(field.words for field in cls._fields.values()),), np.uint64)
        struct._memory, struct._address, struct._guard = memory, memory.ctypes.data, Guard()
        views: Any = memory.data.cast("B")
        struct._cells = {code: views.cast(code) for code in "qdQ"} | {"?": views.cast("?")[::8]}
        return struct

    def _built(self) -> None:
        """Called once `__init__` has returned."""

    @classmethod
    def _is_heavy(cls) -> bool:
        """Whether its `apart` methods do enough to be worth a call, at a few nanoseconds each."""
        return True

    @functools.cached_property
    def _layout(self) -> Layout:
        parts = [(name, vars(self).get(name)) for name, field in self._fields.items() if isinstance(field, Part)]
        return Layout(type(self), tuple((name, getattr(x, "_layout", x)) for name, x in parts if x is not None))

    def _structs(self) -> Iterator["Struct"]:
        """This one, and all that are nested in it."""
        yield self
        for name in self._inner:
            if (part := vars(self).get(name)) is not None:
                yield from part._structs()

    def _tables(self) -> Iterator[tuple[Array, NDArray[Any]]]:
        """The array fields and their values, nested ones included."""
        for struct in self._structs():
            values = vars(struct)
            for name, found in struct._held.items():
                if name not in values:
                    raise TypeError(f"{type(struct).__name__} declares the field {name!r} but never sets it")
                if isinstance(found, Array):
                    yield found, values[name]

    def _lock(self, locked: bool = True) -> None:
        """Close the library's fields to Python, but for the entries of float arrays, or open them again."""
        for struct in self._structs():
            struct._guard = self._guard
        self._guard.locked = locked
        for found, array in self._tables():
            if found.ours and array.dtype.kind != "f":
                array.flags.writeable = not locked or bool(numba.config.DISABLE_JIT)

    @contextlib.contextmanager
    def _unlocked(self) -> Iterator[None]:
        locked = self._guard.locked
        self._lock(False)
        try:
            yield
        finally:
            self._lock(locked)

    def _detach(self, own: list[NDArray[Any]]) -> None:
        """Copy each array that is not its `own`, since the caller or another agent may hold it too."""
        arrays = [(x, name) for x in self._structs() for name, found in x._fields.items() if isinstance(found, Array)]
        for (one, name), (other, second) in itertools.combinations(arrays, 2):
            if (one, name) != (other, second) and np.shares_memory(vars(one)[name], vars(other)[second]):
                raise ValueError(f"the fields {name} and {second} share their entries: give each a table of its own")
        for struct, name in arrays:
            if not any(vars(struct)[name].base is array.base for array in own):
                setattr(struct, name, aligned_copy(vars(struct)[name]))

    def _share(self, **arrays: NDArray[Any]) -> None:
        """Set fields to contiguous arrays that compiled code will only read, so that read-only ones need no copy."""
        for name, array in arrays.items():
            cast(Array, self._fields[name]).share(self, array)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The `saved` fields by dotted name. Arrays are not copied, and numbers come as 0-d arrays."""
        state: dict[str, NDArray[Any]] = {}
        for name in _saved(type(self)):
            if isinstance(value := getattr(self, name), Struct):
                state |= {f"{name}.{inner}": array for inner, array in value.arrays().items()}
            else:
                state[name] = np.asarray(value, getattr(self._fields[name], "code", None))
        return state

    def restore(self, state: dict[str, NDArray[Any]], prefix: str = "") -> None:
        """Set the `saved` fields to copies of what `arrays()` gave. A subclass may then mend its caches."""
        for name in _saved(type(self)):
            if isinstance(value := getattr(self, name), Struct):
                value.restore(state, f"{prefix}{name}.")
            elif isinstance(value, np.ndarray):
                setattr(self, name, aligned_copy(state[prefix + name].astype(value.dtype, copy=False)))
            else:
                setattr(self, name, state[prefix + name].item())

    def __getstate__(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name) for name, found in self._fields.items() if isinstance(found, Number)}
        rebuilt = ("_memory", "_cells", "_address", "_nested", "_layout")
        return {name: value for name, value in vars(self).items() if name not in rebuilt} | numbers

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            if name != "_guard":
                setattr(self, name, aligned_copy(value) if isinstance(value, np.ndarray) else value)
        self._guard = state["_guard"]
        if self._guard.locked:
            self._lock()


def _annotations(cls: type) -> Iterator[tuple[str, Any]]:
    """A postponed one that cannot be evaluated, such as a type imported for the checker alone, declares no field."""
    names = globals() | vars(sys.modules.get(cls.__module__, sys)) | dict(vars(cls))
    for name, annotation in inspect.get_annotations(cls).items():
        with contextlib.suppress(NameError):
            yield name, eval(annotation, names) if isinstance(annotation, str) else annotation


def _field(name: str, slot: int, ours: bool, annotation: Any) -> Field | None:
    if annotation is Formula or isinstance(annotation, StructClass):
        return Part(name, slot, ours, annotation)
    if annotation is Size or (isinstance(annotation, type) and annotation in _CODES):
        return Number(name, slot, ours, _CODES[annotation], annotation is Size)
    if get_origin(annotation) is Annotated and get_origin(get_args(annotation)[0]) in (np.ndarray, NDArray):
        _, dtype, ndim = get_args(annotation)
        return Array(name, slot, ours, np.dtype(dtype), ndim)
    return None


@functools.cache
def _saved(cls: type[Struct]) -> list[str]:
    names: list[str] = []
    for base in reversed(cls.__mro__):
        names += vars(base).get("saved", [name for name in inspect.get_annotations(base) if name in cls._fields])
    return [name for name in dict.fromkeys(names) if getattr(cls._fields[name], "kind", None) is not Formula]
