"""Every agent runs as plain Python, from the same source and to the same trajectory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents.support import grouped
from tests.agents.trajectories import NAMES, sample

RUN = """
import json, sys
from tabular_agents import compare, registry
from tabular_agents.native import compiler, hooks
from tests.agents.trajectories import sample
kind = "gap" if registry.agent_class(sys.argv[1]).learns_at_every_step else "exact"
run = compare("RiverSwim-v0", [sys.argv[1]], episodes=3, seeds=1, regret=kind, switches=kind == "exact", visits=True)
print(json.dumps([sample(sys.argv[1]), len(run), len(compiler._entries) + len(hooks._lowered)]))
"""


def interpreted(*arguments, **keywords):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", grouped(NAMES))
def test_the_interpreter_plays_the_same_trajectories(name):
    output = interpreted("-W", "error::RuntimeWarning", "-c", RUN, name)
    assert json.loads(output) == [sample(name), 1, 0]


def test_pdb_stops_in_a_formula_and_shows_its_arguments(tmp_path):
    (tmp_path / "run.py").write_text(
        "import gymnasium as gym\n"
        "from tabular_agents.model_based.ucbvi_ch import UCBVICH, chernoff_hoeffding\n"
        "breakpoint()\n"
        "UCBVICH(gym.make('RiverSwim-v0'), seed=0).learn(40)\n"
    )
    commands = "break chernoff_hoeffding\ncontinue\np ('horizon', x.H)\nclear 1\ncontinue\n"
    assert "('horizon', 20.0)" in interpreted(tmp_path / "run.py", input=commands)
