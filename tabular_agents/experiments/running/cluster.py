"""Runs on a Dask cluster."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError

import joblib

from tabular_agents.extras import require

CONNECT_SECONDS = 10.0
WAIT_FOR_WORKERS = 24 * 3600
"""Seconds. Workers may sit in a batch system's queue for long."""


@contextlib.contextmanager
def connected(address: str) -> Iterator[int]:
    """Send the runs of this block to the scheduler at `address`. Gives the number of workers that it has now."""
    distributed = require("distributed", "dask")
    for name in ("distributed", "distributed.client"):  # these log as tracebacks what is raised below
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, joblib.parallel_config("dask", wait_for_workers_timeout=WAIT_FOR_WORKERS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # checkpoints travel inside their tasks on purpose
        try:
            yield len(client.nthreads())
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError | distributed.comm.CommClosedError):
                raise
            raise ConnectionError(f"lost the Dask scheduler at {address}: the same command resumes") from None
