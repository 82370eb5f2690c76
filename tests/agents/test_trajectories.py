"""Results folders trust an agent's behaviour version, so any change to what it plays must raise that."""

import pytest

from tests.agents.support import grouped
from tests.agents.trajectories import NAMES, behaviour, key, recorded


@pytest.mark.parametrize("name", grouped(NAMES))
def test_an_agent_plays_what_was_recorded_for_its_behaviour_version(name):
    advice = "if that is meant, raise its `behaviour` in registry.py, and run python -m tests.agents.trajectories"
    expected = {variant: pytest.approx(sums, abs=1e-5) for variant, sums in recorded()[key(name)].items()}
    assert behaviour(name, 1500) == expected, f"{name} plays differently: {advice}"
