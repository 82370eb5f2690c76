"""Checks of Scout that take too long for the tests.

python benchmarks/scout.py ablation|long|speed
"""

import functools
import sys

import numpy as np
from speed import WORKLOADS, least_seconds, model, via_compare

from tabular_agents import Scout, compare
from tabular_agents.experiments.analysis.ranking import geometric_ratio
from tabular_agents.experiments.analysis.statistics import estimate
from tabular_agents.scout.agent import INGREDIENTS
from tabular_envs.suite import TASKS, suite
from tabular_envs.suite.bandits import lottery

DEEP = {
    name: TASKS[name].build() for name in ("river-6", "river-12", "six-arms", "deep-sea", "stochastic-chain", "lock")
}


def random_lottery(seed):
    rng = np.random.default_rng(seed)
    return lottery(rng.permutation([0.65, *rng.uniform(0.3, 0.45, 7)]), int(rng.integers(10, 25)))


def ablation():
    """Regret without each ingredient over Scout's own: the geometric mean over tasks, and its 95% interval."""
    variants = {name: functools.partial(Scout, without=[name]) for name in INGREDIENTS if name != "lazy-planning"}
    tasks = suite("tuning")
    runs = compare(tasks, {"scout": "scout", **variants}, episodes=10_000, seeds=range(100, 130)).runs()
    regrets = {name: own.pivot(index="seed", columns="env", values="regret") for name, own in runs.groupby("agent")}
    for name in variants:
        ratio = estimate(np.hstack([regrets[name], regrets["scout"]]), of=geometric_ratio)
        by_task = regrets[name].mean() / regrets["scout"].mean()
        print(f"{name:16}", np.round(ratio, 2), f"most on {by_task.idxmax()}: {by_task.max():.1f}")
    pair = {"scout": "scout", "without risk": variants["risk"]}
    drawn = compare(random_lottery, pair, episodes=10_000, seeds=range(100, 400))
    print("On 300 lotteries", drawn.summary()[["agent", "regret", "ci_low", "ci_high", "median"]], sep="\n")
    eager = compare(
        tasks, {"eager": functools.partial(Scout, without="lazy-planning")}, episodes=10_000, seeds=1
    ).runs()
    print(f"lazy-planning    {eager.seconds.mean() / runs[runs.agent == 'scout'].seconds.mean():.1f} times the time")


def falling(episodes, seeds):
    """Regret per episode in the last three decades, as a share of V*: the mean, and the worst seed's."""
    results = compare(DEEP, ["scout"], episodes=episodes, seeds=seeds)
    marks = results.episodes.searchsorted([episodes // 1000, episodes // 100, episodes // 10, episodes])
    for name, mdp in DEEP.items():
        rates = np.diff(results.curves("scout", name)[:, marks]) / np.diff(results.episodes[marks]) / mdp.optimal.value
        so_far = results.curves("scout", name)[:, marks] / results.episodes[marks]
        print(f"{name:17} mean {rates.mean(axis=0).round(6)}, worst {rates.max(axis=0).round(6)}", end="; ")
        print("seeds whose average so far ever rose:", (np.diff(so_far) > 0).any(axis=1).sum(), end="; ")
        print("whose last decade was worse than the first:", (rates[:, -1] > rates[:, 0]).sum())


def speed():
    """Steps a second over ucbvi-bf's, in runs of 10,000 episodes (1,000 too on the grid)."""
    for workload, episodes in [*((workload, 10_000) for workload in WORKLOADS), ("grid", 1000)]:
        works = (via_compare(name, model(*WORKLOADS[workload])) for name in ("scout", "ucbvi-bf"))
        ours, theirs = (least_seconds(functools.partial(work, episodes), 2) for work in works)
        print(f"{workload}, {episodes:,} episodes: {theirs / ours:.2f}x")


if __name__ == "__main__":
    checks = {"ablation": ablation, "long": functools.partial(falling, 10**6, 200), "speed": speed}
    checks[sys.argv[1]]()
