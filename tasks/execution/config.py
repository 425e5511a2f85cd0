"""Parameters of a run that never change its results."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from data_contracts.quality.contract import Contract, find_first_violation
from data_contracts.quality.expectation_suite import validate_batch
from tasks.execution.sizing import MAX_CONCURRENT_SAMPLE_COUNT

type Validator = Callable[[Sequence[object], Sequence[Contract]], list[str | None]]


def validate_directly(batch: Sequence[object], contracts: Sequence[Contract]) -> list[str | None]:
    """A `Validator` with the results of Great Expectations, without its start-up time."""
    return [find_first_violation(metrics, contracts) for metrics in batch]


@dataclass(frozen=True)
class ExecutionConfig:
    """A batch is one commit: large enough to make commits cheap, and small enough that a crash loses little work."""

    validator: Validator = validate_batch
    get_time_s: Callable[[], float] = time.time
    max_workers: int = 8  # Threads or processes within one task. The core count is also a limit.
    max_batch_size: int = 256  # Files, or stored recordings.
    max_batch_hours: float = 200  # The recording that reaches this limit is the last of its batch.
    max_process_count: int = 1  # A worker process imports the main module again, which a user's script may not allow.
    min_process_batch_size: int = 128  # A smaller batch does not repay the start of worker processes.

    def select_process_count(self, sample_counts: Sequence[float]) -> int:
        """Return the number of processes for a batch whose recordings have `sample_counts`."""
        if len(sample_counts) < self.min_process_batch_size or max(sample_counts) > MAX_CONCURRENT_SAMPLE_COUNT:
            return 1
        return min(self.max_process_count, self.max_workers)
