"""The context that every stage of one run receives. It holds paths and ids, and no arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from data_contracts.quality.contract import Contract
from data_contracts.quality.recording_contracts import build_recording_contracts
from hls_models import Runtime
from hls_models.inference import resolve_runtime
from tasks.activity.artifacts import ArtifactStore
from tasks.config.backfill_filter import BackfillFilter
from tasks.config.model_selection import get_requirements, resolve_model
from tasks.config.options import Options
from tasks.config.reader_config import ReaderConfig, save_reader_config
from tasks.config.run_config import RunConfig
from tasks.execution.config import ExecutionConfig
from tasks.execution.thread_pool import map_parallel
from tasks.lake import model_registry
from tasks.lake.layout import Lake
from tasks.lake.transaction import open_transaction


@dataclass(frozen=True)
class RunContext:
    """The first argument of each activity task."""

    lake: Lake
    artifacts: ArtifactStore
    reader: ReaderConfig
    runtime: Runtime
    execution: ExecutionConfig
    flow_run_id: str
    started_ms: int
    backfill_filter: BackfillFilter | None  # None in the nightly flow.
    is_dry_run: bool
    batch_number: int = 0
    process_count: int = 1  # Of the current batch. With 1, tasks use threads.
    is_last_try: bool = False  # Of the current task.

    def build_contracts(self, now_ms: int | None = None) -> dict[str, list[Contract]]:
        """Build each profile's contracts, by profile name, as of `now_ms` or the start of the run."""
        requirements = get_requirements(self.artifacts.bundle)
        now_ms = self.started_ms if now_ms is None else now_ms
        return {
            profile.name: build_recording_contracts(profile, requirements, now_ms) for profile in self.reader.profiles
        }

    def with_runtime(self, runtime: Runtime) -> RunContext:
        """Return a context that computes with `runtime`, and names its arrays by that precision."""
        runtime = resolve_runtime(self.artifacts.bundle, runtime)
        return replace(self, runtime=runtime, artifacts=replace(self.artifacts, precision=runtime.precision))

    def includes_time(self, unix_ms: int) -> bool:
        return not self.backfill_filter or self.backfill_filter.includes_time(unix_ms)

    def map_parallel[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str, size: Callable[[Item], float]
    ) -> list[Result]:
        """Run `function` on the run's threads. `size` estimates an item's sample count."""
        return map_parallel(function, items, label, size, self.execution.max_workers)


def start_run(
    config: RunConfig,
    runtime: Runtime,
    execution: ExecutionConfig,
    flow_run_id: str,
    backfill_filter: BackfillFilter | None = None,
    is_dry_run: bool = False,
) -> RunContext:
    """Create the lake if it is new, and store the run's model, policy and options in it."""
    with open_transaction(config.lake, create=True) as transaction:
        reference = model_registry.store_model(transaction, config.bundle, config.policy)
        if not is_dry_run:
            save_reader_config(transaction, config.reader, config.options, config.source)
            if not model_registry.read_current_model(config.lake):
                model_registry.set_current_model(transaction, reference)
            elif config.is_model_upgrade:
                # The run's own `policy` option does not become current.
                upgrade = model_registry.store_model(transaction, *resolve_model(Options(), config.lake))
                model_registry.set_current_model(transaction, upgrade)
    artifacts = ArtifactStore(config.lake, reference, runtime.precision)
    started_ms = round(execution.get_time_s() * 1000)
    return RunContext(
        config.lake, artifacts, config.reader, runtime, execution, flow_run_id, started_ms, backfill_filter, is_dry_run
    ).with_runtime(runtime)
