"""Carries users' code to a worker process as it is in this one.

Pickle sends what can be imported by its name alone. The worker would then play the module that it imported before a
notebook reloaded it, or miss a `config.RATE = 0.5` made here.
"""

import contextlib
import pickle
import sys
from typing import Any

import cloudpickle

from tabular_agents.experiments.plans.digests import Digest
from tabular_agents.experiments.running.one_run import Job


class Parcel:
    """The jobs of one task. Threads share them as they are."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs, self.keys = jobs, [job.key for job in jobs]
        self.digest, self.by_name, self.by_value, self.fault = "", b"", b"", ""

    def __getstate__(self) -> dict[str, Any]:
        if not (digest := _digest(self.jobs)).modules:
            return vars(self)
        state: dict[str, Any] = vars(self) | {"jobs": []}
        try:
            state["by_name"] = cloudpickle.dumps(self.jobs)
        except Exception as error:  # raised here, it would end all the other runs too
            return state | {"fault": f"{type(error).__name__}: {error}"}
        if names := (digest.modules & sys.modules.keys()) - {"__main__", *cloudpickle.list_registry_pickle_by_value()}:
            state["digest"] = digest.text
            with contextlib.ExitStack() as stack, contextlib.suppress(Exception):  # not every global can be pickled
                for name in names:
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
                state["by_value"] = cloudpickle.dumps(self.jobs)
        return state

    def open(self) -> list[Job]:
        """The worker's own modules serve if they are the same, since they keep what they have compiled."""
        if not (self.by_name or self.fault):
            return self.jobs
        cause = self.fault or "its copy of your modules differs, and they cannot be pickled"
        for payload in filter(None, (self.by_name, self.by_value)):
            try:
                jobs = pickle.loads(payload)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                continue
            if payload is self.by_value or not self.digest or _digest(jobs).text == self.digest:
                return jobs
        raise ValueError(f"your code cannot be sent to a worker process ({cause}): play it here, with n_jobs=1")


def _digest(jobs: list[Job]) -> Digest:
    return Digest([(x.recipe.factory, x.recipe.options, x.settings.starts, x.instance.foreign) for x in jobs])
