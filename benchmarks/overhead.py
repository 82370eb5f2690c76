"""What the experiment layer costs: `python benchmarks/overhead.py [short] [loop] [memory] [cores] [checkpoints]`.

The wall-clock figures need two idle cores.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import gymnasium as gym
import numpy as np

from tabular_agents import compare, make_agent
from tabular_agents.core.loop import Loop
from tabular_envs import mdp_of

AGENT = "ucb-q-hoeffding"  # among the fastest, so overheads show most


def timed(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, float, Any]:
    """Wall-clock seconds, CPU seconds and the result."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **keywords)
    return time.perf_counter() - wall, time.process_time() - cpu, result


def river(**keywords: Any) -> Any:
    return compare("RiverSwim-v0", [AGENT], **keywords)


def short() -> None:
    runs = 10_000
    for n_jobs in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            for label, out in [("in memory", None), ("written to a folder", folder), ("found in the folder", folder)]:
                wall, cpu, _ = timed(river, episodes=10, seeds=runs, n_jobs=n_jobs, out=out)
                each = f"{1000 * wall / runs:.2f} ms each ({1000 * cpu / runs:.2f} ms of CPU)"
                print(f"{runs:,} runs of 10 episodes, n_jobs={n_jobs}, {label}: {each}")


def loop() -> None:
    episodes, env = 2_000_000, gym.make("RiverSwim-v0")

    def bare() -> None:
        agent = make_agent(AGENT, env, seed=0, episodes=episodes)
        Loop(agent, mdp_of(env), np.random.default_rng(0)).play(lambda batch, steps: False, episodes)

    pairs = [(timed(river, episodes=episodes, seeds=1)[1], timed(bare)[1]) for _ in range(5)]
    ours, alone = np.min(pairs, axis=0)
    print(f"compare takes {ours / alone:.3f} times the CPU time of the bare compiled loop")


def peak_megabytes(episodes: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        river(episodes=episodes, seeds=1, horizon=5, out=folder)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def memory() -> None:
    with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:
        for episodes in (10**6, 10**8):
            print(f"{episodes:,} episodes: peak memory {fresh.submit(peak_megabytes, episodes).result():.0f} MB")


def cores() -> None:
    with tempfile.TemporaryDirectory() as folder:
        two, two_cpu, _ = timed(river, episodes=6_000_000, seeds=4, n_jobs=2, out=f"{folder}/two")
        one, one_cpu, _ = timed(river, episodes=6_000_000, seeds=4, n_jobs=1, out=f"{folder}/one")
    print(
        f"4 long runs: {one:.1f} s on one core ({one_cpu:.1f} s of CPU), {two:.1f} s on two ({two_cpu:.1f} s of CPU): "
        f"{one / two:.2f} times as fast"
    )


def checkpoints() -> None:
    env = gym.make("Garnet-v0", n_states=70_000)
    pace = compare(env, [AGENT], episodes=500_000, seeds=1).runs()["seconds"].sum() / 500_000
    with tempfile.TemporaryDirectory() as folder:
        _, cpu, results = timed(compare, env, [AGENT], episodes=int(90 / pace), seeds=1, out=folder)
    playing, size = results.runs()[["seconds", "bytes"]].sum()
    share = f"{100 * (cpu - playing) / playing:.1f}%"
    print(
        f"an agent of {size / 1e6:.0f} MB, playing for {playing:.0f} s: set-up and checkpoints add {share} of CPU time"
    )


if __name__ == "__main__":
    river(episodes=2, seeds=1).runs()  # compiles
    parts = {part.__name__: part for part in (short, loop, memory, cores, checkpoints)}
    for name in sys.argv[1:] or parts:
        parts[name]()
