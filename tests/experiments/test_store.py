import errno
import functools
import json
import os
import shutil
import threading

import filelock
import numpy as np
import pytest

from tabular_agents import EpsGreedy, RunsFailedError, compare, load_results
from tabular_agents.experiments.running import one_run, workers
from tabular_agents.experiments.storage import files, folders
from tabular_envs.models.chains import river_swim
from tests.experiments.support import Dice, Faulty, checkpointed, contents, numbers

run = functools.partial(compare, env="RiverSwim-v0", agents=["eps-greedy"], episodes=20, seeds=2, n_jobs=1)


def test_the_folder_reads_back_and_records_what_made_it(tmp_path):
    results = run(agents=["psrl", Dice], visits=True, switches=True, out=tmp_path)
    assert numbers(load_results(tmp_path)) == numbers(results)
    manifest = json.loads((tmp_path / "experiment.json").read_text())
    assert manifest["format_version"] == 2
    assert manifest["agents"]["psrl"]["preset"] == "practical"
    assert manifest["sessions"][0]["versions"]["numpy"] == np.__version__
    assert "episodes=20" in manifest["sessions"][0]["command"]


def test_more_seeds_agents_and_environments_add_to_it(tmp_path):
    run(out=tmp_path)
    before = contents(tmp_path / "runs")
    more = {"env": ["RiverSwim-v0", "SixArms-v0"], "agents": ["eps-greedy", "psrl"], "seeds": 3}
    results = run(out=tmp_path, **more)
    assert results.reused == 2
    assert numbers(results) == numbers(run(**more)) == numbers(load_results(tmp_path))
    assert before.items() <= contents(tmp_path / "runs").items()
    assert len(run(out=tmp_path)) == 2
    assert len(load_results(tmp_path)) == 12


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"episodes": 21}, "episodes = 20, not 21"),
        ({"regret": "exact"}, "regret = 'gap', not 'exact'"),
        ({"starts": [1]}, "starts"),
        ({"horizon": 19}, "another model"),
        ({"env": {"RiverSwim-v0": river_swim(7)}, "seeds": [5]}, "another model"),
        ({"agents": {"eps-greedy": functools.partial(EpsGreedy, epsilon=0.37)}}, "epsilon = .*, not 0.37"),
        ({"agents": {"eps-greedy": "psrl"}}, "agent = 'eps-greedy', not 'psrl'"),
    ],
)
def test_something_else_never_mixes_in(change, message, tmp_path):
    run(out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        run(out=tmp_path, **change)
    assert contents(tmp_path) == before


def test_an_agent_without_results_may_be_mended(tmp_path):
    with pytest.raises(RunsFailedError):
        run(agents={"psrl": "psrl", "mine": Faulty}, seeds=[1], out=tmp_path)
    assert load_results(tmp_path).missing == [("RiverSwim-v0", "mine", 1)]
    assert run(agents={"psrl": "psrl", "mine": Dice}, seeds=[1], out=tmp_path).reused == 1


@pytest.mark.parametrize("name", ["psrl", "ucbvi-ch", "ucb-q-hoeffding"])
@pytest.mark.parametrize("extras", [{}, {"regret": "exact", "switches": True, "visits": True, "starts": [0, 3, 1]}])
def test_stopping_at_every_checkpoint_changes_nothing(name, extras, tmp_path, monkeypatch):
    play = functools.partial(run, env="Garnet-v0", agents=[name], episodes=12, seeds=1, **extras)
    save = folders.Folder.save

    def save_and_stop(folder, outcome):
        save(folder, outcome)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(folders.Folder, "save", save_and_stop)
        patch.setattr(workers, "CHECKPOINT_BYTES_PER_SECOND", 1e30)
        for expected in [*range(1, 12), 0]:
            with pytest.raises(KeyboardInterrupt):
                play(out=tmp_path, checkpoint_seconds=1e-9)
            assert checkpointed(tmp_path) == expected
    assert numbers(load_results(tmp_path)) == numbers(play())


def test_an_interrupt_stops_the_threads(monkeypatch):
    """Were they not stopped, these runs would take years."""
    ended, advance = threading.Semaphore(0), one_run.advance

    def watched(job, until, progress):
        if job.key.seed == 1:
            raise KeyboardInterrupt
        try:
            return advance(job, until, progress)
        finally:
            ended.release()

    monkeypatch.setattr(workers, "advance", watched)
    with pytest.raises(KeyboardInterrupt):
        run(episodes=10**14, n_jobs=2)
    assert ended.acquire(timeout=120)


def test_a_damaged_run_is_named_or_reads_the_same(tmp_path):
    run(out=tmp_path, seeds=1, visits=True)
    (path,) = (tmp_path / "runs").iterdir()
    whole, (original, _) = path.read_bytes(), files.read_run(path)
    flipped = [whole[:i] + bytes([whole[i] ^ 0x41]) + whole[i + 1 :] for i in range(0, len(whole), 5)]
    refused = []
    for content in [*flipped, *(whole[:i] for i in range(0, len(whole), 37))]:
        path.write_bytes(content)
        try:
            np.testing.assert_equal(vars(files.read_run(path)[0]), vars(original))
        except ValueError as error:
            refused.append(str(error))
    assert len(refused) > 0.8 * len(flipped)
    assert all(message.startswith(f"{path} is damaged") for message in refused)


def test_damaged_runs_are_named_together_and_played_again(tmp_path):
    expected = run(out=tmp_path, seeds=4)
    paths = sorted((tmp_path / "runs").iterdir())
    paths[0].write_bytes(b"")
    paths[2].write_bytes(paths[2].read_bytes()[:-99])
    named = f"(?s){paths[0].name} is damaged.*{paths[2].name} is damaged"
    with pytest.warns(UserWarning, match=named):
        others = load_results(tmp_path)
    assert (others.runs()["seed"].tolist(), [key.seed for key in others.missing]) == ([1, 3], [0, 2])
    with pytest.warns(UserWarning, match=named):
        assert run(out=tmp_path, seeds=4).reused == 2
    assert numbers(load_results(tmp_path)) == numbers(expected)


def test_newer_formats_are_named(tmp_path, monkeypatch):
    run(out=tmp_path)
    path = next((tmp_path / "runs").iterdir())
    outcome = files.read_run(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", 3)
        files.write_run(path, *outcome)
        run(out=tmp_path / "newer")
    for folder, name in [(tmp_path, path.name), (tmp_path / "newer", "experiment.json")]:
        with pytest.raises(ValueError, match=f"{name} has format 3.*upgrade"):
            load_results(folder)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format_version": 1}'])
def test_a_damaged_manifest_is_named_and_kept(text, tmp_path):
    (tmp_path / "experiment.json").write_text(text)
    with pytest.raises(ValueError, match=r"experiment\.json is damaged"):
        run(out=tmp_path)
    assert (tmp_path / "experiment.json").read_text() == text


def test_a_run_copied_from_another_experiment_is_named(tmp_path):
    run(out=tmp_path / "a")
    run(out=tmp_path / "b", regret="realized", seeds=[9])
    shutil.copytree(tmp_path / "b/runs", tmp_path / "a/runs", dirs_exist_ok=True)
    with pytest.raises(ValueError, match=r"belongs to another experiment.*\.9\."):
        load_results(tmp_path / "a")


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    def fill(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run(out=tmp_path)
    before = contents(tmp_path / "runs")
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill)
        with pytest.raises(OSError, match=r"cannot write .*\.npz: No space left"):
            run(out=tmp_path, seeds=4, n_jobs=2)
    assert contents(tmp_path / "runs") == before
    assert numbers(run(out=tmp_path, seeds=4)) == numbers(run(seeds=4))


def test_a_second_writer_is_refused(tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(ValueError, match="another process is writing"):
        run(out=tmp_path)


def test_labels_never_shape_paths(tmp_path):
    labels = ["../../up", "A", "a", "a/b", "a\\b", "CON", ".", "x" * 500, "河\n流", ""]
    run(agents=dict.fromkeys(labels, "random"), env={"/etc/..": "RiverSwim-v0"}, seeds=1, out=tmp_path / "out")
    names = {path.name.lower() for path in contents(tmp_path) if path.parent == tmp_path / "out/runs"}
    assert (len(names), len(contents(tmp_path)) - (tmp_path / "out/.lock").exists()) == (10, 11)
    assert load_results(tmp_path / "out").agents == labels
