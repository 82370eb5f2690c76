"""Slow transcriptions of the updates, which keep every sample and share no code with the agents.

Each is a function of the problem `p` and the algorithm's constants, and returns `update(h, s, a, r, s_next)`, whose
result is the new (Q[h, s, a], V[h, s]). State S is "ended", and has a known value.
"""

from collections import defaultdict
from math import e, log, sqrt
from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    S: int
    A: int
    H: int
    K: int
    rest: float
    noise: float
    delta: float = 0.05

    @property
    def log(self):
        return log(self.S * self.A * self.K * self.H / self.delta)

    @property
    def spread(self):
        return sqrt(1 + 4 * self.noise**2)

    def q_table(self, start):
        return np.array([np.full((self.S, self.A), float(start(h))) for h in range(self.H)])

    def v_table(self, start):
        rows = [[start(h)] * self.S + [self.rest * (self.H - h)] for h in range(self.H)]
        return np.array([*rows, [0] * (self.S + 1)], float)

    def ceiling(self, h):
        return self.H - h


def zero(h):
    return 0


def weights(horizon, n):
    """The weight of each of n visits: alpha_i times the product of the later (1 - alpha_j)."""
    alpha = (horizon + 1) / (horizon + np.arange(1, n + 1))
    return alpha * np.append(np.cumprod(1 - alpha[:0:-1])[::-1], 1)


def margins(p, V, scale, n0):
    """Returns `margin(cell, r, s_next, value)`, to be called once for each visit."""
    visits, best = defaultdict(int), {}

    def margin(cell, r, x, value):
        h = cell[0]
        visits[cell] += 1
        best[cell] = max([best.get(cell, x), x], key=lambda state: V[h + 1, state])
        if visits[cell] <= n0:
            return np.clip(p.H - h - value, 0, p.H - h)
        share = min(1, scale * sqrt(p.H / visits[cell]))
        return np.clip(share * (r + V[h + 1, best[cell]] - value - 1), 0, p.H - h)

    return margin


def eps_greedy(p, alpha):
    Q, V, N = p.q_table(zero), p.v_table(zero), p.q_table(zero)

    def update(h, s, a, r, x):
        N[h, s, a] += 1
        Q[h, s, a] += alpha(N[h, s, a]) * (r + V[h + 1, x] - Q[h, s, a])
        V[h, s] = Q[h, s].max()
        return Q[h, s, a], V[h, s]

    return update


def ucb_q(p, width, margin):
    """Unrolled: Q is the weighted mean of the targets and their margins, plus `width(targets)`."""
    Q, V, targets = p.q_table(p.ceiling), p.v_table(p.ceiling), defaultdict(list)
    margin, lifts = margins(p, V, *margin), defaultdict(list)

    def update(h, s, a, r, x):
        seen = targets[h, s, a]
        seen.append(r + V[h + 1, x])
        lifts[h, s, a].append(margin((h, s, a), r, x, seen[-1]))
        Q[h, s, a] = weights(p.H, len(seen)) @ np.add(seen, lifts[h, s, a]) + width(seen)
        V[h, s] = min(p.H - h, Q[h, s].max())
        return Q[h, s, a], V[h, s]

    return update


def hoeffding(p, c, margin=(0, 0)):
    def width(seen):
        return weights(p.H, len(seen)) @ (c * p.spread * np.sqrt(p.H**3 * p.log / np.arange(1, len(seen) + 1)))

    return ucb_q(p, width, margin)


def simplified(p, c):
    """The bonus stands outside the average, and depends on the step."""
    Qbar, V, targets = p.q_table(p.ceiling), p.v_table(p.ceiling), defaultdict(list)

    def update(h, s, a, r, x):
        targets[h, s, a].append(r + V[h + 1, x])
        n = len(targets[h, s, a])
        bonus = min(c / sqrt(n) + (p.H - h) / n, p.H - h) + 4 * c * p.noise / sqrt(n)
        Qbar[h, s, a] = weights(p.H, n) @ targets[h, s, a] + bonus
        V[h, s] = min(p.H - h, Qbar[h, s].max())
        return Qbar[h, s, a], V[h, s]

    return update


def bernstein(p, c, c_low, floor, margin=(0, 0)):
    def width(seen):
        H, L, n = p.H, p.log, len(seen)
        first = sqrt(H * (np.var(seen) + floor * H * p.spread**2) * L / n)
        first += c_low * p.spread * sqrt(H**7 * p.S * p.A) * L / n
        return c * min(first, p.spread * sqrt(H**3 * L / n)) / 2

    return ucb_q(p, width, margin)


def advantage(p, c, c_var, c_low, N0, margin=(0, 0)):
    H, iota = p.H, log(2 / p.delta)
    Q, V, Vref, N = p.q_table(p.ceiling), p.v_table(p.ceiling), p.v_table(lambda h: H), p.q_table(zero)
    references, stage, lengths = defaultdict(list), defaultdict(list), defaultdict(lambda: H)
    margin = margins(p, V, *margin)

    def update(h, s, a, r, x):
        cell = h, s, a
        N[cell] += 1
        references[cell].append(r + Vref[h + 1, x])
        stage[cell].append((r + V[h + 1, x], V[h + 1, x] - Vref[h + 1, x], margin(cell, r, x, r + V[h + 1, x])))
        n, m = N[cell], len(stage[cell])
        if m == lengths[cell]:
            targets, advantages, lifts = np.transpose(stage.pop(cell))
            b_plain = 2 * c * p.spread * H * sqrt(iota / m)
            b = c_var * (2 * sqrt(np.var(references[cell]) * iota / n) + 2 * sqrt(np.var(advantages) * iota / m))
            b += c_low * 5 * H * p.spread * (iota / n + iota / m + (iota / n) ** 0.75 + (iota / m) ** 0.75)
            b_plain, b = b_plain + lifts.mean(), c * b + lifts.mean()
            Q[cell] = min(Q[cell], targets.mean() + b_plain, np.mean(references[cell]) + advantages.mean() + b)
            V[h, s] = Q[h, s].max()
            lengths[cell] = (H + 1) * m // H
        if N[h, s].sum() == N0:
            Vref[h, s] = V[h, s]
        return Q[cell], V[h, s]

    return update


def ucbmq(p, c, simple, c_low=1, margin=(0, 0)):
    H, zeta = p.H, log(32 * e * p.H * p.S * p.A * (2 * p.K + 1) / p.delta)
    Q, Qbar, V, D = p.q_table(zero), p.q_table(p.ceiling), p.v_table(p.ceiling), p.q_table(zero)
    U, targets = np.full((H, p.S, p.A, p.S + 1), float(H)), defaultdict(list)
    margin = margins(p, V, *margin)

    def update(h, s, a, r, x):
        cell = h, s, a
        targets[cell].append(r + V[h + 1, x])
        n = len(targets[cell])
        gamma, lag = H * (n - 1) / (n * (H + n)), U[cell][x] - V[h + 1, x]
        assert n == 1 or lag > -1e-9
        Q[cell] = (1 - 1 / n) * Q[cell] + (r + V[h + 1, x]) / n - gamma * lag
        U[cell] = (1 - 1 / n - gamma) * U[cell] + (1 / n + gamma) * V[h + 1]
        D[cell] += n * gamma * lag
        if simple:
            b = min(c / sqrt(n) + (H - h) / n, H - h) + 4 * c * p.noise / sqrt(n)
        else:
            b = 2 * sqrt(np.var(targets[cell]) * zeta / n) + c_low * 53 * p.spread * H**3 * zeta * log(p.K) / n
            b = c * (b + c_low * D[cell] / (H * n * log(p.K)))
        Qbar[cell] = Q[cell] + b + margin(cell, r, x, Q[cell])
        V[h, s] = max(0, min(V[h, s], Qbar[h, s].max()))
        return Qbar[cell], V[h, s]

    return update


def early_settled(p, c, c_var, c_low, margin=(0, 0)):
    H, L = p.H, p.log
    Q, Qucb, Qref = (p.q_table(p.ceiling) for _ in range(3))
    Qlcb, B = p.q_table(zero), p.q_table(zero)
    V, Vref, Vlcb = p.v_table(p.ceiling), p.v_table(p.ceiling), p.v_table(zero)
    references, advantages, unsettled = defaultdict(list), defaultdict(list), np.ones((H, p.S), bool)
    margin, n0 = margins(p, V, *margin), margin[1]

    def update(h, s, a, r, x):
        cell = h, s, a
        references[cell].append(r + Vref[h + 1, x])
        advantages[cell].append(V[h + 1, x] - Vref[h + 1, x])
        n = len(references[cell])
        alpha, lift = (H + 1) / (H + n), margin(cell, r, x, r + V[h + 1, x])
        b = c * p.spread * sqrt(H**3 * L / n) + lift
        Qucb[cell] = (1 - alpha) * Qucb[cell] + alpha * (r + V[h + 1, x] + b)
        Qlcb[cell] = (1 - alpha) * Qlcb[cell] + alpha * (r + Vlcb[h + 1, x] - b)

        w = weights(H, n)
        spread_of_advantage = w @ (np.array(advantages[cell]) - w @ advantages[cell]) ** 2
        B_next = c * c_var * sqrt(L / n) * (np.std(references[cell]) + sqrt(H * spread_of_advantage))
        b_ref = B_next + (1 - alpha) * (B_next - B[cell]) / alpha + c_low * c * p.spread * H**2 * L / n**0.75
        assert b_ref > -1e-9
        B[cell] = B_next
        Qref[cell] = (1 - alpha) * Qref[cell] + alpha * (
            advantages[cell][-1] + np.mean(references[cell]) + b_ref + lift * (n <= n0)
        )

        Q[cell] = min(Q[cell], Qucb[cell], Qref[cell])
        V[h, s], Vlcb[h, s] = Q[h, s].max(), max(Vlcb[h, s], Qlcb[h, s].max())
        if V[h, s] - Vlcb[h, s] > 1:
            Vref[h, s], unsettled[h, s] = V[h, s], True
        elif unsettled[h, s]:
            Vref[h, s], unsettled[h, s] = V[h, s], False
        return Q[cell], V[h, s]

    return update


def randql(p, beta, J, kappa, n0, r0, staged=False, monotone=False):
    def prior(h):
        return r0 * (p.H - h) + 2 * p.noise

    H, Q, V, N = p.H, p.q_table(prior), p.v_table(prior), p.q_table(zero)
    E, stages = np.repeat(Q[..., None], J, axis=-1), defaultdict(int)

    def update(h, s, a, r, x):
        cell, target = (h, s, a), r + V[h + 1, x]
        N[cell] += 1
        for j in range(J):
            if staged:
                z, w = 1, beta(1 / kappa, (N[cell] - 1 + n0) / kappa)
            else:
                z = beta(N[cell] + kappa * n0, n0)
                w = beta((H + 1) / kappa, (N[cell] + kappa * n0) / kappa)
            E[cell][j] = (1 - w) * E[cell][j] + w * (z * target + (1 - z) * prior(h))
        if not staged:
            Q[cell] = min(Q[cell], E[cell].max()) if monotone else E[cell].max()
        elif N[cell] == H * (H + 1) ** stages[cell] // H ** stages[cell]:
            Q[cell] = E[cell].max()
            E[cell], N[cell] = prior(h), 0
            stages[cell] += 1
        V[h, s] = Q[h, s].max()
        return Q[cell], V[h, s]

    return update
