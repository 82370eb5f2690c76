"""How many of 200 seeds each default leaves stuck on plain bandits, under other seeds than the tuning's.

python benchmarks/bandits.py [NAME ...]
"""

import sys

import joblib
from tune import BANDIT_EPISODES, abandons_the_best_arm

from tabular_agents.registry import AGENTS, DEEP
from tabular_envs.suite.bandits import bandit

SEEDS = 200
BANDITS = {
    "2 arms, H = 1": bandit([0.6, 0.5]),
    "10 arms, H = 1": bandit([0.25 + 0.05 * arm for arm in range(9)] + [0.75]),
    "5 arms, H = 3": bandit([0.3, 0.5, 0.2, 0.4, 0.1], 3),
    "2 arms, H = 5": bandit([0.6, 0.5], 5),
    "10 arms, H = 5": bandit([0.6] + [0.5] * 9, 5),
}


def stuck_seeds(name):
    told = {"episodes": BANDIT_EPISODES}
    return [sum(abandons_the_best_arm(name, told, mdp, seed) for seed in range(SEEDS)) for mdp in BANDITS.values()]


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name, entry in AGENTS.items() if entry.family != DEEP and not entry.sees_model]
    print(f"{'':26}", *(f"{label:>15}" for label in BANDITS))
    rows = joblib.Parallel(-1, return_as="generator")(map(joblib.delayed(stuck_seeds), names))
    for name, counts in zip(names, rows, strict=True):
        print(f"{name:26}", *(f"{count:15}" for count in counts), flush=True)
