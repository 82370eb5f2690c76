"""Slow, literal transcriptions of the model-based formulas, on dense arrays."""

from dataclasses import dataclass

import numpy as np
from numpy import log, sqrt
from scipy.optimize import minimize_scalar


@dataclass
class Row:
    """One row's statistics at step h, with the constants of the problem."""

    n: float
    p: np.ndarray
    r: float
    var_r: float
    arrivals: np.ndarray
    h: int
    S: int
    A: int
    H: int
    M: int
    K: int
    t: int
    delta: float
    c: float
    low: float
    g: float

    @property
    def T(self):
        return self.K * self.H

    @property
    def L(self):
        return log(self.S * self.A * self.n / self.delta)

    def var(self, v):
        return self.p @ (v - self.p @ v) ** 2


def l1_maximum(p, v, radius):
    q, top = p.copy(), np.argmax(v)
    moved = min(radius / 2, 1 - q[top])
    q[top] += moved
    for s in np.argsort(v):
        if s != top:
            taken = min(moved, q[s])
            q[s], moved = q[s] - taken, moved - taken
    return q @ v


def box_maximum(p, v, width):
    q, high = np.maximum(0, p - width), np.minimum(1, p + width)
    for s in np.argsort(-v):
        q[s] += min(high[s] - q[s], 1 - q.sum())
    return q @ v


def kl_maximum(p, v, radius):
    """The dual: the least of x - exp(E ln(x - v) - radius) over x >= max v."""

    def dual(u):
        x = v.max() + np.exp(u)
        return x - np.exp(p[p > 0] @ log(v.max() - v[p > 0] + np.exp(u)) - radius)

    grid = np.linspace(-40, 12, 53)
    near = grid[np.argmin([dual(u) for u in grid])]
    return min(v.max(), minimize_scalar(dual, bounds=(near - 1, near + 1), options={"xatol": 1e-9}).fun)


def ucrl2(x, V, W, bonus, events=(6, 9)):
    b_r, b_p = {
        "paper": (2 * log(events[0] * x.M * x.T / x.delta), 4 * x.S * log(events[1] * x.M * x.T / x.delta)),
        "jaksch": (3.5 * log(2 * x.M * x.t / x.delta), 14 * x.S * log(2 * x.M * x.t / (x.S * x.delta))),
        "tutorial": (x.L, x.S * x.L),
        "plain": (1, 1),
    }[bonus]
    return x.r + x.c * sqrt(x.g * b_r / x.n) + l1_maximum(x.p, V, x.c * sqrt(x.g * b_p / x.n)), None


def ucrl2b(x, V, W, bonus):
    L, two, six, cap = (log(6 * x.M * x.n / x.delta), 2, 6, 1) if bonus == "paper" else (x.L, 1, 1, np.inf)
    b_r, width = (x.c * (two * sqrt(var * L / x.n) + six * x.low * L / x.n) for var in (x.var_r, x.p * (1 - x.p)))
    return min(cap, x.r + b_r) + box_maximum(x.p, V, width), None


def kl_ucrl(x, V, W, bonus):
    B = log(2 * np.e * x.S * x.M * log(x.T) / x.delta)
    y = B + 1 / log(x.T)
    C_p, C_r = x.S * (B + (1 + 1 / y) * log(y)), sqrt(log(4 * x.M * log(x.T) / x.delta) / 1.99)
    if bonus == "simplified":
        C_p, C_r = x.L, sqrt(x.L)
    return x.r + x.c * C_r * sqrt(x.g / x.n) + kl_maximum(x.p, V, x.c**2 * x.g * C_p / x.n), None


def ucbvi_ch(x, V, W, bonus):
    left = x.H - x.h
    b = {
        "paper": 7 * x.H * log(5 * x.M * x.T / x.delta) / sqrt(x.n),
        "tutorial": left * x.L / sqrt(x.n),
        "tutorial-root": left * sqrt(x.L / x.n),
        "hoeffding": left / (2 * sqrt(x.n)),
        "simplified": simplified(x, V),
    }[bonus]
    return x.r + x.p @ V + x.c * b * (1 if bonus == "simplified" else sqrt(x.g)), None


def simplified(x, V):
    return min(x.H - x.h, 1 / sqrt(x.n) + x.low * (x.H - x.h) / x.n)


def bernstein(x, V):
    return min(x.H - x.h, sqrt((x.var(V) + x.var_r) / x.n) + x.low * (x.H - x.h) / x.n)


def ucbvi_bf(x, V, W, bonus):
    L, left = log(5 * x.M * x.T / x.delta), x.H - x.h
    with np.errstate(divide="ignore"):
        doubt = np.minimum(1e4 * x.H**3 * x.S**2 * x.A * L**2 / x.arrivals, x.H**2) * (left > 1)
    b = {
        "paper": sqrt(8 * L * (x.var(V) + x.var_r) / x.n)
        + x.low * (14 * x.H * L / 3 / x.n + sqrt(8 * x.p @ doubt / x.n)),
        "tutorial": sqrt(x.L * x.var(V) / x.n) + x.low * (left * x.L / x.n + left / sqrt(x.n)),
        "bernstein": bernstein(x, V),
    }[bonus]
    return x.r + x.p @ V + x.c * b, None


def ubev(x, V, W, bonus):
    events, span = (18, x.H - x.h - 1) if bonus == "paper" else (27, np.ptp(V))
    phi = x.c * sqrt(x.g) * sqrt((2 * log(log(max(np.e, x.n))) + log(events * x.S * x.A * x.H / x.delta)) / x.n)
    return min(1, x.r + phi) + min(V.max(), x.p @ V + span * phi), None


def euler(x, V, W, bonus, events=28):
    L, n1 = log(events * x.M * x.T / x.delta), max(1, x.n - 1)
    b_r = sqrt(2 * x.var_r * L / x.n) + x.low * 7 * L / (3 * n1)
    phi_v, phi_w = (sqrt(2 * x.var(X) * L / x.n) + x.low * x.H * L / (3 * n1) for X in (V, W))
    corr = x.low * ((4 * x.H * L / 3 + x.H * sqrt(2 * L)) / x.n + sqrt(2 * L * x.p @ (V - W) ** 2 / x.n))
    return x.r + x.p @ V + x.c * (b_r + phi_v + corr), x.r + x.p @ W - x.c * (b_r + phi_w + corr)


def mvp(x, V, W, bonus):
    L, v = (log(200 * x.S * x.A * x.H**2 * x.K**2 / x.delta), x.var_r)
    if bonus == "2021":
        L, v = log(2 / x.delta), x.H * x.r
    b = 460 / 9 * sqrt(x.var(V) * L / x.n) + 2 * sqrt(2) * sqrt(v * L / x.n) + x.low * 544 / 9 * x.H * L / x.n
    return x.r + x.p @ V + x.c * {"bernstein": bernstein(x, V), "simplified": simplified(x, V)}.get(bonus, b), None


def orlc(x, V, W, bonus):
    phi = min(1, sqrt(0.52 * (1.4 * log(log(max(np.e, x.n))) + log(26 * x.M * (x.H + 1 + x.S) / x.delta)) / x.n))
    width = (1 + sqrt(12 * x.var(V))) * phi + x.low * 45 * x.S * x.H**2 * phi**2
    width = {"paper": width, "bernstein": bernstein(x, V), "simplified": simplified(x, V)}[bonus]
    psi = x.c * (width + x.p @ (V - W) / x.H)
    return x.r + x.p @ V + psi, x.r + x.p @ W - psi


def rlsvi_sigma(x, bonus, episode):
    left, n = x.H - x.h, max(1, x.n)
    L = log(x.S * x.A * n / x.delta)
    return x.c * {
        "paper": sqrt(x.S * x.H**3 * log(2 * x.H * x.S * x.A * episode) / (2 * (x.n + 1))),
        "simplified": 1 / sqrt(x.n + 1) + x.low * left / (x.n + 1),
        "tutorial-1": sqrt(left**3 * x.S * L / n) / 4,
        "tutorial-2": left * sqrt(L / n) / 4,
        "tutorial-3": sqrt(L / n) / 4,
    }[bonus]  # fmt: skip


class History:
    """Every transition shown to an agent, from which each row's statistics are recomputed."""

    def __init__(self, agent):
        self.agent, self.samples, self.steps, self.clock = agent, {}, 0, 0
        self.options = agent.options
        self.S, self.A, self.H = agent.n_states, agent.n_actions, agent.horizon
        self.arrivals = np.zeros((self.H + 1, self.S))

    def key(self, h, s, a):
        return h * self.agent.problem.step_dependent, s, a

    def add(self, h, s, a, reward, s_next):
        self.samples.setdefault(self.key(h, s, a), []).append((reward, s_next))
        self.arrivals[h + 1, s_next] += 1
        if h == 0 and self.steps > 1.25 * self.clock:
            self.clock = self.steps
        self.steps += 1

    def row(self, h, s, a, select=lambda samples: samples):
        samples = np.array(select(self.samples.get(self.key(h, s, a), []))).reshape(-1, 2)
        visits = len(self.samples.get(self.key(h, s, a), []))
        n, options = len(samples), self.options
        p = np.bincount(samples[:, 1].astype(int), minlength=self.S) / max(n, 1)
        r, var_r = (samples[:, 0].mean(), samples[:, 0].var()) if n else (0, 0)
        M = self.S * self.A * (self.H if self.agent.problem.step_dependent else 1)
        K = self.agent.planned_episodes or self.steps // self.H + 1
        g = 1 + log(max(1, self.clock / M / max(visits, 1))) if options.get("regrowth") else 1
        scales = options["delta"], options["bonus_scale"], options.get("lower_order_scale", 1) * g, g
        return Row(n, p, r, var_r, self.arrivals[h + 1], h, self.S, self.A, self.H, M, K, max(1, self.steps), *scales)

    def indices(self, formula, h, s, V, W, **selection):
        """The upper and lower indices of a state's actions."""
        rows = [self.row(h, s, a, **selection) for a in range(self.A)]
        unvisited = 1 + V.max() if formula is ubev else np.inf
        pairs = [formula(x, V, W, self.options.get("bonus")) if x.n else (unvisited, 0) for x in rows]
        return np.array([q for q, _ in pairs]), np.clip([w or 0 for _, w in pairs], 0, self.H - h)

    def plan(self, formula, **selection):
        Q, V, W = np.zeros((self.H, self.S, self.A)), np.zeros((self.H + 1, self.S)), np.zeros((self.H + 1, self.S))
        for h in reversed(range(self.H)):
            for s in range(self.S):
                Q[h, s], lower = self.indices(formula, h, s, V[h + 1], W[h + 1], **selection)
                V[h, s], W[h, s] = min(self.H - h, Q[h, s].max()), lower[Q[h, s] == Q[h, s].max()].mean()
        return Q, V[:-1], W[:-1]
