"""Exact regret in a user's own Stable-Baselines3 script."""

from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from tabular_agents.sb3.policies import policy_table, policy_version
from tabular_envs import MDP, checks, evaluate
from tabular_envs.arrays import Floats
from tabular_envs.ledger import KINDS


class RegretCallback(BaseCallback):
    """Records the regret of each episode that `model.learn` finishes, in environments inside a `RegretWrapper`.

    Exact regret is that of the policy really played, exploration included. It has no meaning for an episode in which
    the policy changed, as DQN's does by default; gap regret always has.
    """

    def __init__(self) -> None:
        super().__init__()
        self._records: dict[str, list[float]] = {kind: [] for kind in KINDS}
        self._exact: dict[int, float] = {}  # for each environment with an episode under way
        self._version: Any = None
        self._seen = 0
        self._table = np.empty(0)

    def regrets(self, kind: str = "exact", *, partial: bool = False) -> Floats:
        """One entry for each episode, in the order in which they ended.

        Exact regret is refused if the policy changed within any episode, unless `partial`, which gives NaN for those.
        """
        regrets = np.array(self._records[checks.choice("kind of regret", kind, KINDS)])
        if (changed := np.isnan(regrets).sum()) and not partial:
            raise ValueError(
                f"the policy changed within {changed} of {len(regrets)} episodes, so they have no exact regret: use "
                'regrets("gap"), or train and change the exploration rate only between episodes'
            )
        return regrets

    def _on_training_start(self) -> None:
        vector = self.training_env
        if not vector.has_attr("regrets"):
            raise ValueError("RegretCallback needs each environment inside a RegretWrapper")
        self._models: list[MDP] = vector.get_attr("mdp")
        policy_table(self.model, self._models[0].horizon)  # refuses a model that it cannot read
        if self.locals["reset_num_timesteps"]:
            self._exact.clear()
        elif self.model.num_timesteps != self._seen:  # episodes may have begun while this callback was away
            self._exact = {i: np.nan for i, steps in enumerate(vector.get_attr("_steps")) if steps}

    def _on_step(self) -> bool:
        """Called after the step and before any training, so the network is still the one that chose the action."""
        model: Any = self.model
        self._seen = model.num_timesteps
        model.num_timesteps -= model.n_envs  # as it was for that choice: it decides whether DQN was warming up
        try:
            self._follow_policy(model)
        finally:
            model.num_timesteps = self._seen
        for i in np.flatnonzero(self.locals["dones"]).tolist():
            info = self.locals["infos"][i]
            if "gap_regret" not in info:
                raise ValueError("an episode was cut short outside RegretWrapper: use RegretWrapper(env, horizon=...)")
            self._records["exact"].append(self._exact.pop(i))
            for kind in ("gap", "realized"):
                self._records[kind].append(info[f"{kind}_regret"])
        return True

    def _follow_policy(self, model: Any) -> None:
        version, under_way = policy_version(model), not np.isnan([*self._exact.values()]).all()
        if version != self._version and (under_way or len(self._exact) < model.n_envs):
            table = policy_table(model, self._models[0].horizon)
            if not np.array_equal(table, self._table):
                self._exact = dict.fromkeys(self._exact, np.nan)
            self._version, self._table = version, table
        for i, mdp in enumerate(self._models):
            if i not in self._exact:
                start = np.ravel(model._last_obs[i])[0]
                self._exact[i] = max(0.0, mdp.optimal.v[0, start] - evaluate(mdp, self._table).v[0, start])
