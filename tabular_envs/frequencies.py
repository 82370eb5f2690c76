"""A running test that outcomes come as often as the model says."""

import math
from collections.abc import Hashable

from tabular_envs.drift import FALSE_ALARMS

PRIOR_VISITS = 4.0
"""How many visits the model's own probabilities count for in the rival's forecast."""


class Frequencies:
    """Sets the model against a rival that forecasts each row's outcomes from their counts so far.

    If the model is true, their likelihood ratio is a martingale, which Ville's inequality bounds over a run of any
    length. It is watched over all rows together, which soon shows a fault in many, and in each, which shows one in few.
    """

    def __init__(self, n_rows: int) -> None:
        self._bound, self._row_bound = math.log(2 / FALSE_ALARMS), math.log(2 * n_rows / FALSE_ALARMS)
        self.clear()

    def clear(self) -> None:
        self._evidence = 0.0
        self._rows: dict[Hashable, tuple[int, float]] = {}  # visits and evidence
        self._counts: dict[tuple[Hashable, Hashable], int] = {}

    def refutes(self, row: Hashable, outcome: Hashable, probability: float) -> bool:
        """Count an outcome to which the model gives `probability`, and say whether the model is now beyond belief."""
        visits, evidence = self._rows.get(row, (0, 0.0))
        count = self._counts.get((row, outcome), 0)
        gain = math.log((count / probability + PRIOR_VISITS) / (visits + PRIOR_VISITS))
        self._rows[row], self._counts[row, outcome] = (visits + 1, evidence + gain), count + 1
        self._evidence += gain
        return self._evidence > self._bound or evidence + gain > self._row_bound

    def tally(self, row: Hashable, outcome: Hashable) -> tuple[int, int]:
        """How often the outcome came, and in how many visits."""
        return self._counts[row, outcome], self._rows[row][0]
