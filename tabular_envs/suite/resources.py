"""A quantity grows or drains by itself, and the agent holds it in check."""

import math
from collections.abc import Iterator

from tabular_envs.mdp import MDP
from tabular_envs.suite.rules import Outcome, from_rules


def _rounded(level: float, top: int, chance: float, reward: float) -> Iterator[Outcome]:
    """To one of the two nearest whole levels, so that the mean is kept."""
    below, share = divmod(min(max(level, 0), top), 1)
    yield Outcome(chance * (1 - share), int(below), reward)
    yield Outcome(chance * share, min(int(below) + 1, top), reward)


def fishery(capacity: int = 14, horizon: int = 25, growth: float = 0.7) -> MDP:
    """Catch up to three fifths of a stock that grows logistically, in good years and bad. An empty sea stays empty."""

    def rule(stock: int, action: int) -> Iterator[Outcome]:
        for chance, year in ((0.3, 0.4), (0.5, 1.0), (0.2, 1.6)):
            catch = stock * action / 5 * min(year, 1.0)
            left = stock - catch
            yield from _rounded(left + year * growth * left * (1 - left / capacity), capacity, chance, catch)

    return from_rules(rule, range(capacity + 1), 4, horizon, {capacity // 3: 1.0})


def reservoir(capacity: int = 59, horizon: int = 18) -> MDP:
    """Release what water there is, in lots of three. Power grows with the head, and as the root of the flow."""

    def rule(level: int, action: int) -> Iterator[Outcome]:
        for chance, rain in ((0.45, 0), (0.35, 4), (0.2, 13)) if 3 * action <= level else ():
            power = math.sqrt(action) * (0.3 + level / capacity)
            yield Outcome(chance, min(level - 3 * action + rain, capacity), power)

    return from_rules(rule, range(capacity + 1), 5, horizon, {capacity // 4: 1.0})


def epidemic(population: int = 15, horizon: int = 16, noise: float = 0.3) -> MDP:
    """Choose one of three levels of restriction. They cost, as does each case, under Gaussian noise."""

    def rule(cases: int, action: int) -> Iterator[Outcome]:
        spread = (0.9, 0.5, 0.1)[action] * (cases + 0.2) * (1 - cases / population)
        for luck in (0.4, 1.6):
            cost = cases / population + (0.0, 0.15, 0.5)[action]
            yield from _rounded(0.65 * cases + luck * spread, population, 0.5, -cost)

    return from_rules(rule, range(population + 1), 3, horizon, {4: 1.0}, reward_noise=noise)
