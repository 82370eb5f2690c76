"""Prints every speed ratio, each from timings taken side by side, on one core.

python benchmarks/speed.py [SECTION ...] [--agents a,b]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from peer import DISCOUNT, rate

from tabular_agents import UCBVIBF, UCBVICH, Planner, UCBQHoeffding, compare, compiled, make_agent
from tabular_agents.registry import AGENTS, DEEP, agent_class
from tabular_envs import MDP, RegretWrapper, TabularEnv, mdp_of, solve

HERE = Path(__file__).parent
PEERS = "rlberry==0.6.0 numba==0.68.1 numpy==2.4.6 gymnasium==0.29.1 quantecon==0.11.4"
WORKLOADS = {
    "river": ("RiverSwim-v0", {}),
    "dense": ("DirichletMDP-v0", {"n_states": 50, "n_actions": 5, "alpha": 1.0}),
    "grid": ("NoisyGrid-v0", {"rows": 20, "columns": 20, "horizon": 50}),
}
TARGETS = {
    "ucb-q-hoeffding": (400, 200, 200),
    "eps-greedy": (150, 100, 100),
    "q-learning": (150, 150, 150),
    "ucbvi-ch": (100, 12, 180),
    "rlsvi": (65, 9, 80),
    "psrl": (50, 7, 110),
}


def model(env_id, options):
    return mdp_of(gym.make(env_id, **options))


def via_compare(name, mdp, regret="gap"):
    return lambda episodes: compare(mdp, [name], episodes=episodes, seeds=1, n_jobs=1, regret=regret).runs().steps[0]


def via_learn(name, mdp):
    def work(episodes):
        return make_agent(name, RegretWrapper(TabularEnv(mdp)), seed=0).learn(episodes * mdp.horizon).steps_done

    return work


def via_gymnasium(name, env_id, options):
    env = RegretWrapper(gym.make(env_id, **options))
    agent = make_agent(name, env, seed=0)

    def work(episodes):
        before = agent.steps_done
        for _ in range(episodes):
            obs, over = env.reset()[0], False
            while not over:
                action = agent.act(obs)
                next_obs, reward, terminated, truncated, _ = env.step(action)
                agent.observe(obs, action, reward, next_obs, terminated, truncated)
                obs, over = next_obs, terminated or truncated
        return agent.steps_done - before

    return work


# A child's peak memory starts at its parent's, so a small process stands between the two.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024)
"""


def child(*command, **variables):
    """The output, CPU seconds, elapsed seconds and peak MiB (on Linux) of a command, run in an empty folder."""
    environment = os.environ | {"PYTHONPATH": str(HERE.parent.resolve())} | variables
    with tempfile.TemporaryDirectory() as folder:
        launched = [sys.executable, "-c", LAUNCHER, *map(str, command)]
        done = subprocess.run(launched, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    *output, usage = done.stdout.splitlines()
    return "\n".join(output), *map(float, usage.split())


def command(*arguments, **variables):
    return child(sys.executable, "-m", "tabular_agents", *arguments, **variables)


def compare_command(name, env_id, options, episodes, **variables):
    settings = [f"--env-option={key}={value}" for key, value in options.items()]
    return command("compare", env_id, *settings, "-a", name, "--episodes", episodes, "--seeds", 1, "-j", 1, **variables)


def peer(args, mdp, name):
    python = args.peers.resolve() / "bin" / "python"
    if not (args.peers / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", args.peers], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS.split()], check=True)
        (args.peers / "installed").touch()
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        kernel = {part: getattr(mdp.continuation, part) for part in ("data", "indices", "indptr")}
        np.savez(file.name, **kernel, rewards=mdp.rewards, horizon=mdp.horizon, bernoulli=mdp.bernoulli)
        return float(child(python, (HERE / "peer.py").resolve(), file.name, name, args.seconds)[0])


def peers(args):
    """Steps per CPU second of compare, over rlberry 0.6.0's."""
    for name in (name for name in TARGETS if name in args.agents):
        for (workload, made), target in zip(WORKLOADS.items(), TARGETS[name], strict=True):
            mdp = model(*made)
            ours, theirs = rate(via_compare(name, mdp), 2 * args.seconds), peer(args, mdp, name)
            print(f"{name:16} {workload:6} {ours:12,.0f} / {theirs:8,.0f} = {ours / theirs:6.1f}x   target {target}x")


def doubling(args):
    """CPU time of 100,000 episodes of ucbvi-ch with replan="doubling", over ucb-q-hoeffding's. Target 3x."""
    for workload in ("river", "dense"):
        mdp = model(*WORKLOADS[workload])
        lazy, plain = (
            rate(
                lambda runs, x=agent, m=mdp: len(compare(m, [x], episodes=100_000, seeds=runs, n_jobs=1)), args.seconds
            )
            for agent in (partial(UCBVICH, replan="doubling"), "ucb-q-hoeffding")
        )
        print(f"{workload:6} {plain / lazy:.2f}x")


def built(source, folder):
    program = Path(folder, "program")
    subprocess.run(["cc", "-O3", "-march=native", "-ffast-math", HERE / source, "-o", program, "-lm"], check=True)
    return program, Path(folder, "model.bin")


def plain_c(args):
    """Steps per CPU second of compare, over single-purpose C's (-O3 -march=native -ffast-math). Target 0.5x."""
    with tempfile.TemporaryDirectory() as folder:
        program, tables = built("yardstick.c", folder)
        for workload in ("river", "dense"):
            mdp = model(*WORKLOADS[workload])
            cumulative = mdp.transitions.cumsum(axis=-1)
            np.concatenate([(cumulative / cumulative[..., -1:]).ravel(), mdp.rewards.ravel()]).tofile(tables)
            for name, mode in [("ucb-q-hoeffding", "q"), ("ucbvi-ch", "vi")]:
                sizes = mdp.n_states, mdp.n_actions, mdp.horizon, int(mdp.bernoulli)
                theirs = float(child(program, tables, *sizes, mode, 3 * args.seconds)[0])
                ours = rate(via_compare(name, mdp), 2 * args.seconds)
                print(f"{name:16} {workload:6} {ours:12,.0f} / {theirs:12,.0f} = {ours / theirs:.2f}x")


def backward_pass(args):
    """Backups per CPU second of ucbvi-ch, once it has tried all that it can, over those of a pass in C. Target 0.6x."""
    with tempfile.TemporaryDirectory() as folder:
        program, tables = built("backward_pass.c", folder)
        for workload, mdp in [("grid", model(*WORKLOADS["grid"])), ("garnet", model("Garnet-v0", {"n_states": 1000}))]:
            agent = UCBVICH(TabularEnv(mdp), seed=0, episodes=10**6).learn(10_000 * mdp.horizon)
            agent._plan_whole(always=True)  # so that every backup that is counted is made
            states, successors = np.nonzero(mdp.transitions.any(axis=1))
            starts = np.searchsorted(states, np.arange(mdp.n_states + 1))
            weights = 100 * mdp.transitions[states, :, successors]
            tables.write_bytes(b"".join(x.tobytes() for x in (starts.astype("u4"), successors.astype("u4"), weights)))
            theirs = float(child(program, tables, mdp.n_states, mdp.horizon, len(states), 3 * args.seconds)[0])
            backups = 4 * mdp.horizon * np.count_nonzero(agent.counts.all(axis=1))  # it skips the other states

            def work(episodes, agent=agent, backups=backups):
                agent.learn(episodes * agent.horizon)
                return episodes * backups

            ours = rate(work, args.seconds)
            print(f"{workload:6} {1e9 / theirs:.2f} ns in C, {1e9 / ours:.2f} ns here: {ours / theirs:.2f}x")


def gymnasium_loop(args):
    """A whole step on RiverSwim (act, step, RegretWrapper, observe), over one bare FrozenLake step. Target 0.5x."""
    lake = gym.make("FrozenLake-v1", max_episode_steps=10**12)
    lake.reset(seed=0)

    def bare(steps):
        for _ in range(steps):
            lake.step(3)  # up never leaves the top row, so no reset is needed
        return steps

    for name in ("ucb-q-hoeffding", "ucbvi-ch", "psrl"):
        ours, theirs = (
            1e6 / rate(via_gymnasium(name, *WORKLOADS["river"]), args.seconds),
            1e6 / rate(bare, args.seconds),
        )
        print(f"{name:16} {ours:.2f} / {theirs:.2f} us = {ours / theirs:.2f}x")


def exact(args):
    """The time with exact regret, over that with gap regret. Target 10x, but for the one-step planners."""
    for name in (name for name in args.agents if not agent_class(name).learns_at_every_step):
        ratios = []
        for workload, episodes in (("river", 100_000), ("grid", 1000)):
            works = [via_compare(name, model(*WORKLOADS[workload]), kind) for kind in ("gap", "exact")]
            gap, with_exact = (least_seconds(partial(work, episodes)) for work in works)
            ratios.append(f"{workload} {with_exact / gap:5.2f}x")
        print(f"{name:26}", *ratios)


class OwnLearner(UCBQHoeffding):
    """Outside the package, so that its indices are checked."""


class OwnPlanner(UCBVIBF):
    pass


class OwnIndex(Planner):
    @compiled
    def index(self, h, row):
        n, v = self.model.visits[row], self.v[h + 1]
        mean = self.model.expect(row, v)
        return self.model.reward[row] + mean + math.sqrt(self.model.variance(row, v, mean) / n) + (self.horizon - h) / n


def bounds_checks(args):
    """The speed of a user's class, over its speed with check_bounds = False. Target 0.67x."""
    for checked in (OwnLearner, OwnPlanner, OwnIndex):
        unchecked = type("Unchecked", (checked,), {"check_bounds": False})
        for workload, made in WORKLOADS.items():
            rates = [rate(via_compare(cls, model(*made)), args.seconds) for cls in (checked, unchecked)]
            print(
                f"{checked.__name__:12} {workload:6} {rates[0]:12,.0f} / {rates[1]:12,.0f} = {rates[0] / rates[1]:.2f}x"
            )


def least_seconds(work, repeats=3):
    """The first repeat may compile."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def planning(args):
    """The time of solve, over one BLAS product a step (dense) and over quantecon (sparse). Target 1x."""
    mdp = model("DirichletMDP-v0", {"n_states": 500, "n_actions": 10, "horizon": 50, "alpha": 1.0})
    kernel, v = np.array(mdp.transitions).reshape(-1, 500), np.ones(500)
    blas = least_seconds(lambda: [kernel @ v for _ in range(50)], 15)
    print(f"dense, 500 states: {least_seconds(lambda: solve(mdp), 15) / blas:.2f}x")
    for mdp in (model(*WORKLOADS["grid"]), model("Garnet-v0", {"n_states": 100_000})):
        ours = least_seconds(partial(solve, mdp), 15)
        print(f"sparse, {mdp.n_states:,} states: {ours * peer(args, mdp, 'solve'):.2f}x")


def endless(args):
    """The time of solve with an infinite horizon, over quantecon's policy iteration. Target 1x."""
    made = WORKLOADS | {
        "dense, 500 states": ("DirichletMDP-v0", {"n_states": 500, "n_actions": 10, "alpha": 1.0}),
        "garnet, 2,000 states": ("Garnet-v0", {"n_states": 2000}),
    }
    for workload, mdp in ((name, model(*x)) for name, x in made.items()):
        discounted = MDP(mdp.sparse_transitions, mdp.rewards, math.inf, discount=DISCOUNT)
        ours = rate(lambda times, x=discounted: len([solve(x) for _ in range(times)]), args.seconds)
        print(f"{workload:22} {peer(args, mdp, 'endless') / ours:.2f}x")


def large(args):
    """The command on Garnet (4 actions, H = 20), from 10,000 to 100,000 states. Targets: 20x the time, 4,096 MiB."""
    for name, episodes in [("ucb-q-hoeffding", 200_000), ("ucbvi-ch", 100), ("ucbvi-gp", 200_000)]:
        models = [model("Garnet-v0", {"n_states": n_states}) for n_states in (10_000, 100_000)]
        small, big = (least_seconds(partial(via_compare(name, mdp), episodes), 2) for mdp in models)
        memory = compare_command(name, "Garnet-v0", {"n_states": 100_000}, episodes)[3]
        print(f"{name:16} {big:6.2f} / {small:5.2f} s = {big / small:4.1f}x, {memory:.0f} MiB")


def start_up(args):
    """Elapsed seconds. Targets: 0.5 to list, 10 and 5 for the demo, and 5 of CPU for an agent to compile."""
    for arguments in ("--help", "list"):
        print(f"{arguments}: {min(command(arguments)[2] for _ in range(3)):.2f}")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            print(f"demo, {state}: {command('compare', 'RiverSwim-v0', NUMBA_CACHE_DIR=cache)[2]:.1f}")
    timed = "import time, gymnasium as g, tabular_agents as t; a = t.make_agent({!r}, g.make('RiverSwim-v0'));"
    timed += "began = time.process_time(); a.learn(20); print(time.process_time() - began)"
    for name in args.agents:
        with tempfile.TemporaryDirectory() as cache:
            seconds = float(child(sys.executable, "-c", timed.format(name), NUMBA_CACHE_DIR=cache)[0])
            print(f"compiling {name}: {seconds:.1f}")


def interfaces(args):
    """Microseconds a step through each interface; the command's CPU seconds for the same run, and its peak MiB."""
    seed = int(np.random.default_rng().integers(2**31))
    models = {
        "RiverSwim": WORKLOADS["river"],
        f"Garnet, 1,000 states, fresh instance {seed}": ("Garnet-v0", {"n_states": 1000, "instance_seed": seed}),
    }
    for title, made in models.items():
        mdp = model(*made)
        print(f"{title:48}{'Gymnasium':>10}{'learn':>10}{'compare':>10}{'episodes':>10}{'command':>10}{'MiB':>6}")
        for name in args.agents:
            works = via_gymnasium(name, *made), via_learn(name, mdp), via_compare(name, mdp)
            episodes = max(10, int(rate(works[1], 0.02) * args.seconds / mdp.horizon))
            lengths = min(episodes, 1000), episodes, episodes
            times = [
                1e6 * least_seconds(partial(w, k), 2) / k / mdp.horizon for w, k in zip(works, lengths, strict=True)
            ]
            _, seconds, _, memory = compare_command(name, *made, episodes)
            print(f"  {name:46}", *(f"{x:9.3f}" for x in times), f"{episodes:9,} {seconds:9.1f} {memory:5.0f}")


AGAINST_OTHERS = (peers, plain_c, backward_pass, gymnasium_loop, planning, endless)
AGAINST_OURSELVES = (doubling, exact, bounds_checks, large, start_up, interfaces)
SECTIONS = {section.__name__: section for section in AGAINST_OTHERS + AGAINST_OURSELVES}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    ours = [name for name, entry in AGENTS.items() if entry.family != DEEP]
    parser.add_argument("--agents", type=lambda text: text.split(","), default=ours)
    parser.add_argument("--seconds", type=float, default=0.3, help="the least length of a timed block")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers", help="the peers' environment")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for section in [SECTIONS[name] for name in args.sections or SECTIONS]:
        print(f"\n{section.__doc__}")
        section(args)


if __name__ == "__main__":
    main()
