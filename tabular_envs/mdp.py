"""The finite-horizon Markov decision process."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tabular_envs import arrays, checks
from tabular_envs.arrays import Floats, frozen
from tabular_envs.induction import Backup, Solution, solve
from tabular_envs.outcomes import Outcomes
from tabular_envs.sampling import Sampler


class MDP:
    """A validated, read-only model with S states, A actions and steps h = 0..H-1.

    Args:
        transitions: `[s, a, s_next]` or `[h, s, a, s_next]`, or a SciPy sparse matrix of shape (S*A, S) or
            (H*S*A, S). Only the positive entries are kept.
        rewards: Mean rewards `[s, a]` or `[h, s, a]`.
        horizon: The number of steps in an episode.
        initial_distribution: Probabilities of the start states. By default every episode starts in state 0.
        reward_noise: `"bernoulli"` pays 1 or 0 with the given means. A number, or an array `[s, a]` or `[h, s, a]`,
            is the standard deviation of Gaussian noise.
        reward_range: The `(low, high)` that agents are told. By default, the smallest range that holds every
            reward, Gaussian noise aside, and also 0 if an episode can end early.
        transition_rewards: Paid on top of `rewards`, depending on the next state: `[s_next]`, or laid out like
            `transitions`.
        terminal: True or 1 where a transition ends the episode: `[s_next]`, or laid out like `transitions`.
        state_names, action_names: Labels for files, pictures and rendering.
        grid_columns: If the states are the cells of a grid, row by row, its width. Only pictures use it.

    Attributes:
        rewards: The mean of all that a step pays, `transition_rewards` included.
        base_rewards: The part of `rewards` that does not depend on the outcome.
        outcomes: The kernel, as a list of outcomes per row.
        noise: Gaussian standard deviations `[s, a]` or `[h, s, a]`, or None.
    """

    horizon: int
    n_states: int
    n_actions: int
    outcomes: Outcomes
    base_rewards: Floats
    initial_distribution: Floats
    bernoulli: bool
    noise: Floats | None
    declared_range: tuple[float, float] | None
    state_names: tuple[str, ...] | None
    action_names: tuple[str, ...] | None
    grid_columns: int | None

    def __init__(
        self,
        transitions: Any,
        rewards: ArrayLike,
        horizon: int,
        initial_distribution: ArrayLike | None = None,
        *,
        reward_noise: str | ArrayLike | None = None,
        reward_range: tuple[float, float] | None = None,
        transition_rewards: Any = None,
        terminal: Any = None,
        state_names: Iterable[str] | None = None,
        action_names: Iterable[str] | None = None,
        grid_columns: int | None = None,
    ) -> None:
        horizon = checks.integer("horizon", horizon)
        rewards = arrays.numeric("rewards", rewards)
        # [s, a, s_next] must not pass for [h, s, a] where S happens to be H.
        like_kernel = isinstance(transitions, np.ndarray) and transitions.shape == rewards.shape
        by_next_state = like_kernel and rewards.ndim == 3 and rewards.shape[1] != rewards.shape[2]
        if rewards.ndim < 2 or rewards.shape[:-2] not in ((), (horizon,)) or rewards.size == 0 or by_next_state:
            raise ValueError(_misshapen_rewards(rewards.shape, horizon))
        checks.fits(f"rewards of shape {rewards.shape}", 24 * rewards.size)
        rewards = arrays.finite("rewards", rewards)
        n_states, n_actions = rewards.shape[-2:]

        if isinstance(transitions, Outcomes):
            outcomes = transitions
            if outcomes.shape not in ((n_states, n_actions), (horizon, n_states, n_actions)):
                raise ValueError(f"outcomes of shape {outcomes.shape} do not fit rewards of shape {rewards.shape}")
        else:
            outcomes = Outcomes.from_kernel(transitions, n_states, n_actions, horizon)
        if transition_rewards is not None:
            outcomes = replace(outcomes, rewards=outcomes.look_up("transition_rewards", transition_rewards))
        if terminal is not None:
            outcomes = replace(outcomes, terminal=outcomes.look_up("terminal", _mask(terminal, n_states)) != 0)

        if initial_distribution is None:
            initial_distribution = np.arange(n_states) == 0
        bernoulli = isinstance(reward_noise, str) and bool(checks.choice("reward_noise", reward_noise, ["bernoulli"]))
        self.__setstate__(
            {
                "horizon": horizon,
                "n_states": n_states,
                "n_actions": n_actions,
                "outcomes": outcomes,
                "base_rewards": rewards,
                "initial_distribution": arrays.distributions("initial_distribution", initial_distribution, (n_states,)),
                "bernoulli": bernoulli,
                "noise": None if bernoulli else _deviations(reward_noise, horizon, n_states, n_actions),
                "declared_range": _declared_range(reward_range, rewards, outcomes, bernoulli),
                "state_names": _names("state_names", state_names, n_states),
                "action_names": _names("action_names", action_names, n_actions),
                "grid_columns": None if grid_columns is None else checks.integer("grid_columns", grid_columns),
            }
        )

    @cached_property
    def rewards(self) -> Floats:
        outcomes = self.outcomes
        if outcomes.rewards is None:
            return self.base_rewards
        return frozen(self.base_rewards + outcomes.per_row(np.add, outcomes.probabilities * outcomes.rewards))

    @property
    def step_dependent(self) -> bool:
        """Whether the transitions or the mean rewards depend on the step."""
        return len(self.outcomes.shape) == 3 or self.base_rewards.ndim == 3

    @cached_property
    def ends_early(self) -> bool:
        """Whether a transition before the last step can end the episode."""
        return self.horizon > 1 and bool(self.outcomes.first_steps(self.horizon - 1).terminal.any())

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """The `(low, high)` that agents are told. Unless it was declared, it follows any change of units."""
        if self.declared_range is not None:
            return self.declared_range
        if self.bernoulli:
            return 0.0, 1.0
        lowest, highest = _extremes(self.base_rewards, self.outcomes)
        low, high = float(lowest.min()), float(highest.max())
        if self.ends_early or low == high:  # the steps after an ending pay 0; and a range needs two ends
            low, high = min(low, 0.0), max(high, 0.0)
        return (low, high) if low < high else (0.0, 1.0)

    @cached_property
    def noise_scale(self) -> float:
        """The largest standard deviation of Gaussian reward noise; 0 if there is none."""
        return 0.0 if self.noise is None else float(self.noise.max())

    @cached_property
    def transitions(self) -> Floats:
        """Probabilities `[s, a, s_next]` or `[h, s, a, s_next]`. This dense array is built when first asked for."""
        return frozen(self.outcomes.dense())

    @property
    def sparse_transitions(self) -> Any:
        """The same probabilities in a new CSR array of shape (S*A, S) or (H*S*A, S)."""
        return self.outcomes.sparse()

    @cached_property
    def continuation(self) -> Any:
        """Like `sparse_transitions`, without terminal transitions: a row sums to the probability of going on."""
        matrix = self.outcomes.without_endings().sparse()
        for part in (matrix.data, matrix.indices, matrix.indptr):
            frozen(part)
        return matrix

    @cached_property
    def backup(self) -> Backup:
        return Backup(self)

    @cached_property
    def optimal(self) -> Solution:
        """The optimal values and policy, solved at first need."""
        return solve(self)

    @cached_property
    def sampler(self) -> Sampler:
        # Copies: Numba compiles anew for each mix of writable and read-only tables.
        return Sampler(
            offsets=self.outcomes.offsets,
            probabilities=self.outcomes.probabilities,
            next_states=self.outcomes.next_states,
            terminal=self.outcomes.terminal.copy(),
            rewards=self.base_rewards.copy(),
            initial_distribution=self.initial_distribution,
            outcome_rewards=None if self.outcomes.rewards is None else self.outcomes.rewards.copy(),
            noise=None if self.noise is None else self.noise.copy(),
            bernoulli=self.bernoulli,
        )

    def with_horizon(self, horizon: int) -> "MDP":
        """The same model over another horizon. A model that depends on the step can only be cut short."""
        horizon = checks.integer("horizon", horizon)
        if horizon == self.horizon:
            return self
        latest = vars(self).get("_latest_horizon")
        if latest is None or latest.horizon != horizon:
            tables = {"base_rewards": self.base_rewards, "noise": self.noise}
            cut = {name: table[:horizon] for name, table in tables.items() if table is not None and table.ndim == 3}
            if horizon > self.horizon and (cut or self.step_dependent):
                raise ValueError(f"horizon {horizon} is longer than the {self.horizon} steps that this model defines")
            latest = self._changed(horizon=horizon, outcomes=self.outcomes.first_steps(horizon), **cut)
            vars(self)["_latest_horizon"] = latest
        return latest

    def find_state(self, state: int | str, what: str = "state") -> int:
        """The number of a state that is given by its name or its number. An integer that could be either is refused."""
        names = self.state_names
        if names is None:
            return checks.index(what, state, self.n_states)
        if isinstance(state, str):
            return self._numbers[state if state in self._numbers else checks.choice(what, state, names)]
        number = checks.whole(what, state)
        named = self._numbers.get(str(number))
        if named is None:
            return checks.index(what, number, self.n_states)
        if named != number and 0 <= number < self.n_states:
            raise ValueError(
                f"{what} {number} is ambiguous, since the states are named by other numbers than their own: "
                f"write '{number}' for the state of that name, or {names[number]!r} for the one observed as {number}"
            )
        return named

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.state_names or ())}

    def with_start(self, state: int | str) -> "MDP":
        """The same model, with every episode starting in `state`, a name or a number."""
        start = np.zeros(self.n_states)
        start[self.find_state(state, "start_state")] = 1.0
        return self if np.array_equal(start, self.initial_distribution) else self._changed(initial_distribution=start)

    def fingerprint(self) -> str:
        """A hexadecimal digest of all that affects play. Names do not."""
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        outcomes = self.outcomes
        digest = hashlib.sha256(repr((self.horizon, self.bernoulli, self.reward_range)).encode())
        kernel = (outcomes.offsets, outcomes.probabilities, outcomes.next_states, outcomes.terminal, outcomes.rewards)
        for table in (*kernel, self.base_rewards, self.noise, self.initial_distribution):
            digest.update(repr(None if table is None else table.shape).encode())
            digest.update(b"" if table is None else np.ascontiguousarray(table).data)
        return digest.hexdigest()

    def _changed(self, **changes: Any) -> "MDP":
        changed = MDP.__new__(MDP)
        changed.__setstate__({name: getattr(self, name) for name in MDP.__annotations__} | changes)
        return changed

    def __getstate__(self) -> dict[str, Any]:
        """All but the caches, which are large and hold memoryviews."""
        return {name: value for name, value in vars(self).items() if not (name[0] == "_" or hasattr(MDP, name))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: frozen(x) if isinstance(x, np.ndarray) else x for name, x in state.items()})

    def __deepcopy__(self, memo: dict[int, Any]) -> "MDP":
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"an MDP is read-only: build a new one to change {name}")

    def __repr__(self) -> str:
        kind = "step-dependent" if self.step_dependent else "stationary"
        return f"<MDP: {self.n_states} states, {self.n_actions} actions, horizon {self.horizon}, {kind}>"


def _misshapen_rewards(shape: tuple[int, ...], horizon: int) -> str:
    message = f"rewards must have shape (S, A) or (H, S, A) with H = {horizon}, not {shape}"
    if len(shape) == 1:
        return f"{message}: if they are paid in the state that is left, pass np.outer(rewards, np.ones(A))"
    if len(shape) in (3, 4) and shape[-3] == shape[-1]:
        return f"{message}: if they are [s, a, s_next], pass them as transition_rewards, with rewards=np.zeros((S, A))"
    return message


def _mask(terminal: Any, n_states: int) -> Any:
    """Flags, which a list of state numbers must not pass for."""
    flags = terminal.tocsr().data if arrays.is_sparse(terminal) else arrays.numeric("terminal", terminal)
    listed = not arrays.is_sparse(terminal) and flags.ndim < 2 and flags.dtype != bool
    only_state = n_states == 1 and not flags.any()  # [0] may be that state's number, or its flag
    if not np.isin(flags, (0, 1)).all() or (listed and (flags.shape != (n_states,) or only_state)):
        raise ValueError(
            "terminal must hold True or False for each state or transition, not state numbers: "
            f"np.isin(range({n_states}), numbers) gives that"
        )
    return terminal


def _deviations(noise: Any, horizon: int, n_states: int, n_actions: int) -> Floats | None:
    if noise is None:
        return None
    if np.ndim(noise) == 0:
        noise = np.full((n_states, n_actions), checks.number("reward_noise", noise, 0))
    deviations = arrays.finite("reward_noise", noise, (n_states, n_actions), (horizon, n_states, n_actions))
    arrays.require("reward_noise", deviations, deviations >= 0, "at least 0")
    return deviations if deviations.any() else None


def _extremes(rewards: Floats, outcomes: Outcomes) -> tuple[Floats, Floats]:
    """The least and the most that each row can pay, noise aside."""
    if outcomes.rewards is None:
        return rewards, rewards
    lowest, highest = (outcomes.per_row(extreme, outcomes.rewards) for extreme in (np.minimum, np.maximum))
    return rewards + lowest, rewards + highest


def _declared_range(declared: Any, rewards: Floats, outcomes: Outcomes, bernoulli: bool) -> tuple[float, float] | None:
    lowest, highest = _extremes(rewards, outcomes)
    if bernoulli:
        arrays.require("rewards", lowest, lowest >= 0, "in [0, 1] with Bernoulli noise")
        arrays.require("rewards", highest, highest <= 1, "in [0, 1] with Bernoulli noise")
    if declared is None:
        return None
    low, high = arrays.finite("reward_range", declared, (2,)).tolist()
    if low >= high:
        raise ValueError(f"reward_range must be (low, high) with low < high, not ({low:g}, {high:g})")
    if bernoulli and (low > 0 or high < 1):
        raise ValueError(f"reward_range ({low:g}, {high:g}) must hold 0 and 1, which Bernoulli rewards pay")
    arrays.require("rewards", lowest, lowest >= low, f"in reward_range ({low:g}, {high:g})")
    arrays.require("rewards", highest, highest <= high, f"in reward_range ({low:g}, {high:g})")
    return low, high


def _names(what: str, names: Iterable[str] | None, size: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    labels = tuple(map(str, names))
    if len(labels) != size or len(set(labels)) != size:
        raise ValueError(f"{what} must be {size} different names, not {len(labels)} of which {len(set(labels))} differ")
    return labels
