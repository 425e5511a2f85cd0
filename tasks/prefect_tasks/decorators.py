"""The retry policy and the run names of every task."""

from collections.abc import Callable
from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run

from tasks.lake.layout import Lake
from tasks.storage.errors import is_transient
from tasks.storage.retries import RETRY_DELAYS_S, log_retry


def define_task[**Parameters, Result](name: str) -> Callable[[Callable[Parameters, Result]], Task[Parameters, Result]]:
    """Make a function a task. The Prefect UI shows `name`, whatever the function is called."""
    settings: dict[str, Any] = {
        "name": name,
        "task_run_name": _format_run_name,
        # The ledger and the array names already say what is done.
        "cache_policy": NO_CACHE,
        "persist_result": False,
        "retries": len(RETRY_DELAYS_S),
        "retry_delay_seconds": list(RETRY_DELAYS_S),
        "retry_condition_fn": _should_retry,
    }
    return task(**settings)


def is_last_try() -> bool:
    """Return whether a task must now fail each file whose storage is unreachable, so that it blocks no other.

    If the whole lake is unreachable, this raises that error, instead of letting every file time out in turn.
    """
    if (task_run.run_count or 0) <= len(RETRY_DELAYS_S):
        return False
    for argument in task_run.parameters.values():
        if isinstance(lake := getattr(argument, "lake", None), Lake):
            lake.check_created()
    return True


def _should_retry(failed_task: Any, failed_run: Any, state: Any) -> bool:
    if not is_transient(state.data):
        return False
    log_retry(f"The task {failed_task.name}", state.data, failed_run.run_count - 1, RETRY_DELAYS_S)
    return True


def _format_run_name(parameters: dict[str, Any]) -> str:
    name = str(task_run.task_name).replace("_", " ")
    if "scale" in parameters:
        name += f"-{parameters['scale']}"
    batch_number = getattr(parameters.get("context"), "batch_number", 0)
    return f"{name} batch {batch_number}" if batch_number else name
