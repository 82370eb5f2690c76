"""What registering an agent promises."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import Agent, make_agent
from tabular_agents.core.exact_regret import ExactRecorder
from tabular_agents.core.learner import UnusedOptionError
from tabular_agents.registry import AGENTS, DEEP, agent_class
from tabular_envs import MDP, RegretWrapper, TabularEnv, evaluate
from tests.agents.support import OLD_DEFAULTS, awkward_mdp, gap_regrets, grouped, play, played, switches_and_policies
from tests.agents.trajectories import variants

pytestmark = pytest.mark.parametrize("name", grouped(name for name in AGENTS if AGENTS[name].family != DEEP))

ENVS = [
    lambda: gym.make("RiverSwim-v0"),
    lambda: gym.make("DirichletMDP-v0", n_states=70, n_actions=2, horizon=5, alpha=0.3),
    lambda: TabularEnv(awkward_mdp()),
    lambda: TabularEnv(awkward_mdp(step_dependent=True), observe_step=True),
    lambda: gym.make("StochasticChain-v0", n_states=4),
    lambda: gym.make("FrozenLake-v1", max_episode_steps=12),
]


def started(name, make_env, track=False, **options):
    env = RegretWrapper(make_env())
    agent = make_agent(name, env, seed=3, **options)
    if track and not agent.learns_at_every_step:
        env.track(agent)
    return agent, env, env.reset(seed=5)[0]


def assert_same_run(env, other, agent, twin):
    for kind in ("gap", "realized"):
        np.testing.assert_array_equal(env.regrets(kind), other.regrets(kind))
    np.testing.assert_array_equal(agent.policy(), twin.policy())
    assert agent.rng.arrays() == twin.rng.arrays()
    assert len(env.regrets()) > 20


def test_both_loops_play_the_same_trajectory(name):
    for make_env in ENVS:
        for preset in agent_class(name).presets:
            agent, env, obs = started(name, make_env, track=True, preset=preset)
            if not isinstance(env.unwrapped, TabularEnv):
                obs = env.reset()[0]  # learn cannot tell that a foreign environment has just been reset
            play(agent, env, obs, 1003)
            twin, other, _ = started(name, make_env, track=True, preset=preset)
            twin.learn(1003)
            assert_same_run(env, other, agent, twin)
            if env.tracked:
                np.testing.assert_allclose(env.regrets("exact"), other.regrets("exact"), atol=1e-9)


def test_two_runs_equal_one_of_twice_the_length(name):
    for make_env in ENVS:
        agent, env, _ = started(name, make_env)
        agent.learn(1500).learn(7).learn(1493)
        twin, other, _ = started(name, make_env)
        assert_same_run(env, other, agent, twin.learn(3000))


@pytest.mark.parametrize("pause", [1200, 1203])
def test_save_load_and_continue_equals_not_stopping(name, pause, tmp_path):
    for make_env, options in [(make_env, {}) for make_env in ENVS] + [(ENVS[2], x) for x in variants(name)[1:]]:
        agent, env, _ = started(name, make_env, episodes=500, **options)
        agent.learn(pause).save(tmp_path / "agent")
        loaded = Agent.load(tmp_path / "agent", env).learn(3000 - pause)
        twin, other, _ = started(name, make_env, episodes=500, **options)
        assert type(loaded) is type(agent)
        assert_same_run(env, other, loaded, twin.learn(3000))


def test_copies_go_on_independently(name):
    agent, env, _ = started(name, ENVS[2])
    agent.learn(301)
    twins = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent)), copy.copy(agent)]
    assert twins[-1].env is env
    twins[-1].env = copy.deepcopy(env)
    agent.learn(500)
    for twin in twins:
        assert_same_run(env, twin.learn(500).env, agent, twin)


def test_asking_changes_nothing(name):
    def ask():
        policy = agent.policy()
        assert np.allclose(policy.sum(axis=-1), 1)
        assert policy.min() >= 0
        agent.predict(env.observation_space.sample(), episode_start=True)
        assert not np.isnan(getattr(agent, "q_values", 0.0)).any()

    for make_env in ENVS[:3]:
        agent, env, obs = started(name, make_env)
        ask()
        play(agent, env, obs, 450, each_step=ask)
        twin, other, obs = started(name, make_env)
        play(twin, other, obs, 450)
        assert_same_run(env, other, agent, twin)


def test_the_policy_is_fixed_during_an_episode(name):
    agent, env, obs = started(name, ENVS[0])
    if agent.learns_at_every_step:
        with pytest.raises((TypeError, ValueError), match="learns at every step"):
            env.track(agent)
        return
    for _ in range(30):
        announced = agent.policy()
        obs = play(agent, env, obs, 20, lambda: np.testing.assert_array_equal(agent.policy(), announced))  # noqa: B023


def test_mean_gap_regret_agrees_with_exact_regret(name):
    if agent_class(name).learns_at_every_step:
        with pytest.raises(ValueError, match="learns at every step"):
            ExactRecorder(awkward_mdp(), make_agent(name, TabularEnv(awkward_mdp())))
        return
    for mdp in (awkward_mdp(), gym.make("RiverSwim-v0", n_states=4, horizon=8).unwrapped.mdp):
        differences = []
        for seed in range(40):  # short runs, as ties and random draws matter most early on
            agent = make_agent(name, TabularEnv(mdp), seed=seed)
            regrets = played(agent, mdp, 200, np.random.default_rng(seed), [ExactRecorder(mdp, agent)])
            differences.append(regrets["gap"] - regrets["exact"])
        noise = np.concatenate(differences)  # a martingale's increments
        assert abs(noise.sum()) <= 4 * np.sqrt((noise**2).sum()) + 1e-9


def test_switches_are_the_changes_of_policy(name):
    mdp = awkward_mdp()
    agent = make_agent(name, TabularEnv(mdp), seed=0)
    switches, policies = switches_and_policies(agent, mdp, 150)
    assert switches == np.diff(policies, axis=0).any(axis=-1).sum()


def test_it_learns_whether_ending_is_worth_it(name):
    """Each step pays -1 or, in the other model, +1; action 1 ends the episode. Rescaling must not blur the two."""
    for reward in (-1.0, 1.0):
        terminal = np.array([[[False], [True]]])
        mdp = MDP(np.ones((1, 2, 1)), np.full((1, 2), reward), 4, terminal=terminal, reward_range=(-1, 1))
        uniform = mdp.optimal.value - evaluate(mdp, np.full((4, 1, 2), 0.5)).value
        options = OLD_DEFAULTS[name] if name == "staged-randql" else {}  # at H = 4, its default is far slower
        late = gap_regrets(name, mdp, 4000, **options)[-1000:].mean()
        assert late == pytest.approx(uniform, rel=0.15) if name == "random" else late < uniform / 4


def test_tiny_problems_and_extreme_settings_give_no_nan(name):
    single = MDP(np.ones((1, 1, 1)), np.ones((1, 1)), 1)
    extremes = [{}, {"bonus_scale": 0.0}, {"bonus_scale": 1e9}, {"delta": 1e-300}, {"delta": 0.999}, {"episodes": 1}]
    for preset, known in agent_class(name).presets.items():
        for options in extremes:
            if set(options) <= {*known, "episodes"}:
                for mdp in (single, awkward_mdp()):
                    try:
                        agent = make_agent(name, TabularEnv(mdp), seed=0, preset=preset, **options).learn(300)
                    except UnusedOptionError:
                        continue
                    assert np.allclose(agent.policy().sum(axis=-1), 1)
                    assert not np.isnan(getattr(agent, "q_values", 0.0)).any()


def test_bad_options_are_named(name):
    env, known = gym.make("RiverSwim-v0"), agent_class(name).presets["practical"]
    bad = {"delta": [0, 1, np.nan], "bonus_scale": [-1, np.inf], "preset": ["papre"], "episodes": [0], "seed": [-1]}
    for option in bad.keys() & {*known, "preset", "episodes", "seed"}:
        for value in bad[option]:
            with pytest.raises(ValueError, match=option):
                make_agent(name, env, **{option: value})
    with pytest.raises(ValueError, match="did you mean 'episodes'"):
        make_agent(name, env, episode=10)
