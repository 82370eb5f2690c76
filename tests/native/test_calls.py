"""Compiled code means what the same Python means."""

from types import ModuleType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabular_agents import Floats2, Formula, compiled, formula
from tabular_agents.native import sources
from tabular_agents.native.compiler import call, interpreted
from tabular_agents.native.messages import CompileError
from tabular_agents.native.struct import Struct

pytestmark = pytest.mark.xdist_group("maths")


class Base(Struct):
    @compiled
    def digits(self, x: int) -> int:
        return 10 * x + self.own()

    @compiled
    def own(self) -> int:
        return 1


class Left(Base):
    @compiled
    def digits(self, x: int) -> int:
        return super().digits(10 * x + 2)


class Right(Base):
    @compiled
    def digits(self, x: int) -> int:
        return 10 * Base.digits(self, x=10 * x + 3) + super(Right, self).own()  # noqa: UP008


class Both(Left, Right):
    @compiled
    def own(self) -> int:
        return 4 + super().own() + super().own()


@pytest.mark.parametrize(("cls", "expected"), [(Left, 921), (Right, 9311), (Both, 92361)])
def test_a_parents_method_is_called_in_the_ordinary_way(cls, expected):
    assert cls().digits(9) == expected
    with interpreted():
        assert cls().digits(9) == expected


def typed(body):
    names = {"Left": Left, "compiled": compiled, "tasks": ModuleType("tasks")}
    names["tasks"].Left = Left
    exec("class Typed(Left):\n @compiled\n def digits(self, x):\n  " + body.replace("\n", "\n  "), names)
    return names["Typed"]()


def test_super_needs_no_source():
    assert typed("return -super().digits(x)").digits(9) == -921


@pytest.mark.parametrize(
    "body",
    [
        "return super().digits(x=x)",
        "return super().digits(super().digits(x))",
        "return x + (super().digits(x) if x > 0 else super().own())",
        "for i in range(2):\n x = super().digits(x + i)\nreturn x",
        "return super().digits(sum([self.own() + i for i in range(x)]))",
        "return super(Left, self).digits(x)",
        "return super(tasks.Left, self).digits(x) - super().digits(x)",
    ],
)
def test_super_means_the_same_in_the_bytecode_of_every_python(body):
    struct = typed(body)
    with interpreted():
        expected = struct.digits(9)
    assert struct.digits(9) == expected


@pytest.mark.parametrize(
    "body",
    [
        "return super().digits(*(x,))",
        "method = super().digits\nreturn method(x)",
        "other = self\nreturn super(Left, other).digits(x)",
    ],
)
def test_any_other_use_of_super_is_refused(body):
    with pytest.raises(CompileError, match=r"(?i)super"):
        typed(body).digits(9)


@formula
def shifted(x, by=1.0, times=2.0):
    return times * (x + by)


@formula
def negated(x, times):
    return -times * x


class Chooser(Struct):
    chosen: Formula

    @compiled
    def apply(self, x: float) -> float:
        return self.chosen(x, times=3)


def test_a_formula_is_chosen_for_each_instance_and_takes_keywords_and_defaults():
    first, second = Chooser(), Chooser()
    first.chosen, second.chosen = shifted, negated
    assert (first.apply(1.0), second.apply(1.0)) == (6, -3)


SOURCE = """
class Indexer(Struct):
    table: Floats2

    @compiled
    def read(self, i: int, j: int) -> float:
        return self.table[i, j] + 100 * self.table[i][j] + 10_000 * self.table[-1, -2]

    @compiled
    def count(self, start: int, stop: int, step: int) -> int:
        digest = 0
        for i in range(start, stop, step):
            digest = (31 * digest + i) % 1_000_003
        for i in range(start, stop):
            digest += i
        for i in range(stop):
            digest += 7
        return digest
"""


@pytest.fixture(scope="module", params=["mine", "tabular_agents.moved_in"])
def indexer(request):
    names = {"__name__": request.param, "Struct": Struct, "Floats2": Floats2, "compiled": compiled}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sources._digests, request.param, SOURCE.encode())
        exec(SOURCE, names)
    made = names["Indexer"]()
    made.table = np.arange(12.0).reshape(3, 4)
    return made


@given(st.integers(-3, 2), st.integers(-4, 3))
def test_an_index_means_the_same_inside_the_package_and_outside(indexer, i, j):
    assert call(indexer, "read", i, j) == 101 * indexer.table[i, j] + 100_000


@given(st.integers(-9, 9), st.integers(-9, 9), st.integers(-3, 3).filter(bool))
def test_so_does_a_range(indexer, start, stop, step):
    assert call(indexer, "count", start, stop, step) == type(indexer).count.function(indexer, start, stop, step)


@pytest.mark.parametrize("position", [(3, 0), (0, 4), (-4, 0), (0, -5)])
def test_a_call_from_python_is_checked_on_every_axis(indexer, position):
    with pytest.raises(IndexError):
        indexer.read(*position)
