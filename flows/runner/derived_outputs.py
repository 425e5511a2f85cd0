"""The last stage of every flow: update what is derived from the tables."""

from flows.runner.flow_runner import FlowRunner
from tasks.execution.summary import RunSummary
from tasks.lake.layout import Lake
from tasks.lake.snapshot import LakeSnapshot
from tasks.prefect_tasks.lake import LOCAL_DATES, MIRROR, REPORT, SNAPSHOT


def refresh_derived_outputs(runner: FlowRunner, lake: Lake) -> tuple[LakeSnapshot, RunSummary]:
    """Update the local dates, `bi/`, the mirror and the report. Returns the snapshot that they were made from."""
    run_task = runner.executor.run_task
    snapshot, redated_count = run_task(LOCAL_DATES, lake)
    run_task(SNAPSHOT, snapshot)
    mirror_error = run_task(MIRROR, snapshot)
    run_task(REPORT, snapshot)
    runner.monitor.link_report(lake.report_path)
    return snapshot, RunSummary(redated_recording_count=redated_count, mirror_error=mirror_error or "")
