"""Tasks on a Dask cluster. Its workers need the package, and the same access to the source, the lake and Prefect."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, cast, override

from distributed import KilledWorker
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect_dask.client import PrefectDaskClient

from data_contracts.errors import HlsHarError
from flows.runner.executors import Arguments, Executor
from hls_models import Runtime
from tasks.config.options import Options
from tasks.execution.failures import WorkerDiedError

_logger = logging.getLogger(__name__)

_GPU_RESOURCE = "GPU"
_WORKER_TIMEOUT_S = 300.0
_POLL_INTERVAL_S = 1.0


class ClusterUnavailableError(HlsHarError, ConnectionError):
    """The Dask scheduler does not respond, or has no worker that can run a task."""

    code = "cluster_unavailable"


class DaskExecutor(Executor):
    """Distributes `map_task`. If any worker declares a GPU, only such workers get the tasks that need one."""

    def __init__(self, client: Any, address: str, worker_timeout_s: float) -> None:
        self._client = client
        self._address = address
        self._worker_timeout_s = worker_timeout_s
        self._wait_for_worker(needs_gpu=False)
        self._has_gpus = any(
            _GPU_RESOURCE in worker["resources"] for worker in self._list_workers(needs_gpu=False).values()
        )

    @override
    def select_runtime(self, options: Options) -> Runtime:
        self._wait_for_worker(needs_gpu=True)
        workers = list(self._list_workers(needs_gpu=True))
        device = "cpu" if options.device == "auto" and not self._has_gpus else options.device
        runtimes = set(self._client.run(Runtime.choose, device, options.precision, workers=workers).values())
        return runtimes.pop() if len(runtimes) == 1 else Runtime("cpu", "float32")

    @override
    def count_workers(self, *, needs_gpu: bool) -> int:
        return max(len(self._list_workers(needs_gpu=needs_gpu)), 1)

    @override
    def run_concurrently(self, task: Any, calls: Sequence[Arguments], *, needs_gpu: bool) -> list[Any]:
        resources = {_GPU_RESOURCE: 1} if needs_gpu and self._has_gpus else None
        try:
            futures = [self._client.submit(task, *arguments, resources=resources) for arguments in calls]
            return [self._wait_for_result(future, needs_gpu=needs_gpu) for future in futures]
        except KilledWorker as error:
            raise WorkerDiedError(str(error)) from error
        except (CancelledError, ClosedClientError, CommClosedError) as error:
            raise self._build_disconnection_error() from error

    def _wait_for_result(self, future: Any, *, needs_gpu: bool) -> Any:
        """Dask itself would wait without a timeout for a task that no worker can run."""
        while not future.done():
            with suppress(TimeoutError):
                future.exception(timeout=_POLL_INTERVAL_S)
            if not future.done():
                self._wait_for_worker(needs_gpu=needs_gpu)
        return future.result()

    def _wait_for_worker(self, *, needs_gpu: bool) -> None:
        if self._list_workers(needs_gpu=needs_gpu):
            return
        worker_type = "GPU worker" if needs_gpu and self._has_gpus else "worker"
        _logger.warning("Waiting up to %g s for a %s to join %s.", self._worker_timeout_s, worker_type, self._address)
        deadline = time.monotonic() + self._worker_timeout_s
        while not self._list_workers(needs_gpu=needs_gpu):
            if time.monotonic() >= deadline:
                raise ClusterUnavailableError(
                    f"The Dask scheduler at {self._address} has no {worker_type} after "
                    f"timeout_s={self._worker_timeout_s:g}. Start one, and run again."
                )
            time.sleep(_POLL_INTERVAL_S)

    def _build_disconnection_error(self) -> ClusterUnavailableError:
        return ClusterUnavailableError(
            f"The connection to the Dask scheduler at {self._address} was lost. Restart it, and run again."
        )

    def _list_workers(self, *, needs_gpu: bool) -> dict[str, Any]:
        if self._client.status != "running":
            raise self._build_disconnection_error()
        try:
            workers: dict[str, Any] = self._client.scheduler_info(n_workers=-1)["workers"]
        except OSError as error:
            raise self._build_disconnection_error() from error
        if self._client.status != "running":  # The call does not raise if the connection is lost meanwhile.
            raise self._build_disconnection_error()
        if needs_gpu and self._has_gpus:
            return {address: worker for address, worker in workers.items() if _GPU_RESOURCE in worker["resources"]}
        return workers


@contextmanager
def connect_to_cluster(address: str, worker_timeout_s: float = _WORKER_TIMEOUT_S) -> Iterator[DaskExecutor]:
    """Connect to the scheduler at `address`. Each wait for an eligible worker ends after `worker_timeout_s`."""
    # Without the URL, each worker would start an embedded Prefect server of its own.
    with get_client(sync_client=True) as prefect, temporary_settings({PREFECT_API_URL: str(prefect.api_url)}):
        try:
            client = cast(Any, PrefectDaskClient)(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterUnavailableError(f"No Dask scheduler responds at {address} ({error}).") from error
        with client:
            yield DaskExecutor(client, address, worker_timeout_s)
