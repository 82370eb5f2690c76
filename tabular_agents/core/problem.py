"""All that an agent is told about its environment."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym

from tabular_envs import checks
from tabular_envs.stack import Stack, inspect_stack


@dataclass(frozen=True)
class Problem:
    n_states: int
    n_actions: int
    horizon: int
    reward_range: tuple[float, float]
    noise_scale: float
    """The standard deviation of unbounded reward noise, in the environment's units."""
    step_dependent: bool
    ends_early: bool
    round_rewards: bool
    observe_step: bool
    last_ending: Literal["terminated", "both", "hidden"]
    """The flags by which a terminal transition on the last step differs from time being up, if any do."""


def problem_of(
    env: gym.Env[Any, Any],
    horizon: int | None = None,
    reward_range: tuple[float, float] | None = None,
    noise_scale: float | None = None,
    step_dependent: bool | None = None,
    ends_early: bool | None = None,
    round_rewards: bool = True,
) -> Problem:
    """Read the problem off an environment. The other arguments supply or override what it declares."""
    if not isinstance(env, gym.Env):
        raise TypeError(f"env must be a Gymnasium environment, such as gym.make('RiverSwim-v0'), not {env!r}")
    n_states, observed_steps = _observations(env.observation_space)
    if not isinstance(env.action_space, gym.spaces.Discrete) or env.action_space.start != 0:
        raise TypeError(f"tabular agents need Discrete actions that start at 0, not {env.action_space}")
    stack = inspect_stack(env, None if horizon is None else checks.integer("horizon", horizon))
    mdp = stack.mdp
    horizon = stack.horizon or observed_steps
    if horizon is None:
        raise ValueError("this environment has no time limit: pass horizon=")
    if reward_range is None:
        if mdp is None:
            raise ValueError(f"pass reward_range=(low, high), which cannot be read from a model here: {stack.refusal}")
        reward_range = mdp.reward_range
    if noise_scale is None:
        noise_scale = 0.0 if mdp is None else mdp.noise_scale
    if step_dependent is None:
        step_dependent = observed_steps is not None if mdp is None else mdp.step_dependent
    elif mdp is not None and mdp.step_dependent and not step_dependent:
        raise ValueError("step_dependent=False would pool steps that differ: this model depends on the step")
    low, high = _reward_range(reward_range)
    if ends_early is None:
        ends_early = _ends_early(stack, horizon, low <= 0 <= high)
    elif not ends_early and mdp is not None and mdp.ends_early:
        raise ValueError("ends_early=False is not true of this model, whose episodes can end before the horizon")
    return Problem(
        n_states=n_states,
        n_actions=int(env.action_space.n),
        horizon=horizon,
        reward_range=(low, high),
        noise_scale=checks.number("noise_scale", noise_scale, 0),
        step_dependent=checks.flag("step_dependent", step_dependent),
        ends_early=checks.flag("ends_early", ends_early),
        round_rewards=checks.flag("round_rewards", round_rewards),
        observe_step=observed_steps is not None,
        last_ending=_last_ending(stack, observed_steps == horizon) if mdp is None else stack.last_ending,
    )


def _ends_early(stack: Stack, horizon: int, otherwise: bool) -> bool:
    """A wrapper that alters only the rewards leaves the endings of the model inside it as they are."""
    if isinstance(stack.altering, gym.RewardWrapper):
        outside = stack.layers[: stack.layers.index(stack.altering)]
        if all(isinstance(layer, gym.RewardWrapper) for layer in outside):
            stack = inspect_stack(stack.altering.env, horizon)
    return otherwise if stack.mdp is None else stack.mdp.ends_early


def _last_ending(stack: Stack, horizon_terminates: bool) -> Literal["terminated", "both", "hidden"]:
    if not horizon_terminates:
        return "both" if stack.mdp is None else "terminated"  # an unknown environment may keep its own time
    limits = [layer._max_episode_steps for layer in stack.layers if isinstance(layer, gym.wrappers.TimeLimit)]
    return "hidden" if stack.horizon in limits else "both"


def _observations(space: gym.Space[Any]) -> tuple[int, int | None]:
    """The number of states, and the horizon if the step is observed."""
    if isinstance(space, gym.spaces.Discrete) and space.start == 0:
        return int(space.n), None
    if isinstance(space, gym.spaces.MultiDiscrete) and space.shape == (2,) and not space.start.any():
        return int(space.nvec[0]), int(space.nvec[1]) - 1
    raise TypeError(f"tabular agents need Discrete(S) or MultiDiscrete([S, H + 1]) observations from 0, not {space}")


def _reward_range(pair: Any) -> tuple[float, float]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"reward_range must be a pair (low, high), not {pair!r}")
    low = checks.number("the low end of reward_range", pair[0])
    return low, checks.number("the high end of reward_range", pair[1], low, math.inf, strict=True)
