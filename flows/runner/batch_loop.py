"""The stages of one batch, which the nightly flow and the backfill share.

ingest -> validate -> plan -> encode -> infer (per scale) -> LBSA -> TRL -> measure -> publish
"""

from collections.abc import Sequence
from dataclasses import replace

from flows.runner.executors import Executor
from flows.runner.flow_runner import FlowRunner
from tasks.activity.batch import Batch, BatchPlan, DecodeResult, StageFailure, exclude_failures
from tasks.activity.context import RunContext
from tasks.activity.publishing.commit import CommitConflictError
from tasks.execution.failures import WorkerDiedError
from tasks.execution.progress import track_progress
from tasks.execution.summary import RunSummary
from tasks.lake.attempts import Attempt, open_attempt
from tasks.lake.file_versions import is_accepted
from tasks.prefect_tasks.activity import (
    BEGIN,
    ENCODE,
    INFER,
    INGEST,
    LBSA,
    MEASURE,
    PLAN,
    PUBLISH,
    RECORD_CRASH,
    TRL,
    VALIDATE,
)
from tasks.timeline.recordings import InferenceUnit

_MAX_COMMIT_CONFLICTS = 20


def process_batches(
    runner: FlowRunner, context: RunContext, batches: Sequence[Batch], end_percent: float = 100
) -> RunSummary:
    runner.monitor.start_phase(len(batches), end_percent)
    return sum((process_batch(runner, context, batch) for batch in track_progress(batches, "Batches")), RunSummary())


def process_batch(runner: FlowRunner, context: RunContext, batch: Batch) -> RunSummary:
    """Take `batch` through every stage, under a marker file by which a later run detects a crash."""
    executor = runner.executor
    context = replace(
        context,
        batch_number=runner.monitor.completed_batch_count + 1,
        process_count=context.execution.select_process_count(batch.estimate_sample_counts()),
    )
    with open_attempt(context.lake) as attempt:
        batch = executor.run_task(BEGIN, context, batch, attempt)
        try:
            ingested_batch, summary = _ingest_and_validate(executor, context, batch)
            summary += _compute_and_publish(executor, context, ingested_batch, attempt)
        except WorkerDiedError:
            summary = executor.run_task(RECORD_CRASH, context, batch)
    runner.monitor.complete_batch()
    return summary


def _ingest_and_validate(executor: Executor, context: RunContext, batch: Batch) -> tuple[Batch, RunSummary]:
    if not batch.pending_files:
        return batch, RunSummary()
    rows = executor.map_task(INGEST, context, batch.pending_files)
    validated_rows = executor.run_task(VALIDATE, context, rows)
    # A rejected file has no reliable date, so it is reported whatever a backfill's range is.
    included = [
        row for row in validated_rows if not is_accepted(row) or context.includes_time(row.result.metrics.start_ms)
    ]
    return replace(batch, pending_files=(), ingested_rows=included), RunSummary(
        deferred_file_count=len(batch.pending_files) - len(rows), out_of_range_file_count=len(rows) - len(included)
    )


def _compute_and_publish(executor: Executor, context: RunContext, batch: Batch, attempt: Attempt) -> RunSummary:
    """Plan, compute and publish. Two events restart this, and both reuse the stored arrays.

    A failure removes its files from the batch, which may select other versions. A commit conflict is optimistic
    concurrency control: another run changed the same users' recordings after the plan was made.
    """
    summary = RunSummary()
    conflict_count = 0
    while True:
        plan, units = executor.run_task(PLAN, context, batch)
        results, failures = _infer_and_decode(executor, context, plan, units, attempt)
        if results and not context.is_dry_run:
            results = executor.map_task(MEASURE, context, list(zip(plan.histories, results, strict=True)))
            failures = [result.failure for result in results if result.failure]
        if failures:
            batch, errors = exclude_failures(batch, failures)
            summary += RunSummary(failed=tuple(errors))
            continue
        try:
            return summary + executor.run_task(PUBLISH, context, batch, plan, results)
        except CommitConflictError as error:
            conflict_count += 1
            if conflict_count == _MAX_COMMIT_CONFLICTS:
                message = (
                    f"Batch {context.batch_number} was not committed after conflict_count={conflict_count}. {error}"
                )
                raise CommitConflictError(message) from error


def _infer_and_decode(
    executor: Executor, context: RunContext, plan: BatchPlan, units: Sequence[InferenceUnit], attempt: Attempt
) -> tuple[list[DecodeResult], list[StageFailure]]:
    """Infer `units` and decode. Where a workout reaches into adjacent recordings, expand to those and repeat."""
    histories = list(plan.histories)
    results: dict[str, DecodeResult] = {}
    while histories:
        if failures := _infer_units(executor, context, units, attempt):
            return [], failures
        results |= {result.user_id: result for result in executor.map_task(TRL, context, histories)}
        if failures := [result.failure for result in results.values() if result.failure]:
            return [], failures
        units = [unit for result in results.values() for unit in result.missing_units]
        histories = [history for history in histories if results[history.change.user_id].missing_units]
    return list(results.values()), []


def _infer_units(
    executor: Executor, context: RunContext, units: Sequence[InferenceUnit], attempt: Attempt
) -> list[StageFailure]:
    scales = [(scale, attempt) for scale in context.artifacts.bundle.scale_names]
    failures = executor.map_task(ENCODE, context, units, needs_gpu=True)
    failures += executor.map_task(INFER, context, _drop_failed(units, failures), scales, needs_gpu=True)
    return failures + executor.map_task(LBSA, context, _drop_failed(units, failures))


def _drop_failed(units: Sequence[InferenceUnit], failures: Sequence[StageFailure]) -> list[InferenceUnit]:
    failed_units = {failure.unit for failure in failures}
    return [unit for unit in units if unit not in failed_units]
