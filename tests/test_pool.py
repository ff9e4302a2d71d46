import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import distributed
import psutil
import torch

from ovascope import OvascopeError
from ovascope.batch.pool import Pool
from ovascope.batch.workers import Failure
from ovascope.core.progress import Progress, finish
from ovascope.features.devices import cores, keep_to_one_core


def test_the_next_job_is_prepared_while_one_has_the_device():
    second_is_ready, on_device, crowds = threading.Event(), set(), []

    def job(number):
        if number == 1:
            second_is_ready.set()
        yield Progress("Extracting", main=True)
        on_device.add(number)
        assert second_is_ready.wait(30)
        time.sleep(0.05)  # long enough for another to barge in
        crowds.append(len(on_device))
        on_device.remove(number)
        if number == 2:
            raise OvascopeError("bad slide")
        return number

    outcomes = finish(Pool(workers=1).run("All", [partial(job, number) for number in range(4)]))
    assert outcomes == [0, 1, Failure("bad slide"), 3] and crowds == [1] * 4


def test_cancelling_closes_the_running_jobs_and_starts_no_more():
    started, closed = [], []

    def job(number):
        started.append(number)
        try:
            while True:
                yield Progress("Extracting", 1, 2, main=True)
        finally:
            closed.append(number)

    batch = Pool(workers=1).run("All", [partial(job, number) for number in range(5)])
    next(progress for progress in batch if progress.done and len(started) == 2)
    batch.close()
    assert sorted(started) == sorted(closed) == [0, 1]


def test_one_core_for_a_thread_leaves_the_others_theirs():
    with ThreadPoolExecutor(1, initializer=keep_to_one_core) as lane, ThreadPoolExecutor(1) as other:
        assert [pool.submit(torch.get_num_threads).result() for pool in (lane, other)] == [1, cores()]


def test_workers_that_paused_for_memory_are_told_of_and_waited_for():
    def job():
        yield Progress("Extracting")
        return 7

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    workers = {0: {"cls": distributed.Worker, "options": {**local, "nthreads": 1, "memory_limit": "1 MB"}}}
    with distributed.SpecCluster(workers, {"cls": distributed.Scheduler, "options": local}) as running:
        worker = running.workers[0]
        while worker.status.name != "paused" or running.scheduler.running:
            time.sleep(0.02)
        batch = Pool(running.scheduler_address).run("All", [job])
        _, first, second = islice(batch, 3)
        assert "--memory-limit 0" in first.step and first.step == second.step
        assert first.announce and not second.announce and not second.total
        worker.memory_manager.memory_limit = 1 << 50
        assert finish(batch) == [7]


def test_no_worker_is_given_a_gpu_that_cuda_does_not_see(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0,-1,1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [env["CUDA_VISIBLE_DEVICES"] for env in Pool().environments(9, training=True)] == ["2", "0"]
    assert [env["CUDA_VISIBLE_DEVICES"] for env in Pool().environments(9, training=False)] == ["2", "0"] * 2


def test_a_worker_process_that_dies_costs_one_job():
    def job(number):
        yield Progress("Extracting", main=True)
        if number == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return number, os.environ["OMP_NUM_THREADS"], os.getpid()

    first, died, *rest = finish(Pool(device="cpu", workers=2).run("All", [partial(job, n) for n in range(4)]))
    assert "died" in died.message and [outcome[0] for outcome in (first, *rest)] == [0, 2, 3]
    assert all(pid != os.getpid() and not psutil.pid_exists(pid) for _, _, pid in (first, *rest))


def test_worker_processes_tell_their_progress_and_save_their_work_when_cancelled(tmp_path):
    def job(number):
        try:
            while True:
                yield Progress("Extracting", 1, 2, main=True)
                time.sleep(0.01)
        finally:
            (tmp_path / str(number)).touch()

    batch = Pool(device="cpu", workers=2).run("All", [partial(job, number) for number in range(5)])
    next(progress for progress in batch if progress.done == 1)
    batch.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]
