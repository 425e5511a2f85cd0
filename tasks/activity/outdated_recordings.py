"""Select the stored recordings that another model, policy or version of the metrics computed."""

from collections.abc import Collection
from datetime import date

import polars as pl

from data_contracts.errors import OptionError
from data_contracts.schemas import RECORDINGS
from tasks.activity.batch import Batch
from tasks.activity.context import RunContext
from tasks.config.backfill_filter import BackfillFilter
from tasks.lake.queries import find_unknown_users
from tasks.lake.snapshot import LakeSnapshot
from tasks.metrics.seconds import METRICS_VERSION, UNMEASURABLE_VERSION
from tasks.timeline.recordings import load_recording_infos


def count_outdated(context: RunContext, snapshot: LakeSnapshot) -> int:
    """Count the recordings that a backfill with the run's model and policy would recompute."""
    return int(_scan_outdated(context, snapshot).select(pl.len()).collect().item())


def list_outdated_batches(context: RunContext, listed_user_ids: Collection[str | None]) -> list[pl.DataFrame]:
    """Return rows of `recordings`, by month and then by user, so that a batch is close in time.

    Raises `OptionError` for a filtered user who is neither stored nor listed, because a typo would look like a user
    with nothing to do.
    """
    snapshot = LakeSnapshot(context.lake)
    user_ids = set((context.backfill_filter or BackfillFilter()).user_ids)
    if unknown := find_unknown_users(snapshot, user_ids.difference(listed_user_ids)):
        raise OptionError(f"The lake has no recording of the user {min(unknown)!r}.")
    columns = ["start_time", "end_time", "user_id", "recording_id", "samples_id", "sample_count", "^.*rate_hz$"]
    rows = _scan_outdated(context, snapshot).sort(pl.col("start_time").dt.truncate("1mo"), "user_id", "start_time")
    fraction = (pl.col("recorded_hours") / context.execution.max_batch_hours).clip(1 / context.execution.max_batch_size)
    rows = rows.select(
        *columns,
        *context.artifacts.model_version.to_row(),
        "metrics_version",
        batch=(fraction.cum_sum() - fraction).floor(),
    )
    return rows.collect().partition_by("batch", maintain_order=True)


def build_outdated_batch(context: RunContext, rows: pl.DataFrame) -> Batch:
    """Build a batch of those `rows` that the run's model can still decode."""
    return Batch(outdated_recordings=list(filter(context.artifacts.is_decodable, load_recording_infos(rows))))


def _scan_outdated(context: RunContext, snapshot: LakeSnapshot) -> pl.LazyFrame:
    backfill = context.backfill_filter or BackfillFilter()
    # By the UTC date of the first sample, as for source files, so that disjoint ranges divide the work.
    start_date = pl.col("start_time").dt.date()
    rows = snapshot.scan_table(RECORDINGS)
    rows = rows.filter(start_date.is_between(backfill.from_date or date.min, backfill.to_date or date.max))
    if backfill.user_ids:
        rows = rows.filter(pl.col("user_id").is_in(list(backfill.user_ids)))
    expected = context.artifacts.model_version.to_row()
    is_measured = pl.col("metrics_version").is_in([METRICS_VERSION, UNMEASURABLE_VERSION]).fill_null(False)
    return rows.filter(pl.any_horizontal(~is_measured, *(pl.col(name) != value for name, value in expected.items())))
