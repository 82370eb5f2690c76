"""Chooses the multipliers of every default, on the suite's tuning half alone. docs/tuning.md has the method.

python benchmarks/tune.py [--only LABEL ...] [--jobs N]

Each agent's result is written to tabular_agents/core/multipliers.json as it ends. The search is deterministic.
"""

import argparse
import functools
import itertools
import json
import math
import time
import zlib

import joblib
import numpy as np
from search_spaces import SPACES

from tabular_agents import compiled, make_agent
from tabular_agents.core.loop import Loop
from tabular_agents.core.multipliers import TABLE, multiplier
from tabular_agents.core.recorders import Recorder
from tabular_agents.experiments.tuning import FIRST_TUNING_SEED
from tabular_agents.native.struct import Ints2
from tabular_envs import TabularEnv
from tabular_envs.measures import uniform_value
from tabular_envs.suite import suite
from tabular_envs.suite.bandits import bandit

SHORT_TRIALS, LONG_TRIALS = 16, 32
LONG = 20
"""A multiplier is searched by its values at H = 1 and at this horizon, which fix its power of H."""

ABOUT_1, ABOUT_5 = [0, 1], [-math.log(5) / math.log(LONG / 5) / 2, 1 / 2]
"""Changes of those two logarithms that leave the value at H = 1, or at H = 5, as it is."""
WORK = 15_000_000
"""About this many backups are spent on a task in a trial, so that cheap ones get more seeds."""
HOPELESS = 1.5
"""The excess of a sum of logarithms that all the tasks are unlikely to win back."""

TASKS = dict(sorted(suite("tuning").items(), key=lambda task: zlib.crc32(task[0].encode())))  # the families mixed
BANDITS = {
    "two arms": (bandit([0.5, 0.6]), 1),
    "close arms": (bandit([0.5, 0.55]), 4),
    "rare wins": (bandit([0.1, 0.2, 0.1]), 1),
    "ten arms": (bandit([0.5] * 9 + [0.6]), 1),
    "two arms, H = 20": (bandit([0.5, 0.6], LONG), 4),
    "two arms, H = 5": (bandit([0.5, 0.6], 5), 1),
    "rare losses, H = 2": (bandit([0.9, 0.8, 0.8], 2), 1),
    "ten arms, H = 5": (bandit([0.4] * 9 + [0.5], 5), 1),
}
"""Each with the number of seeds that may be stuck."""
BANDIT_SEEDS, BANDIT_EPISODES = 300, 10_000


MIDDLING = [
    x for x in TASKS.values() if 10 <= x.n_states <= 20 and not (x.ends_early or x.step_dependent or x.noise_scale)
]
MOST_OF_CHANCE, LAST_TRIALS = 0.28, 12
"""The share of the uniform policy's regret that a default may lose on those, with room below a third."""


class Pulls(Recorder):
    counts: Ints2

    def __init__(self, mdp):
        self.counts = np.zeros((mdp.horizon, mdp.n_actions), np.int64)

    @compiled
    def step(self, agent, h, s, a, reward):
        self.counts[h, a] += 1


def regrets(name, options, mdp, seed, episodes):
    agent, batches = make_agent(name, TabularEnv(mdp), seed=seed, episodes=episodes, **options), []
    Loop(agent, mdp, np.random.default_rng(seed)).play(lambda batch, steps: batches.append(batch["gap"]), episodes)
    return np.concatenate(batches).cumsum()


def abandons_the_best_arm(name, options, mdp, seed):
    """Whether, at some step of the second half, it gets under a quarter of an equal share of the pulls.

    The agent is not told the budget, which makes its logarithms their smallest. Under a long horizon the run is
    shorter, and only the last step counts: a Q-learner's values take far longer to settle at the others.
    """
    agent, pulls = make_agent(name, TabularEnv(mdp), seed=seed, **options), Pulls(mdp)
    loop = Loop(agent, mdp, np.random.default_rng(seed), [pulls])
    half, first = (BANDIT_EPISODES // 8, -1) if mdp.horizon == LONG else (BANDIT_EPISODES // 2, 0)
    for _ in range(2):
        pulls.counts[:] = 0
        loop.play(lambda batch, steps: None, half)
    return pulls.counts[first:, mdp.rewards.argmax()].min() < half / mdp.n_actions / 4


def projected(curve):
    """The regret after four more doublings of the run, if each adds to the last as the last did to the one before.

    That factor is 1 for logarithmic regret, and 2 for a run that is stuck.
    """
    quarter, half, whole = curve[[len(curve) // 4 - 1, len(curve) // 2 - 1, -1]]
    growth = np.clip((whole - half) / max(half - quarter, 1e-12), 1, 2)
    return whole + (whole - half) * (growth ** np.arange(1, 5)).sum()


def weight(mdp):
    """Two tasks alone speak for the multipliers at H = 1."""
    return 3 if mdp.horizon == 1 else 1


class Search:
    """A point has a row for each multiplier: the logarithms of its term's size at H = 1 and at H = `LONG`."""

    def __init__(self, label):
        self.space = space = SPACES[label]
        self.best = np.log([[size, size * LONG**power] for size, power in space.start.values()])
        self.loss, self.is_safe = functools.cache(self.loss), functools.cache(self.is_safe)

    def chosen(self, point):
        """The options, rounded as they will be shipped."""
        logs = dict(zip(self.space.start, point, strict=True))
        if "lower_order_scale" in logs:  # bonus_scale multiplies that term too
            logs["lower_order_scale"] = logs["lower_order_scale"] - logs["bonus_scale"]
        texts = {}
        for name, (short, long) in logs.items():
            factor, power = float(f"{math.exp(short):.2g}"), round(20 * (long - short) / math.log(LONG)) / 20
            texts[name] = f"{factor:g}{'*' if power > 0 else '/'}H^{abs(power):g}" if power else factor
        return texts

    def options(self, point, mdp):
        """As numbers, so that a task is not played again for a change that does not concern its horizon."""
        values = {name: multiplier(name, x, mdp.horizon) for name, x in self.chosen(point).items()}
        values |= {"known_after": math.ceil(values["known_after"])} if "known_after" in values else {}
        return tuple((self.space.fixed | values).items())

    def loss(self, task, options):
        """The mean of the logarithms of three mean regrets: at a tenth of the run, at its end, and projected."""
        mdp, episodes = TASKS[task], self.space.episodes
        count = 20 if mdp.horizon == 1 else max(1, WORK // (episodes * (mdp.optimal.q.size + 30)))
        seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + count)
        curves = [regrets(self.space.agent, dict(options), mdp, seed, episodes) for seed in seeds]
        means = np.mean([(x[episodes // 10 - 1], x[-1], projected(x)) for x in curves], axis=0)
        return weight(mdp) * np.log(means).mean()

    def is_safe(self, task, options):
        (mdp, allowed), seeds = BANDITS[task], range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + BANDIT_SEEDS)
        stuck = (seed for seed in seeds if abandons_the_best_arm(self.space.agent, dict(options), mdp, seed))
        return next(itertools.islice(stuck, allowed, None), None) is None

    def unsafe(self, point, longest):
        """The first bandit, of up to that horizon, on which too many seeds stick."""
        bandits = ((task, mdp) for task, (mdp, _) in BANDITS.items() if mdp.horizon <= longest)
        return next((mdp for task, mdp in bandits if not self.is_safe(task, self.options(point, mdp))), None)

    def stage(self, longest, moves, trials):
        """Widen until it is safe. Then try the moves in turn: a success lengthens one, and a failure turns it round."""
        tasks = {task: mdp for task, mdp in TASKS.items() if mdp.horizon <= longest}

        def losses(point):
            return (self.loss(task, self.options(point, mdp)) for task, mdp in tasks.items())

        def is_better(point):
            """It is given up as soon as it has lost too much."""
            excess = itertools.accumulate(new - old for new, old in zip(losses(point), losses(self.best), strict=True))
            hopeless = (total > HOPELESS * (1 - done / len(tasks)) ** 0.5 for done, total in enumerate(excess, 1))
            return not any(hopeless) and sum(losses(point)) < sum(losses(self.best))

        while (failed := self.unsafe(self.best, longest)) is not None:
            raised = [name in self.space.widened for name in self.space.start]
            ends = np.outer(raised, [failed.horizon < LONG, failed.horizon > 1])
            self.best, trials = self.best + math.log(1.4) * ends, trials - 1
            if not trials:
                raise RuntimeError(f"no safe multipliers were found for {self.space.agent}")
        steps = np.full(len(moves), -math.log(2.5 if longest > 1 else 1.6))
        for i in itertools.islice(itertools.cycle(range(len(moves))), trials):
            point = self.best + steps[i] * moves[i]
            if is_better(point) and self.unsafe(point, longest) is None:
                self.best, steps[i] = point, 1.3 * steps[i]
            else:
                steps[i] *= -0.7

    def run(self):
        alone = list(np.eye(len(self.best)))
        mixed = [alone[0] - alone[1], alone[0] + alone[1]] if len(alone) > 1 else []
        self.stage(1, [np.outer(x, [1, 0]) for x in alone[:2] + mixed], SHORT_TRIALS)
        moves = [np.outer(x, ABOUT_1) for x in alone + mixed[:1]] + [np.outer(x, ABOUT_5) for x in alone[:2]]
        self.stage(math.inf, moves, LONG_TRIALS)
        return self.hasten(self.chosen(self.best))

    def share_of_chance(self, point):
        """The largest over the `MIDDLING` tasks, by 10,000 episodes or, with no model, by 200,000."""
        episodes, shares = 10_000 if self.space.episodes == 10_000 else 200_000, []
        for mdp in MIDDLING:
            regret = regrets(self.space.agent, dict(self.options(point, mdp)), mdp, FIRST_TUNING_SEED, episodes)[-1]
            shares.append(regret / episodes / (mdp.optimal.value - uniform_value(mdp)))
        return max(shares)

    def hasten(self, chosen):
        """While it loses too large a share, narrow a term at long horizons, even if the longest bandit fails."""
        sizes = {name: [multiplier(name, text, H) for H in (1, LONG)] for name, text in chosen.items()}
        if "lower_order_scale" in sizes:
            sizes["lower_order_scale"] = np.multiply(sizes["lower_order_scale"], sizes["bonus_scale"])
        best, i = np.log(list(sizes.values())), 0
        share, moves = self.share_of_chance(best), [np.outer(x, ABOUT_5) for x in np.eye(len(best))]
        for _ in range(LAST_TRIALS):
            if share <= MOST_OF_CHANCE or i == len(moves):
                break
            point = best - math.log(1.4) * moves[i]
            if (new := self.share_of_chance(point)) < share and self.unsafe(point, longest=5) is None:
                best, share = point, new
            else:
                i += 1
        return {"agent": self.space.agent, "with": self.space.fixed, "chosen": self.chosen(best)}


def tuned(label):
    began = time.process_time()
    return label, Search(label).run(), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SPACES, default=list(SPACES), metavar="LABEL")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    parallel = joblib.Parallel(args.jobs, return_as="generator_unordered", batch_size=1)
    for label, entry, seconds in parallel(joblib.delayed(tuned)(label) for label in args.only):
        table = json.loads(TABLE.read_text()) | {label: entry}
        lines = [f" {json.dumps(label)}: {json.dumps(table[label])}" for label in SPACES if label in table]
        TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        print(f"{label}: {entry['chosen']}, in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
