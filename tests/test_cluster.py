"""Prediction on a real Dask scheduler and its workers."""

import multiprocessing
import os
import shutil
import signal
import time
import weakref
from pathlib import Path

import pytest
from clusters import Processes
from five_tasks import KINDS, after, interrupt

from overlens.engine import cluster as connecting
from overlens.engine import dispatch, serving
from overlens.engine.cluster import ClusterError
from overlens.engine.stages import Stage
from overlens.errors import ImageryError
from overlens.links import public_name, whole_url

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(cluster):
    with distributed.Client(cluster.address, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("kind", KINDS)
def test_a_cluster_gives_the_local_result(runs, client, tmp_path, kind):
    assert runs(kind, tmp_path, cluster=client)[1] == runs.unbroken(kind)
    assert (client.futures, set(client.run(lambda: len(serving._held)).values())) == ({}, {0})


def test_the_stage_goes_once_to_each_worker_and_few_tasks_are_out(runs, client, tmp_path, monkeypatch):
    sent, out, run = [], [], client.run
    monkeypatch.setattr(
        client, "run", lambda f, *a, **k: sent.extend(k["workers"] if f is serving.receive else ()) or run(f, *a, **k)
    )
    runs("buildings", tmp_path, cluster=client, progress=lambda *_: out.append(len(client.futures)))
    assert sorted(sent) == sorted(client.nthreads())
    assert 0 < max(out) < len(out) / 2


def test_a_run_with_relative_paths_moves_between_this_machine_and_a_cluster(runs, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(runs.file.parent)
    inputs = {"scenes": runs.file.name, "model": runs.bright.name}
    for blocks, where in ((2, None), (14, cluster.address)):
        with pytest.raises(KeyboardInterrupt):
            runs("buildings", tmp_path, **inputs, cluster=where, progress=after(blocks, interrupt))
    summary, written = runs("buildings", tmp_path, **inputs)
    assert (summary["reused_blocks"] >= 14, written) == (True, runs.unbroken("buildings"))


def test_a_worker_that_does_not_see_the_scene_says_so(runs, client, tmp_path, monkeypatch):
    scene, wrap = tmp_path / "local.tif", serving.wrap
    shutil.copy(runs.file, scene)
    monkeypatch.setattr(serving, "wrap", lambda stage: (wrap(stage), scene.unlink())[0])
    with pytest.raises(ClusterError, match=r"does not see the same .*local\.tif"):
        runs("buildings", tmp_path, scenes=scene, cluster=client)


def test_an_array_needs_workers_that_share_this_machines_disk(runs, client, tmp_path, monkeypatch):
    array = {"scenes": runs.scene.pixels, "transform": runs.scene.transform, "crs": runs.scene.crs, "cluster": client}
    assert runs("buildings", tmp_path, **array)[0]["buildings"]
    wrap = serving.wrap
    monkeypatch.setattr(serving, "wrap", lambda stage: (wrap(stage), Path(stage.scenes[0][0].name).unlink())[0])
    with pytest.raises(ClusterError, match="in this program's memory"):
        runs("buildings", tmp_path / "again", **array)


def test_bad_input_on_a_worker_is_the_same_error(runs, client, tmp_path):
    file = runs.scene.save(tmp_path / "cut.tif", driver="COG", blocksize=128)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    with pytest.raises(ImageryError, match=r"cut\.tif cannot be read near column"):
        runs("buildings", tmp_path, scenes=file, cluster=client)


def test_another_version_on_a_worker_is_refused(runs, client, tmp_path, monkeypatch):
    run = client.run
    monkeypatch.setattr(client, "run", lambda _, **options: run(lambda: "another", **options))
    with pytest.raises(ClusterError, match="another version"):
        runs("buildings", tmp_path, cluster=client)


def fail_on(_, url):
    raise RuntimeError(f"no luck with {whole_url(url)}")


def test_a_worker_hides_the_signature_in_any_error_and_drops_an_abandoned_stage(monkeypatch, caplog):
    monkeypatch.setattr(serving, "_ABANDONED_S", 0.5)
    monkeypatch.setattr(serving.rasterio.env, "set_gdal_config", lambda *_: None)
    stage = Stage("", fail_on, [public_name("https://host.invalid/a.tif?sig=TOP-SECRET")], [1], [], 1)
    serving.receive("token", serving.wrap(stage))
    said = str(serving.perform("token", 0)), caplog.text
    assert all("no luck" in each and "TOP-SECRET" not in each for each in said)
    held, deadline = weakref.ref(serving._held["token"]), time.monotonic() + 20
    while held():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_workers_come_and_go(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(connecting, "_FIRST_WORKER_S", 0.2)
    monkeypatch.setattr(connecting, "_CONNECT_S", 3)
    with Processes(tmp_path, workers=0) as own:
        options = {"cluster": own.address}
        with pytest.raises(ClusterError, match="has no workers"):
            runs("buildings", tmp_path, **options)
        own.add_worker()
        own.wait()
        replace = after(2, lambda: (own.kill_worker(), own.add_worker()))
        assert runs("buildings", tmp_path, **options, progress=replace)[1] == runs.unbroken("buildings")

        monkeypatch.setattr(dispatch, "_PATIENCE_S", 1)
        monkeypatch.setattr(dispatch, "_CHECK_EVERY_S", 0.05)
        with pytest.raises(ClusterError, match="no workers left"):
            runs("buildings", tmp_path, **options, progress=after(2, own.kill_worker))

        def lose_scheduler(stage, done, total):
            own.scheduler.kill()
            while client.status != "closed":  # as when this process is busy between two stages
                time.sleep(0.05)

        monkeypatch.setattr(connecting, "_require_workers", lambda _: None)
        with (
            distributed.Client(own.address, timeout=3, set_as_default=False) as client,
            pytest.raises(ClusterError, match="connection to the cluster was lost"),
        ):
            runs("buildings", tmp_path, cluster=client, progress=lose_scheduler)
    monkeypatch.setattr(connecting, "_CONNECT_S", 0.2)
    with pytest.raises(ClusterError, match="No Dask scheduler answers"):
        runs("buildings", tmp_path, **options)
    assert runs("buildings", tmp_path)[0]["reused_blocks"] >= 2


def test_a_local_cluster_listens_on_loopback_only_and_leaves_ctrl_c_to_the_client(runs, tmp_path, capfd):
    import psutil

    def listening():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        hosts.update(c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN)
        for worker in multiprocessing.active_children() if os.name == "posix" else ():
            os.kill(worker.pid, signal.SIGINT)

    hosts = set()
    assert runs("buildings", tmp_path, cluster="local", progress=after(1, listening))[1] == runs.unbroken("buildings")
    assert hosts == {"127.0.0.1"}
    assert "Traceback" not in capfd.readouterr().err
