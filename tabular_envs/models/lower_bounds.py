"""The hard instances behind the minimax lower bounds: a bandit with one slightly better arm, hidden in an MDP."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from tabular_envs import arrays, checks
from tabular_envs.arrays import Floats
from tabular_envs.mdp import MDP
from tabular_envs.models.instances import instance_stream
from tabular_envs.outcomes import Outcomes, check_size
from tabular_envs.registry import register
from tabular_envs.stack import inspect_stack

LARGEST_TREE_GAP = 0.25
"""Up to here the divergence between the two coins is at most 4 gap^2, on which the tree's bound rests."""


class HardTree(MDP):
    """One of `placements` trees, whose special arm is `gap` more likely to earn `paying_steps` rewards."""

    placements: int
    paying_steps: int
    gap: float


@register("LowerBoundTree-v0")
def lower_bound_tree(
    n_actions: int = 2,
    depth: int = 3,
    horizon: int = 12,
    window: int | None = None,
    gap: float | None = None,
    budget: int | None = None,
    step_dependent: bool = True,
    placement: int | None = None,
    instance_seed: int = 0,
) -> MDP:
    """The minimax-hard tree: wait, walk to a leaf, and toss a coin that is biased for one time, leaf and action.

    From Domingues, Ménard, Kaufmann and Valko (2021). The states are the nodes of a tree with `depth` levels, breadth
    first, then good, bad and wait. The agent can wait for `window` steps (by default a third of the horizon); the
    stationary form has no waiting. The bias is `gap`, or else the hardest one for `budget` episodes (by default
    10,000). `placement` numbers the special (time, leaf, action); by default it is drawn from `instance_seed`.
    """
    n_actions, horizon = checks.integer("n_actions", n_actions, 2), checks.integer("horizon", horizon)
    depth = checks.index("depth", checks.integer("depth", depth), 32)
    if checks.flag("step_dependent", step_dependent):
        waiting = max(1, horizon // 3) if window is None else checks.integer("window", window)
    elif window is None:
        waiting = 0
    else:
        raise ValueError("window needs step_dependent=True: the stationary tree has no waiting")
    if horizon <= waiting + depth:
        raise ValueError(
            f"horizon must be more than window + depth = {waiting + depth}, or no step pays; it is {horizon}"
        )
    leaves, nodes = n_actions ** (depth - 1), (n_actions**depth - 1) // (n_actions - 1)
    good, bad, wait = nodes, nodes + 1, nodes + 2
    shape = (horizon, nodes + 3, n_actions) if waiting else (1, nodes + 2, n_actions)
    check_size(2 * math.prod(shape))

    arms = (max(1, waiting), leaves, n_actions)
    placements = math.prod(arms)
    _refuse_both(gap, budget)
    if gap is None:
        episodes = 10_000 if budget is None else checks.integer("budget", budget)
        gap = min(LARGEST_TREE_GAP, (1 - 1 / placements) * math.sqrt(placements / (8 * episodes)))
    gap = checks.number("gap", gap, 0, 0.5)
    if placement is None:
        placement = instance_stream(instance_seed).randint(placements)
    elif instance_seed != 0:
        raise ValueError("give placement or instance_seed, not both: instance_seed chooses the placement")
    time, leaf, action = np.unravel_index(checks.index("placement", placement, placements), arms)

    inner = nodes - leaves
    next_states, first = np.zeros((*shape, 2), int), np.ones(shape)  # two outcomes, and the first one's probability
    next_states[:, :inner, :, 0] = np.arange(1, nodes).reshape(inner, n_actions)
    next_states[:, inner:nodes], first[:, inner:nodes] = (good, bad), 0.5
    next_states[:, good], next_states[:, bad] = good, bad
    rewards = np.zeros(shape)
    if waiting:
        next_states[: waiting - 1, wait, 0] = wait
        first[time + depth, inner + leaf, action] += gap
        rewards[waiting + depth :, good] = 1
    else:
        first[0, inner + leaf, action] += gap
        rewards[0, good] = 1
        next_states, first, rewards = next_states[0], first[0], rewards[0]
    outcomes = Outcomes.from_table(next_states, np.stack([first, 1 - first], axis=-1))
    tree = HardTree(outcomes, rewards, horizon, np.arange(shape[1]) == (wait if waiting else 0))
    vars(tree).update(placements=placements, paying_steps=horizon - waiting - depth, gap=gap)
    return tree


@register("LowerBoundJAO-v0")
def lower_bound_jao(
    n_blocks: int = 7,
    block_actions: int = 2,
    horizon: int = 40,
    delta: float = 0.1,
    gap: float | None = None,
    budget: int | None = None,
    good_block: int | None = None,
    instance_seed: int = 0,
) -> MDP:
    """A tree of two-state blocks, in one of which one action reaches the paying state a little more often.

    From Jaksch, Ortner and Auer (2010). Block i has the states 2i (low) and 2i + 1 (high), which swap with probability
    `delta`. The good action, drawn from `instance_seed`, rises with probability `delta + gap` in `good_block` (by
    default the last). `gap` defaults to delta / 2; given `budget` episodes, it is the paper's for that many steps.
    With several blocks, `block_actions + 1` more actions lead from a low state to each child and to the parent.
    """
    blocks, arms = checks.integer("n_blocks", n_blocks), checks.integer("block_actions", block_actions)
    horizon, delta = checks.integer("horizon", horizon), checks.number("delta", delta, 0, 1 / 3)
    shape = (blocks, 2, arms if blocks == 1 else 2 * arms + 1)
    check_size(2 * math.prod(shape))
    _refuse_both(gap, budget)
    if arms == 1 and instance_seed != 0:
        raise ValueError("instance_seed chooses the good action, so it needs block_actions of at least 2")
    if budget is not None:
        gap = min(delta, math.sqrt(delta * blocks * arms / (checks.integer("budget", budget) * horizon)) / 5)
    gap = delta / 2 if gap is None else checks.number("gap", gap, 0, delta)
    good_block = blocks - 1 if good_block is None else checks.index("good_block", good_block, blocks)

    states = np.broadcast_to(np.arange(2 * blocks).reshape(blocks, 2, 1), shape)
    targets, moving, rewards = states ^ 1, np.zeros(shape), np.zeros(shape)
    moving[:, :, :arms], rewards[:, 1, :arms] = delta, 1
    moving[good_block, 0, instance_stream(instance_seed).randint(arms)] += gap
    if blocks > 1:
        block = np.arange(blocks)[:, None]
        linked = np.hstack([arms * block + np.arange(1, arms + 1), (block - 1) // arms])
        targets[:, 0, arms:], moving[:, 0, arms:] = 2 * linked, (linked >= 0) & (linked < blocks)
    table = (2 * blocks, -1, 2)
    outcomes = Outcomes.from_table(
        np.stack([targets, states], axis=-1).reshape(table), np.stack([moving, 1 - moving], axis=-1).reshape(table)
    )
    return MDP(outcomes, rewards.reshape(2 * blocks, -1), horizon)


def regret_lower_bound(model: MDP | gym.Env[Any, Any], episodes: ArrayLike) -> Floats | None:
    """The least cumulative regret that any agent can expect after each of `episodes`; None if no bound is known.

    Only LowerBoundTree has one, and it holds for the mean over the N placements, not for each. After K episodes with G
    paying steps it is K G gap (1 - 1/N - gap sqrt(2K/N)). Past its peak the peak stands, since regret never falls.
    The theorem of Jaksch et al. is about average reward without resets, and does not bound episodic regret.
    """
    counts = arrays.finite("episodes", episodes)
    arrays.require("episodes", counts, counts >= 0, "at least 0")
    tree = model if isinstance(model, MDP) else inspect_stack(model).mdp
    if not isinstance(tree, HardTree) or not 0 < tree.gap <= LARGEST_TREE_GAP:
        return None
    share = 1 - 1 / tree.placements
    counts = np.minimum(counts, tree.placements / 2 * (share / (1.5 * tree.gap)) ** 2)
    return counts * tree.paying_steps * tree.gap * (share - tree.gap * np.sqrt(2 * counts / tree.placements))


def _refuse_both(gap: float | None, budget: int | None) -> None:
    if gap is not None and budget is not None:
        raise ValueError("give gap or budget, not both: budget chooses the gap")
