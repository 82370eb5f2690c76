"""The action probabilities that a Stable-Baselines3 model really plays."""

import itertools
import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork

from tabular_agents.native import sources
from tabular_envs import checks
from tabular_envs.arrays import Floats

sources.record(__name__)

_ENCODED_AT_ONCE = 2**22
"""Entries of one-hot observations in one batch."""


def policy_table(model: Any, horizon: int | None = None, *, deterministic: bool = False) -> Floats:
    """Probabilities `[h, s, a]` with which a DQN, PPO or A2C model explores. It draws no random number.

    For DQN that is epsilon-greedy, and uniform before `learning_starts`. With `deterministic` it is the action of
    `predict(deterministic=True)`. `horizon` is needed if the step is not in the observation.
    """
    states, steps = _observed(model)
    _check_acting(model)
    if horizon is None and steps is None:
        raise ValueError("the model does not observe the step: give a horizon")
    horizon = checks.integer("horizon", steps if horizon is None else horizon)
    if steps is not None and horizon > steps:
        raise ValueError(f"horizon {horizon} is longer than the {steps} steps that the model observes")
    n_actions = int(model.action_space.n)
    checks.fits("the policy", 8 * horizon * states * n_actions)
    observations = np.arange(states) if steps is None else np.indices((horizon, states))[::-1].reshape(2, -1).T
    batches = np.array_split(observations, math.ceil(len(observations) * (states + horizon) / _ENCODED_AT_ONCE))
    training = model.policy.training
    model.policy.set_training_mode(False)  # as when it acts: dropout would draw random numbers
    try:
        table = np.concatenate([_probabilities(model, batch, deterministic) for batch in batches])
    finally:
        model.policy.set_training_mode(training)
    return np.broadcast_to(table.reshape(-1, states, n_actions), (horizon, states, n_actions)).copy()


def policy_version(model: Any) -> tuple[int, float]:
    """Changes whenever the policy may have: with the weights, whoever set them, and with DQN's exploration rate."""
    network = model.q_net if isinstance(model, DQN) else model.policy
    tensors = itertools.chain(network.parameters(), network.buffers())
    return hash(tuple(tensor.detach().cpu().numpy().tobytes() for tensor in tensors)), _epsilon(model)


def _check_acting(model: Any) -> None:
    """The table is known only where Stable-Baselines3's own methods turn the network's output into actions."""
    acting: list[tuple[Any, type, tuple[str, ...]]]
    if isinstance(model, DQN):
        acting = [(model, DQN, ("predict", "_sample_action")), (model.policy, DQNPolicy, ("predict", "_predict"))]
        acting.append((model.q_net, QNetwork, ("_predict",)))
    else:
        acting = [(model, OnPolicyAlgorithm, ("collect_rollouts",))]
        acting.append((model.policy, ActorCriticPolicy, ("forward", "get_distribution")))
    for part, original, names in acting:
        for name in names:
            if getattr(getattr(part, name), "__func__", None) is not getattr(original, name):
                raise TypeError(
                    f"{type(part).__name__} chooses actions with its own {name}, as with masks or a memory, "
                    "so its policy cannot be read from its network"
                )


def _observed(model: Any) -> tuple[int, int | None]:
    """The number of states, and of steps if they are observed."""
    if not isinstance(model, DQN | OnPolicyAlgorithm) or not isinstance(model.action_space, gym.spaces.Discrete):
        raise TypeError(f"expected a DQN, PPO or A2C model with Discrete actions, not {type(model).__name__}")
    space = model.observation_space
    if isinstance(space, gym.spaces.Discrete):
        return int(space.n), None
    if isinstance(space, gym.spaces.MultiDiscrete) and space.shape == (2,):
        return int(space.nvec[0]), int(space.nvec[1]) - 1
    raise TypeError(f"the model must observe Discrete(S) or MultiDiscrete([S, H + 1]), not {space}")


def _epsilon(model: Any) -> float:
    if not isinstance(model, DQN):
        return 0.0
    return 1.0 if model.num_timesteps < model.learning_starts else model.exploration_rate


def _probabilities(model: Any, observations: Any, deterministic: bool) -> Floats:
    tensor, _ = model.policy.obs_to_tensor(observations)
    valued = isinstance(model, DQN)
    with torch.no_grad():
        scores = model.q_net(tensor) if valued else model.policy.get_distribution(tensor).distribution.probs
    table = scores.cpu().numpy().astype(np.float64)
    if not (valued or deterministic):
        return table / table.sum(axis=1, keepdims=True)
    epsilon, n_actions = 0.0 if deterministic else _epsilon(model), table.shape[1]
    return epsilon / n_actions + (1 - epsilon) * (np.arange(n_actions) == table.argmax(axis=1, keepdims=True))
