import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest

from hazemap.errors import HazemapError
from hazemap_pipelines import workers
from hazemap_pipelines.workers import Workers
from tests.processes import running, wait_for
from tests.production.clusters import cluster


def process_after(seconds):
    time.sleep(seconds)
    return os.getpid()


def test_a_cluster_starts_only_for_work_that_repays_it(monkeypatch):
    with Workers() as pool:
        pool.count = 2
        assert set(pool.map(process_after, [0] * 20)) == {os.getpid()}
        monkeypatch.setattr(workers, "_START_UP_SECONDS", 0.1)
        processes = list(pool.map(process_after, [0.05] * 10))
    assert len(processes) == 10 and processes[0] == os.getpid() != processes[-1]


def has_imported(name):
    return name in sys.modules


def test_expected_work_starts_the_cluster_and_a_begun_task_runs_beside_later_ones(tmp_path):
    with Workers() as pool:
        pool.count = 2
        pool.expect(1, "wave")
        assert pool.begin(os.getpid)() == os.getpid()
        pool.expect(100, "wave")
        waiting = pool.begin(partial(wait_for, (tmp_path / "sign").exists))
        list(pool.map(Path.touch, [tmp_path / "sign"]))
        waiting()
        assert all(pool.map(has_imported, ["wave"] * 4))
        with pytest.raises(ZeroDivisionError):
            pool.begin(partial(divmod, 1, 0))()


def test_a_scheduler_without_workers_and_one_that_dies_end_in_a_message(monkeypatch):
    monkeypatch.setattr(workers, "_POLL_SECONDS", 0.2)
    monkeypatch.setattr(workers, "_PATIENCE_SECONDS", 0.3)
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    with impatient, cluster(0) as (address, (scheduler,)), Workers(None, address) as pool:
        with pytest.raises(HazemapError, match="has no workers"):
            list(pool.map(abs, [1]))
        monkeypatch.setattr(workers, "_PATIENCE_SECONDS", 600)
        threading.Timer(0.5, scheduler.kill).start()
        with pytest.raises(HazemapError, match="has gone away"):
            list(pool.map(abs, [1]))


def test_a_clusters_worker_needs_one_thread_and_the_same_release(monkeypatch):
    with cluster(1, threads=2) as (address, _), Workers(None, address) as pool:
        with pytest.raises(HazemapError, match=r"has 2 threads.*--nthreads 1"):
            list(pool.map(abs, [1]))
        monkeypatch.setattr(workers, "release", lambda: "0.0.1")
        with pytest.raises(HazemapError, match=r"Install 0\.0\.1 there"):
            list(pool.map(abs, [1]))


def test_a_container_starts_no_more_workers_than_its_quota(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 3)
    monkeypatch.setattr("dask.system.cpu_count", lambda: 1)
    monkeypatch.setattr(workers, "_START_UP_SECONDS", 0.01)
    with Workers() as pool:
        assert len(set(pool.map(process_after, [0.05] * 12)) - {os.getpid()}) == 1


@pytest.mark.parametrize(("count", "advised"), [(0, False), (None, False), (1, True)])
def test_fewer_workers_are_advised_only_if_there_were_some(count, advised):
    with pytest.raises(HazemapError, match="The memory ran out") as raised, Workers(count) as pool:
        list(pool.map(bytearray, [2**62]))
    assert ("--workers" in str(raised.value)) == advised


@pytest.mark.parametrize(("stop", "count"), [(signal.SIGINT, 1), (signal.SIGTERM, 0)])
def test_a_stopped_run_leaves_no_traceback_and_no_process(fresh, stop, count):
    command = [sys.executable, "-m", "hazemap_service", "--log-json", "run", "--workers", count]
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with running(*command, cwd=fresh, stderr=subprocess.PIPE, text=True, **options) as run:
        wait_for(lambda: run.poll() is not None or any(fresh.glob("features.zarr/aod/c*")))
        children = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, stop)  # to the whole group, as a terminal or systemd sends it
        lines = run.communicate(timeout=120)[1].splitlines()
    assert run.returncode == 128 + stop
    assert {json.loads(line)["level"] for line in lines} <= {"info"}
    assert len(children) >= count
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 10)
