"""Record in the ledger the files on which a process or a worker died."""

from collections.abc import Sequence
from dataclasses import replace

from tasks.activity.batch import Batch
from tasks.activity.context import RunContext
from tasks.activity.publishing.commit import publish_ledger_rows
from tasks.execution.summary import FileError, RunSummary
from tasks.lake import attempts
from tasks.lake.file_versions import LedgerRow, PendingFile, Reason, Rejected
from tasks.lake.reason_codes import ReasonCode

_MAX_CRASH_COUNT = 3


def recover_crashed_runs(context: RunContext) -> RunSummary:
    """Mark the files of runs that died as failed."""
    summary = RunSummary()
    for files in attempts.iter_abandoned_batches(context.lake):
        # This run is about to retry the failed ones, and reports them then.
        summary += replace(_record_crashed_files(context, files), failed=())
    return summary


def record_crashed_batch(context: RunContext, batch: Batch) -> RunSummary:
    """Mark a batch that killed its workers as failed."""
    errors = (FileError(f"recording {r.recording_id}", "Workers died on its batch.") for r in batch.outdated_recordings)
    return _record_crashed_files(context, batch.pending_files) + RunSummary(failed=tuple(errors))


def _record_crashed_files(context: RunContext, files: Sequence[PendingFile]) -> RunSummary:
    if len(files) == 1:  # Only a crash while a file was alone counts against it.
        files = [replace(files[0], crash_count=files[0].crash_count + 1)]
    return publish_ledger_rows(context, [LedgerRow(file, Rejected(_describe_crash(file))) for file in files])


def _describe_crash(file: PendingFile) -> Reason:
    if file.crash_count < _MAX_CRASH_COUNT:
        return Reason(ReasonCode.CRASHED, "The process died while working on it. The next run tries it alone.")
    return Reason(
        ReasonCode.CRASH_LIMIT,
        f"The process crashed {file.crash_count} times on this file, perhaps for lack of memory. "
        "Split it, or touch it to have it tried again.",
    )
