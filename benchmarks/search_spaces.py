"""What `tune.py` searches for each agent, and where it starts.

A start is (size, power), for size H^power times the paper's term. The sizes make the leading term about three
standard errors of a Bernoulli mean, and the lower-order terms about 4 / n, on a bandit. The powers undo most of the
formula's own. A lower-order size is that of the whole term, `bonus_scale` included.
"""

from typing import NamedTuple


class Space(NamedTuple):
    agent: str
    fixed: dict
    """The options that select the formula."""
    start: dict
    episodes: int
    widened: tuple
    """The multipliers that are raised while it is not safe."""


SCALES, PRIOR = ("bonus_scale", "lower_order_scale", "reference_scale"), ("inflation", "prior_count")


def planner(agent, *starts, names=SCALES, widened=None, episodes=10_000, **fixed):
    return Space(agent, fixed, dict(zip(names, starts, strict=False)), episodes, widened or names)


def learner(agent, *starts, **more):
    """Agents without a model are still in their burn-in at 10,000 episodes, so their runs are longer."""
    return planner(agent, *starts, episodes=60_000, **more)


def ensemble(agent, *starts):
    """More noise does not make it safer, since an action that is dropped keeps its last, low draw."""
    return learner(agent, *starts, names=PRIOR, widened=("prior_count",))


SPACES = {
    "kl-ucrl": planner("kl-ucrl", (0.8, -0.25), bonus="paper"),
    "randql": ensemble("randql", (2, 0), (10, 0.25)),
    "staged-randql": ensemble("staged-randql", (1.5, 0), (20, 0)),
    "opsrl": planner("opsrl", (1, 0), (1, -0.5), names=PRIOR),
    "psrl (bonus_scale=auto)": planner("psrl", (1, 0)),
    "gaussian-psrl": planner("gaussian-psrl", (0.4, -0.75)),
    "rlsvi": planner("rlsvi", (0.3, -1.5), bonus="paper"),
    "euler": planner("euler", (0.5, 0), (0.06, -0.5)),
    "orlc": planner("orlc", (0.6, -0.25), (0.015, -2), bonus="paper"),
    "ucrl2b": planner("ucrl2b", (0.4, 0), (0.05, -0.25), bonus="paper"),
    "ucrl2": planner("ucrl2", (0.3, -0.25), bonus="paper"),
    "ucbvi-bf": planner("ucbvi-bf", (0.3, -0.25), (0.06, -0.75), bonus="paper"),
    "ucbvi-ch": planner("ucbvi-ch", (0.015, -1), bonus="paper"),
    "ubev": planner("ubev", (0.5, -0.75), bonus="paper"),
    "mvp": planner("mvp", (0.2, -1), (0.0025, -0.75), bonus="2024"),
    "mvp (bonus=2021)": planner("mvp", (0.4, -1), (0.02, -0.75), bonus="2021"),
    "r-max": planner("r-max", (600, 0), names=("known_after",)),
    "mbie-eb": planner("mbie-eb", (0.6, -1)),
    "ucrl2-gp": planner("ucrl2-gp", (0.3, -0.25), bonus="paper", bernstein=False),
    "ucrl2-gp (bernstein=True)": planner("ucrl2-gp", (0.4, 0), (0.05, -0.25), bonus="paper", bernstein=True),
    "ucbvi-gp": planner("ucbvi-gp", (0.015, -1), bonus="paper"),
    "euler-gp": planner("euler-gp", (0.5, 0), (0.06, -0.5)),
    "ucb-q-hoeffding": learner("ucb-q-hoeffding", (0.5, -1.5), bonus="hoeffding"),
    "ucb-q-bernstein": learner("ucb-q-bernstein", (1, -1), (0.2, -3.5)),
    "ucb2-q": learner("ucb2-q", (0.5, -1.5), bonus="hoeffding"),
    "ucb2-q (bonus=bernstein)": learner("ucb2-q", (1, -1), (0.2, -3.5), bonus="bernstein"),
    "ucb-q-advantage": learner("ucb-q-advantage", (0.7, -0.25), (0.05, -1), (1, -5)),
    "ucbmq": learner("ucbmq", (0.35, 0), (0.005, -3), bonus="bernstein"),
    "q-early-settled-advantage": learner("q-early-settled-advantage", (0.5, -1), (0.2, -2)),
}
"""The slowest come first, so that the cores end together."""
