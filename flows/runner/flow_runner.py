"""The services that a flow's stages run on. Tests construct a `FlowRunner` with their own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from prefect.runtime import deployment, flow_run

from data_contracts.errors import OptionError
from flows.runner.deployment_paths import check_absolute_path
from flows.runner.executors import Executor
from flows.runner.monitoring import RunMonitor
from tasks.config.options import Options
from tasks.execution.config import ExecutionConfig
from tasks.execution.process_pool import count_worker_processes
from tasks.storage.errors import translate_transient_errors

# Set by the command line, because a flow's parameters are the user's.
COMMAND_EXECUTION: ContextVar[ExecutionConfig] = ContextVar("command_execution")


@dataclass(frozen=True)
class FlowRunner:
    """One flow run's executor and monitor."""

    flow_run_id: str
    executor: Executor
    monitor: RunMonitor
    execution: ExecutionConfig = field(default_factory=ExecutionConfig)


@contextmanager
def open_runner(flow_name: str, options: Options, *, is_dry_run: bool = False) -> Iterator[FlowRunner]:
    """Build the runner of the current Prefect flow run, on this host or on the Dask cluster in `options`."""
    check_absolute_path("lake", options.lake)
    with translate_transient_errors(), ExitStack() as exit_stack:
        executor = Executor()
        if options.dask_scheduler:
            try:
                from flows.runner.dask_executor import connect_to_cluster
            except ModuleNotFoundError as error:
                raise OptionError(
                    "--dask-scheduler needs the dask extra: pip install distributed prefect-dask."
                ) from error
            executor = exit_stack.enter_context(connect_to_cluster(options.dask_scheduler))
        # A deployment's main module, like a command's, is safe to import again.
        default = ExecutionConfig(max_process_count=count_worker_processes() if deployment.id else 1)
        execution = COMMAND_EXECUTION.get(default)
        if options.dask_scheduler:
            execution = replace(execution, max_process_count=1)
        monitor = RunMonitor(flow_name, options, is_dry_run=is_dry_run)
        yield FlowRunner(str(flow_run.id), executor, monitor, execution)


def format_run_name() -> str:
    return f"{str(flow_run.flow_name).removeprefix('hls-har-')} {flow_run.scheduled_start_time:%Y-%m-%d %H:%M}"
