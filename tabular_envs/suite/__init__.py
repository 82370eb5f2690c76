"""The benchmark suite, split by family into a tuning half and a reporting half."""

from tabular_envs.suite.tasks import HALVES, TASKS, Task, suite

__all__ = ["HALVES", "TASKS", "Task", "suite"]
