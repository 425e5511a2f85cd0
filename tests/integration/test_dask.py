"""A Dask scheduler and two worker processes."""

import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from tests.support.flow_processes import start_nightly, wait_for_exit_code
from tests.support.servers import Server, find_free_port, get_executable_path, wait_until

pytestmark = pytest.mark.integration
distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
dask_executor = pytest.importorskip("flows.runner.dask_executor", reason="the dask extra is not installed")


@pytest.fixture
def cluster(prefect, tmp_path):
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    dask = get_executable_path("dask")
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [dask, "worker", address, *loopback, "--no-nanny", "--nthreads", "1"]
    with ExitStack() as stack:
        stack.enter_context(temporary_settings({PREFECT_API_URL: prefect}))
        cluster = SimpleNamespace(
            address=address,
            scheduler=stack.enter_context(Server(tmp_path / "scheduler", dask, "scheduler", "--port", port, *loopback)),
            cpu_worker=stack.enter_context(Server(tmp_path / "cpu", *worker, "--name", "cpu")),
            gpu_worker=stack.enter_context(Server(tmp_path / "gpu", *worker, "--name", "gpu", "--resources", "GPU=1")),
        )
        cluster.connect = lambda: distributed.Client(address, timeout=120, set_as_default=False)
        with cluster.connect() as client:
            client.wait_for_workers(2, timeout=120)
        yield cluster


def get_worker_names(client):
    return {address: worker["name"] for address, worker in client.scheduler_info()["workers"].items()}


def list_busy_workers(client):
    names = get_worker_names(client)
    return [names.get(address) for address, keys in client.processing().items() if keys]


def test_nightly_gives_reference_tables_on_dask_also_when_worker_is_killed(populated_pipeline, cluster, tmp_path):
    with cluster.connect() as client:
        with distributed.get_task_stream(client) as stream:
            assert wait_for_exit_code(start_nightly(populated_pipeline, dask_scheduler=cluster.address)) == 0
        assert populated_pipeline.read_results() == populated_pipeline.expected
        names = get_worker_names(client)
        executions = {(task["key"].split("-")[0], names[task["worker"]]) for task in stream.data}
        assert {name for stage, name in executions if stage.startswith(("encode", "infer"))} == {"gpu"}
        assert {name for _, name in executions} == {"gpu", "cpu"}
        load_counts = client.run(
            lambda: __import__("tasks.lake.model_registry").lake.model_registry._load_cached.cache_info().misses
        )
        assert set(load_counts.values()) == {1}

        populated_pipeline.lake = tmp_path / "second"
        run = start_nightly(populated_pipeline, dask_scheduler=cluster.address)
        wait_until(lambda: "cpu" in list_busy_workers(client))
        cluster.cpu_worker.kill()
        assert wait_for_exit_code(run) == 0
        assert populated_pipeline.read_results() == populated_pipeline.expected


@pytest.mark.parametrize(
    ("server_name", "expected_message"),
    [("gpu_worker", "has no GPU worker after timeout_s=3"), ("scheduler", "scheduler at .* was lost")],
)
def test_dask_executor_raises_connection_error_when_cluster_cannot_finish_task(
    cluster, caplog, server_name, expected_message
):
    with dask_executor.connect_to_cluster(cluster.address, worker_timeout_s=3) as executor:
        threading.Timer(2, getattr(cluster, server_name).kill).start()
        with pytest.raises(ConnectionError, match=expected_message):
            executor.run_concurrently(time.sleep, [(120,)], needs_gpu=True)
    if server_name == "gpu_worker":
        assert f"Waiting up to 3 s for a GPU worker to join {cluster.address}." in caplog.messages
