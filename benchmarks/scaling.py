"""How the model-free agents' memory and time per step grow with the number of states.

    python benchmarks/scaling.py

Garnet models with 4 actions, 3 successors and H = 10. Time is CPU time of the compiled loop, the environment's share
included. Even the random agent slows down as the model outgrows the cache, so its time is the yardstick.
"""

import time

import gymnasium as gym
import numpy as np
from rich.console import Console
from rich.table import Table

from tabular_agents import make_agent
from tabular_agents.core.loop import Loop
from tabular_agents.core.saving import resume
from tabular_agents.registry import AGENTS
from tabular_envs import mdp_of

SIZES = (100, 300, 1000, 10_000)
N_ACTIONS, HORIZON = 4, 10
SECONDS = 0.3
NAMES = ["eps-greedy", *(name for name, entry in AGENTS.items() if entry.path.startswith("model_free."))]


def seconds_per_step(loop: Loop) -> float:
    played, began = [], time.process_time()

    def report(batch: object, steps: int) -> bool:
        played.append(steps)
        return time.process_time() - began > SECONDS

    loop.play(report)
    return (time.process_time() - began) / sum(played)


def measure(name: str, env: gym.Env) -> tuple[float, float]:
    """Bytes for each (h, s, a), and seconds a step."""
    agent = make_agent(name, env, seed=0, episodes=10**8)
    resume(agent, agent.arrays())  # the copy touches every page, which would otherwise be timed
    loop = Loop(agent, mdp_of(env), np.random.default_rng(0))
    loop.play(lambda batch, steps: None, 1)  # compiles
    return agent.nbytes / (HORIZON * agent.n_states * N_ACTIONS), seconds_per_step(loop)


def describe(name: str, env: gym.Env) -> tuple[str, str]:
    try:
        size, seconds = measure(name, env)
    except ValueError:  # over the memory limit
        return "refused", "refused"
    return f"{size:,.1f}", f"{1e9 * seconds:,.0f} ({seconds / measure('random', env)[1]:.1f}x)"


def main() -> None:
    envs = [gym.make("Garnet-v0", n_states=size, n_actions=N_ACTIONS, horizon=HORIZON) for size in SIZES]
    memory, speed = (
        Table("agent", *(f"S = {size:,}" for size in SIZES), title=title)
        for title in ("Bytes for each (h, s, a)", "Nanoseconds a step (and over the random agent's)")
    )
    for name in NAMES:
        sizes, times = zip(*(describe(name, env) for env in envs), strict=True)
        memory.add_row(name, *sizes)
        speed.add_row(name, *times)
    Console(width=110).print(memory, speed)


if __name__ == "__main__":
    main()
