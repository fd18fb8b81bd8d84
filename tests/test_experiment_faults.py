"""Experiments on a cluster, through faults, and in a cache that is pruned."""

import errno
import shutil
from functools import partial
from pathlib import Path

import pytest
from experiments import ran, texts, toys_fixture, yard_fixture  # noqa: F401

import overlens
from overlens import extras
from overlens.api.steps import leaks
from overlens.api.steps.plan import Plan
from overlens.errors import LabelError, OutputError, OverlensError
from overlens.pipeline import cluster as crews
from overlens.pipeline.cache import Cache
from overlens.pipeline.spec import read_experiment
from overlens.pipeline.upkeep import Upkeep

TEXTS = ["ab", "abab", "ababab"]


def on(cluster, data=()):
    return partial(crews.cluster_crew, cluster=cluster, workers=None, data=data)


@pytest.fixture(scope="module")
def threads():
    """A client whose two workers are both in this process."""
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, processes=False, dashboard_address=None, **loopback) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_results_and_the_cache_of_a_local_run(yard, cluster):
    there = overlens.run(yard / "e.toml", cluster=cluster.address)
    assert overlens.run(yard / "e.toml")["ran"] == []
    here = overlens.run(yard / "e.toml", cache=yard / "other")
    assert there["runs"][0]["figures"] == here["runs"][0]["figures"]
    assert len({Path(summary["runs"][0]["models"][0]).read_bytes() for summary in (here, there)}) == 1


def test_an_error_crosses_from_a_worker_intact(yard, cluster):
    shutil.copy(yard / "check" / "7.png", yard / "ground" / "copy.png")
    with pytest.raises(LabelError, match=r"^check \(backgrounds.*7\.png is copy\.png.*backgrounds\.exclude"):
        overlens.run(yard / "e.toml", set={"synth.count": 2}, cluster=cluster.address)


def test_the_step_of_a_killed_worker_is_done_by_another(toys, tmp_path, cluster):
    shutil.copytree(tmp_path / "toys", cluster.folder / "toys")
    (tmp_path / "trap-once").touch()
    graph = toys(trap=str(tmp_path / "trap"))
    try:
        graph.run(on(cluster.address))
    finally:
        cluster.workers = [worker for worker in cluster.workers if worker.poll() is None]
        survivors = len(cluster.workers)
        cluster.add_worker()
        cluster.wait()
    assert (survivors, texts(graph)) == (1, TEXTS)
    assert not list((tmp_path / "c" / "drafts").iterdir())


def test_two_steps_never_share_a_process(toys, tmp_path, threads):
    toys().run(on(threads))
    assert (tmp_path / "calls").read_text() == "x.x."


def test_a_worker_that_is_unfit_is_named(toys, tmp_path, threads, monkeypatch):
    with pytest.raises(OverlensError, match=r"worker at tcp://127.*cannot see .*elsewhere"):
        toys().run(on(threads, [tmp_path / "elsewhere"]))
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "torch")
    with pytest.raises(OverlensError, match=r"worker at tcp://127.*needs torch"):
        toys().run(on(threads))
    assert not (tmp_path / "calls").exists()


def test_a_worker_must_share_the_cache_its_locks_and_the_libraries(tmp_path):
    def check(folder, lock, **versions):
        crews._Needs(Cache(folder), lock, (), crews._installed() | versions).check()

    with Upkeep(Cache(tmp_path / "c"), "").running() as lock:
        check(tmp_path / "c", lock)
        with pytest.raises(OverlensError, match=r"cannot see .*copy\."):
            check(tmp_path / "copy", lock)
        shutil.copytree(tmp_path / "c" / "runs", tmp_path / "copy" / "runs")
        with pytest.raises(OverlensError, match="locks"):
            check(tmp_path / "copy", lock)
        with pytest.raises(OverlensError, match=r"of torch, and this machine 1\.0"):
            check(tmp_path / "c", lock, torch="1.0")


def test_the_device_reaches_the_steps_that_run_a_network(yard):
    (trial,) = Plan(read_experiment(yard / "e.toml", {"train.device": "cuda"}), "cpu").trials
    assert trial["trainings"][0].arguments["train"]["device"] == "cpu"
    assert trial["score"].arguments["found"].arguments["device"] == "cpu"
    with pytest.raises(OverlensError, match="--device is 'tpu'"):
        overlens.run(yard / "e.toml", device="tpu")


def test_a_step_that_fills_the_disk_is_not_kept(toys, tmp_path):
    (tmp_path / "trap-full").touch()
    with pytest.raises(OSError, match="No space"):
        toys(trap=str(tmp_path / "trap")).run()
    assert not list((tmp_path / "c" / "drafts").iterdir())
    (tmp_path / "trap-full").unlink()
    graph = toys(trap=str(tmp_path / "trap"))
    assert (ran(graph), texts(graph)) == (["thrice", "twice"], TEXTS)


def test_a_full_disk_is_named(yard, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(leaks, "fingerprint", fail)
    with pytest.raises(OutputError, match=r"overlens-cache is full"):
        overlens.run(yard / "e.toml")


def test_what_a_killed_run_left_is_removed_and_nothing_else(toys, tmp_path):
    toys().run()
    left = [tmp_path / "c" / name for name in ("drafts/" + "a" * 24, "outputs/read-" + "b" * 24)]
    mine = [tmp_path / "c" / name for name in ("drafts/chapter", "outputs/my-figures", "runs/monday")]
    for folder in (*left, *mine):
        folder.mkdir()
    (marker := tmp_path / "c" / "runs" / ("c" * 24)).touch()
    (graph := toys()).run()
    assert not left[0].exists()
    assert not marker.exists()
    assert graph.upkeep.prune(graph.keys())["steps"] == 0
    assert [folder.exists() for folder in (left[1], *mine)] == [False, True, True, True]


def test_pruning_drops_only_what_no_experiment_uses(toys):
    def pruned(graph):
        graph.run()
        return (counts := graph.upkeep.prune(graph.keys())) and counts["steps"]

    (old := toys(times=4)).run()
    toys(times=5).run()
    toys(times=5, title="other").run()
    with toys(title="other").upkeep.running():
        assert pruned(toys()) is None
    assert toys().upkeep.unused(toys().keys())["steps"] == 1
    stale = toys(times=4, title="third")  # finds the step just before it goes
    assert pruned(toys()) == 1
    assert not old.done[old.steps[1]].folder.exists()
    assert [len(toys(times=times).pending) for times in (2, 4, 5)] == [0, 1, 0]
    assert ran(stale) == ["twice"]
    assert pruned(toys(title="other")) == 1
