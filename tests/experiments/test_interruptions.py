"""Real processes, really killed."""

import functools
import json
import os
import random
import signal
import socket
import subprocess
import time

import joblib
import pytest

from tabular_agents import RunsFailedError, compare, load_results
from tabular_agents.cli import main
from tests.experiments.support import Faulty, checkpointed, numbers, spawn

pytestmark = [pytest.mark.skipif(os.name != "posix", reason="uses fork and signals"), pytest.mark.xdist_group("kills")]

PLAN = {"env": "RiverSwim-v0", "agents": ["psrl", "ucb-q-hoeffding"], "episodes": 60_000, "seeds": 3, "visits": True}
ARGUMENTS = ["compare", "RiverSwim-v0", "--agents=psrl,ucb-q-hoeffding", "--episodes=60000", "--seeds=3", "--visits"]

# Imports once, and forks a victim for each line that it reads: twenty start-ups would take a minute.
FORKER = """
import json, os, sys
from tabular_agents import compare
from tabular_agents.experiments.running import workers

workers.CHECKPOINT_BYTES_PER_SECOND = 1e30
plan = json.loads(sys.argv[1])
compare(**plan | {"episodes": 2, "out": None, "n_jobs": 1})
for _ in sys.stdin:
    if not (pid := os.fork()):
        print(os.getpid(), flush=True)
        compare(**plan, n_jobs=2, checkpoint_seconds=0.002)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


@pytest.fixture(scope="module")
def uninterrupted():
    return numbers(compare(**PLAN, n_jobs=1))


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.002)


def test_twenty_kills_at_random_moments_change_nothing(tmp_path, uninterrupted):
    moments, kills, saved = random.Random(0), 0, set()
    plan = json.dumps(PLAN | {"out": str(tmp_path)})
    with spawn("-c", FORKER, plan, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as forker:
        for attempt in range(20):
            before = checkpointed(tmp_path)
            print(file=forker.stdin, flush=True)
            victim = int(forker.stdout.readline())
            if attempt % 4:  # the others die while they are opening the folder
                wait_until(lambda: checkpointed(tmp_path) != before)  # noqa: B023
            time.sleep(moments.uniform(0, 0.015))
            os.kill(victim, signal.SIGKILL)
            kills += int(forker.stdout.readline()) == -signal.SIGKILL
            saved.add(checkpointed(tmp_path))
    assert kills == 20
    assert len(saved) > 10
    assert numbers(compare(**PLAN, out=tmp_path)) == uninterrupted
    assert not [*tmp_path.glob("checkpoints/*"), *tmp_path.rglob("*.draft")]


def test_ctrl_c_ends_the_command_and_a_second_one_is_refused_meanwhile(tmp_path):
    endless = ["compare", "RiverSwim-v0", "-a", "random", f"--episodes={10**14}", f"--out={tmp_path}"]
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits "ignore"
    with spawn(
        "-m", "tabular_agents", *endless, "--checkpoint-seconds=0.1", stderr=subprocess.PIPE, preexec_fn=heed
    ) as command:
        try:
            wait_until(lambda: checkpointed(tmp_path), command)
            with pytest.raises(SystemExit, match="another process is writing"):
                main(endless)
            command.send_signal(signal.SIGINT)
            assert command.wait(120) == 130
            assert command.stderr.read().splitlines()[-1].startswith("Interrupted. The same command resumes")
        finally:
            command.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler on loopback, and a way to start workers, each in a folder of its own."""
    pytest.importorskip("distributed")
    processes = []

    def start(*arguments):
        quiet = {"stderr": subprocess.DEVNULL, "cwd": tmp_path_factory.mktemp("node")}
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        processes.append(spawn("-m", "dask", *arguments, *local, **quiet))
        return processes[-1]

    file = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
            scheduler = start("scheduler", "--port=0", f"--scheduler-file={file}")
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
        address = json.loads(file.read_text())["address"]
        yield address, scheduler, lambda nanny="--no-nanny": start("worker", address, "--nthreads=1", nanny)
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def test_losing_a_dask_worker_changes_nothing(cluster, tmp_path, uninterrupted):
    from distributed import Client

    address, _, worker = cluster
    doomed, _ = worker(), worker("--nanny")
    with Client(address) as client:
        client.wait_for_workers(2, timeout=300)
        name = next(name for name, pid in client.run(os.getpid).items() if pid == doomed.pid)
        options = [f"--out={tmp_path}", f"--scheduler={address}", "--checkpoint-seconds=0.2"]
        with spawn("-m", "tabular_agents", *ARGUMENTS, *options) as command:
            try:
                wait_until(lambda: checkpointed(tmp_path) and client.processing()[name], command)
                doomed.kill()
                assert len(list(tmp_path.glob("runs/*.npz"))) < 6
                assert command.wait(300) == 0
            finally:
                command.kill()
    assert numbers(load_results(tmp_path)) == uninterrupted


def test_a_run_that_kills_dask_workers_is_named(cluster):
    from distributed import Client

    address, _, worker = cluster
    with Client(address) as client, joblib.parallel_config("dask", wait_for_workers_timeout=300):
        if not client.nthreads():
            worker("--nanny")
        with pytest.raises(RunsFailedError, match=r"1 of 3 runs failed.*seed 1: its worker process died"):
            compare("RiverSwim-v0", {"faulty": functools.partial(Faulty, crash=True)}, episodes=5, seeds=3)


def test_an_unreachable_scheduler_is_named(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("tabular_agents.experiments.running.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:  # ours, and never listening
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(SystemExit, match=r"cannot reach a Dask scheduler at tcp://127\.0\.0\.1"):
            main([*ARGUMENTS, f"--out={tmp_path / 'out'}", f"--scheduler=tcp://127.0.0.1:{deaf.getsockname()[1]}"])
    assert not (tmp_path / "out").exists()


def test_a_lost_scheduler_is_named(cluster, tmp_path):
    address, scheduler, worker = cluster
    worker()
    options = [f"--episodes={10**14}", f"--out={tmp_path}", f"--scheduler={address}", "--checkpoint-seconds=0.5"]
    with spawn("-m", "tabular_agents", *ARGUMENTS, *options, stderr=subprocess.PIPE) as command:
        try:
            wait_until(lambda: checkpointed(tmp_path), command)
            scheduler.kill()
            complaint = command.communicate(timeout=120)[1]
        finally:
            command.kill()
    assert command.returncode == 1
    assert complaint.splitlines()[-1].startswith("error: lost the Dask scheduler")
    assert "Traceback" not in complaint, complaint
    assert checkpointed(tmp_path)
