"""A batch of many short files, in real worker processes."""

import multiprocessing
import os
import signal

import psutil
import pytest

from tasks.execution.process_pool import count_worker_processes, map_in_processes
from tasks.storage.errors import is_transient
from tests.support.exports import build_huawei_export
from tests.support.flow_processes import raise_throttling_error, start_command
from tests.support.lake_scenarios import compute_reference_results, write_mixed_inbox
from tests.support.servers import wait_until

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(count_worker_processes() == 1, reason="This host uses threads."),
]


class ExitWhenUnpickled:
    def __reduce__(self):
        return os._exit, (1,)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_processes_give_the_results_of_threads_after_a_worker_died(pipeline):
    write_mixed_inbox(pipeline)
    for index in range(8):
        pipeline.write_source_file(f"user{index}.txt", build_huawei_export(seed=2 + index))
    expected = compute_reference_results(pipeline)
    pipeline.configure_execution(max_process_count=2, max_workers=2, min_process_batch_size=1)

    crashed = pipeline.with_lake("crashed")
    crashed.execution = pipeline.execution
    crashed.executor.hooks["encode"] = lambda stage, context, units: stage(context, [*units, ExitWhenUnpickled()])
    assert {"The process died" in failure.reason for failure in crashed.run_nightly().failed} == {True}
    assert not crashed.read_activities()

    def kill_idle_worker_and_run(stage, *arguments):
        (worker, *_) = multiprocessing.active_children()
        worker.kill()
        return stage(*arguments)

    pipeline.executor.hooks["encode"] = kill_idle_worker_and_run
    assert len(pipeline.run_nightly().quarantined) == 1
    assert pipeline.read_results() == expected


def test_throttling_in_a_worker_is_still_transient():
    with pytest.raises(OSError, match="Try later") as raised:
        map_in_processes(raise_throttling_error, [1, 2], (), "test", 2)
    assert is_transient(raised.value)


@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_stopped_command_leaves_no_child_process(pipeline, signal_number):
    for index in range(pipeline.execution.min_process_batch_size):
        pipeline.write_source_file(f"user{index}.txt", build_huawei_export([("wave", 10)], seed=index))
    run = start_command("run", pipeline.inbox, "--lake", pipeline.lake, "--model", pipeline.model)
    wait_until(lambda: any(pipeline.lake.glob("samples/*/*.parquet")))
    children = psutil.Process(run.pid).children(recursive=True)
    assert len(children) > count_worker_processes()
    (os.killpg if signal_number == signal.SIGINT else os.kill)(run.pid, signal_number)
    _, stderr = run.communicate(timeout=120)
    assert run.returncode != 0
    assert "Traceback" not in stderr
    wait_until(lambda: all(map(has_exited, children)), timeout_s=30)
