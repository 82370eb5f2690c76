"""Shortest paths on a map."""

from collections.abc import Iterator

import numpy as np

from tabular_envs.mdp import MDP
from tabular_envs.models.instances import instance_stream
from tabular_envs.suite.rules import END, Outcome, from_rules


def courier(n_towns: int = 14, horizon: int = 40, instance_seed: int = 0) -> MDP:
    """Drive from the westmost town to the eastmost, by roads that may be jammed. Most of the horizon goes unused.

    A town has roads to its two, three or four nearest neighbours, and to the nearest town east of it.
    """
    stream = instance_stream(instance_seed)
    places = np.sort(stream.uniform(size=n_towns) + 1j * stream.uniform(size=n_towns))
    distances, roads = abs(places[:, None] - places), []
    for town, order in enumerate(distances.argsort(axis=1)):
        ends = {*order[1 : stream.randint(3, 6)].tolist(), *order[order > town][:1].tolist()}
        roads.append([(end, stream.uniform(0, 0.5)) for end in stream.permutation(sorted(ends)).tolist()])

    def rule(town: int, action: int) -> Iterator[Outcome]:
        for end, jam in roads[town][action : action + 1]:
            for chance, delay in ((1 - jam, 1), (jam, 3)):
                yield Outcome(chance, END if end == n_towns - 1 else end, -0.1 - delay * distances[town, end])

    return from_rules(rule, range(n_towns), 5, horizon, {0: 1.0})
