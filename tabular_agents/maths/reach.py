"""How soon each state can be reached, by the transitions seen so far."""

import numpy as np

from tabular_agents.maths.counts import Counts
from tabular_agents.native.compiler import compiled, subroutine
from tabular_agents.native.instructions import as_int, natural
from tabular_agents.native.struct import Indices1, Size, Struct

NEVER = 2**31


class Reach(Struct):
    """No seen transition leads more than one level deeper, so the states of depth h need only those of depth h + 1."""

    n_actions: Size
    depths: Indices1
    """By state. Having ended counts as 0."""
    queue: Indices1
    saved = []

    def __init__(self, n_states: int, n_actions: int) -> None:
        self.n_actions, self.queue = n_actions, np.zeros(n_states, np.uint32)
        self.depths = np.append(np.full(n_states, NEVER, np.uint32), np.uint32(0))

    @compiled
    def note(self, model: Counts, h: int, s: int, s_next: int) -> None:
        """The stationary `model` has just counted this transition."""
        if self.depths[s] > h:
            self._lower(model, s, h)
        if self.depths[s_next] > self.depths[s] + 1:
            self._lower(model, s_next, as_int(self.depths[s]) + 1)

    @subroutine
    def _lower(self, model: Counts, source: int, depth: int) -> None:
        """A breadth-first search, which queues no state twice."""
        self.depths[source], self.queue[0], done, queued = depth, source, 0, 1
        while done < queued:
            s, done = as_int(self.queue[natural(done)]), done + 1
            for row in range(natural(s * self.n_actions), (s + 1) * self.n_actions):
                for j in model.entries(row):
                    s_next = model.columns[j]
                    if model.weights[j] > 0 and self.depths[s_next] > self.depths[s] + 1:
                        self.depths[s_next], self.queue[natural(queued)] = self.depths[s] + 1, s_next
                        queued += 1
