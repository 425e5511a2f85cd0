"""The maintenance flow: keep a lake compact."""

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from pydantic import NonNegativeInt

from flows.runner.deployment_paths import check_absolute_path
from flows.runner.flow_runner import format_run_name
from flows.runner.summary_text import format_maintenance_result
from flows.settings import document_options, load_options
from tasks.admin.maintenance import MaintenanceResult
from tasks.lake.layout import Lake
from tasks.prefect_tasks.lake import MAINTAIN
from tasks.storage.errors import StorageError
from tasks.storage.retries import open_with_retries


@flow(name="hls-har-maintenance", flow_run_name=format_run_name, persist_result=False)
@document_options
def maintenance(
    lake: str, keep_samples_days: NonNegativeInt | None = None, lock_timeout_s: float | None = None
) -> MaintenanceResult:
    """Compact and vacuum the tables, and delete unreferenced files and old models' posteriors.

    Args:
        keep_samples_days: Delete the samples of recordings that are older. A new model cannot be run on those.
            Default: keep all.
    """
    check_absolute_path("lake", lake)
    options = load_options(lake=lake, lock_timeout_s=lock_timeout_s)
    opened_lake = open_with_retries(Lake.from_location, lake, options.lock_timeout_s)
    result = MAINTAIN(opened_lake, keep_samples_days)
    get_run_logger().info("%s", format_maintenance_result(result))
    create_markdown_artifact(format_maintenance_result(result), "maintenance-summary")
    if result.mirror_error:
        raise StorageError(result.mirror_error)
    return result
