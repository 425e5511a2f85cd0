"""The nightly flow: every new or changed file under a source, through to the lake's tables."""

from typing import Literal

from prefect import flow

from flows.runner.batch_loop import process_batches
from flows.runner.derived_outputs import refresh_derived_outputs
from flows.runner.flow_runner import FlowRunner, format_run_name, open_runner
from flows.settings import document_options, load_options
from hls_models import Runtime
from tasks.config.run_config import RunConfig, resolve_run_config
from tasks.config.run_description import describe_run_config
from tasks.execution.summary import RunSummary
from tasks.prefect_tasks import activity
from tasks.storage.retries import open_with_retries


@flow(name="hls-har-nightly", flow_run_name=format_run_name, persist_result=False)
@document_options
def nightly(
    source: str,
    lake: str,
    model: str | None = None,
    policy: str | None = None,
    profile: str | None = None,
    user_pattern: str | None = None,
    start: str | None = None,
    timezone: str | None = None,
    user_timezones: str | None = None,
    device: Literal["auto", "cpu", "cuda"] | None = None,
    precision: Literal["auto", "float32"] | None = None,
    dask_scheduler: str | None = None,
    max_refused_share: float | None = None,
    min_refused: int | None = None,
    lock_timeout_s: float | None = None,
    clock_timezone: str | None = None,
    cut_points_mg: str | None = None,
    valid_day_hours: float | None = None,
) -> RunSummary:
    """Turn every new or changed file under a source into activity records.

    Args:
        source: The directory of device exports: an absolute path or an s3:// URL.
    """
    options = load_options(
        lake=lake,
        model=model,
        policy=policy,
        profile=profile,
        user_pattern=user_pattern,
        start=start,
        timezone=timezone,
        user_timezones=user_timezones,
        device=device,
        precision=precision,
        dask_scheduler=dask_scheduler,
        max_refused_share=max_refused_share,
        min_refused=min_refused,
        lock_timeout_s=lock_timeout_s,
        clock_timezone=clock_timezone,
        cut_points_mg=cut_points_mg,
        valid_day_hours=valid_day_hours,
    )
    with open_runner("nightly", options) as runner:
        config = open_with_retries(resolve_run_config, options, source)
        return runner.monitor.finish_run(run_nightly(runner, config))


def run_nightly(runner: FlowRunner, config: RunConfig) -> RunSummary:
    """Run the stages of the nightly flow."""
    run_task = runner.executor.run_task
    listing = run_task(activity.DISCOVER, str(config.source), config.lake, config.reader)
    # Selecting a device imports torch, which would double the time of an idle run. Only `cuda` can be unavailable.
    runtime = runner.executor.select_runtime(config.options) if config.options.device == "cuda" else Runtime()
    context = run_task(activity.START_RUN, config, runtime, runner.execution, runner.flow_run_id)
    summary = RunSummary(config_notices=describe_run_config(config)) + run_task(activity.RECOVER_CRASHES, context)
    batches, skipped = run_task(activity.SELECT, context, listing)
    if batches:
        context = context.with_runtime(runner.executor.select_runtime(config.options))
    summary += skipped + process_batches(runner, context, batches)
    snapshot, derived = refresh_derived_outputs(runner, config.lake)
    summary += derived + run_task(activity.FIND_SIMILAR_USERS, config.lake, listing)
    return summary + RunSummary(outdated_recording_count=run_task(activity.COUNT_OUTDATED, context, snapshot))
