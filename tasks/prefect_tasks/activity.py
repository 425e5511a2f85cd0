"""One task per activity stage, in the order of a run. Tasks take batches and paths, never arrays."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from prefect import Task

from tasks.activity import discovery, inference, ingestion, outdated_recordings, planning
from tasks.activity.context import RunContext, start_run
from tasks.activity.decoding.decoder import decode_histories
from tasks.activity.measuring import measure_histories
from tasks.activity.publishing import commit, crash_recovery
from tasks.execution.process_pool import map_in_processes
from tasks.prefect_tasks.decorators import define_task, is_last_try


def _define_item_task[Result](
    name: str, stage: Callable[..., list[Result]], *, uses_device: bool = False
) -> Task[..., list[Result]]:
    """Make a task of `stage(context, items, ...)`, which handles each item independently."""

    @functools.wraps(stage)
    def run_stage(context: RunContext, items: Sequence[object], /, *arguments: object) -> list[Result]:
        context = replace(context, is_last_try=is_last_try())
        # Threads can also divide one item, such as the history of a batch's only user.
        if not 1 < context.process_count <= len(items) or (uses_device and context.runtime.device == "cuda"):
            return stage(context, items, *arguments)
        return map_in_processes(functools.partial(stage, context), items, arguments, name, context.process_count)

    return define_task(name)(run_stage)


DISCOVER = define_task("discover")(discovery.discover_exports)
START_RUN = define_task("start_run")(start_run)
RECOVER_CRASHES = define_task("recover_crashes")(crash_recovery.recover_crashed_runs)
SELECT = define_task("select")(discovery.select_batches)
FIND_OUTDATED = define_task("find_outdated")(outdated_recordings.list_outdated_batches)
CHECK_STORED = define_task("check_stored")(outdated_recordings.build_outdated_batch)
BEGIN = define_task("begin")(ingestion.start_attempt)
INGEST = _define_item_task("ingest", ingestion.ingest_files)
VALIDATE = define_task("validate")(ingestion.validate_rows)
PLAN = define_task("plan")(planning.plan_inference)
ENCODE = _define_item_task("encode", inference.encode_units, uses_device=True)
INFER = _define_item_task("infer", inference.infer_units, uses_device=True)
LBSA = _define_item_task("lbsa", inference.fuse_units)
TRL = _define_item_task("trl", decode_histories)
MEASURE = _define_item_task("measure", measure_histories)
PUBLISH = define_task("publish")(commit.publish_batch)
RECORD_CRASH = define_task("record_crash")(crash_recovery.record_crashed_batch)
COUNT_OUTDATED = define_task("count_outdated")(outdated_recordings.count_outdated)
FIND_SIMILAR_USERS = define_task("find_similar_users")(discovery.find_similar_users)
