"""joblib's Dask backend, made to report the tasks that the cluster itself gives up on."""

from concurrent.futures import BrokenExecutor, Future
from typing import Any

from distributed import KilledWorker
from joblib._dask import DaskDistributedBackend


class ReportingBackend(DaskDistributedBackend):
    """joblib 1.6 would wait for ever on a task that kills its workers, or that a worker cannot unpickle."""

    @classmethod
    def like(cls, backend: Any) -> "ReportingBackend":
        timeout = backend.wait_for_workers_timeout
        reporting = cls(client=backend.client, wait_for_workers_timeout=timeout, **backend.submit_kwargs)
        reporting.nesting_level = backend.nesting_level
        return reporting

    def effective_n_jobs(self, n_jobs: int) -> int:
        """Told of a single core, joblib would leave the cluster aside and run everything here."""
        return max(2, super().effective_n_jobs(n_jobs))

    def submit(self, func: Any, callback: Any = None) -> Any:
        def report(future: Future[Any]) -> None:
            if error := future.exception():
                callback(BrokenExecutor(str(error)) if isinstance(error, KilledWorker) else error)

        future = super().submit(func, callback)
        future.add_done_callback(report)
        return future
