"""Encode, infer and LBSA on a batch's units. Each reads what the previous one stored, and returns its failures."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from data_contracts.io.pipelining import iter_prefetched
from data_contracts.signals.gaps import find_sampled_intervals_ms
from data_contracts.signals.recording import Recording
from hls_models.blockwise import encode_blocks, fuse_blocks, infer_blocks
from tasks.activity.artifacts import ArtifactStore
from tasks.activity.batch import StageFailure
from tasks.activity.context import RunContext
from tasks.activity.tile_samples import merge_tile_samples
from tasks.execution.failures import describe_failure
from tasks.lake.array_store import SampleReader, SeriesReader, iter_recording_blocks, open_series_writer, write_series
from tasks.lake.attempts import Attempt
from tasks.sources.stretches import iter_stretch_blocks
from tasks.timeline.intervals import Interval, merge_intervals
from tasks.timeline.recordings import TILE_CONTEXT_MS, InferenceUnit


def encode_units(context: RunContext, units: Sequence[InferenceUnit]) -> list[StageFailure]:
    """From `samples/` to `features/`."""
    artifacts = context.artifacts

    def encode_unit(unit: InferenceUnit) -> None:
        signal_path = artifacts.get_signal_path(unit)
        motion_path = artifacts.get_motion_path(unit)
        if motion_path.is_file() and (signal_path.is_file() or artifacts.has_posteriors(unit)):
            return
        sampled_intervals: list[Interval] = []

        def iter_samples() -> Iterator[Recording]:
            for block in _load_samples(artifacts, unit):
                sampled_intervals.extend(map(Interval._make, find_sampled_intervals_ms(block).tolist()))
                yield block

        encoded = encode_blocks(iter_stretch_blocks(iter_samples()), artifacts.bundle, context.runtime)
        with open_series_writer(motion_path) as motion, open_series_writer(signal_path) as signal:
            for feature_blocks, motion_blocks in iter_prefetched(encoded):
                signal.append_blocks(feature_blocks)
                motion.append_blocks(motion_blocks)
            motion.add_footer("real_spans_ms", merge_intervals(sampled_intervals))

    return _map_units(context, "Encode", encode_unit, units)


def infer_units(
    context: RunContext, units: Sequence[InferenceUnit], scale: str, attempt: Attempt
) -> list[StageFailure]:
    """From `features/` to `posteriors/`, for one scale."""
    artifacts = context.artifacts

    def infer_unit(unit: InferenceUnit) -> None:
        if not (path := artifacts.get_posterior_path(unit, scale)).is_file():
            features = SeriesReader().open_series(artifacts.get_signal_path(unit))
            write_series(
                path, infer_blocks(features, artifacts.bundle, scale, context.runtime, after_chunk=attempt.check_active)
            )

    return _map_units(context, f"Infer {scale}", infer_unit, units)


def fuse_units(context: RunContext, units: Sequence[InferenceUnit]) -> list[StageFailure]:
    """From `posteriors/` to `fused/`."""
    artifacts = context.artifacts

    def fuse_unit(unit: InferenceUnit) -> None:
        if not (path := artifacts.get_fused_path(unit)).is_file():
            reader = SeriesReader()
            scales = artifacts.bundle.scale_names
            posteriors = {scale: reader.open_series(artifacts.get_posterior_path(unit, scale)) for scale in scales}
            write_series(path, fuse_blocks(posteriors, artifacts.bundle, artifacts.policy))

    return _map_units(context, "LBSA", fuse_unit, units)


def _map_units(
    context: RunContext, stage: str, function: Callable[[InferenceUnit], None], units: Sequence[InferenceUnit]
) -> list[StageFailure]:
    def process_unit(unit: InferenceUnit) -> StageFailure | None:
        try:
            function(unit)
        except Exception as error:
            return StageFailure(unit.user_id, describe_failure(stage, error, is_last_try=context.is_last_try), unit)
        return None

    return list(filter(None, context.map_parallel(process_unit, units, stage, lambda unit: unit.sample_count)))


def _load_samples(artifacts: ArtifactStore, unit: InferenceUnit) -> Iterable[Recording]:
    if not unit.tile:
        return iter_recording_blocks(artifacts.get_samples_path(unit.recordings[0]))
    interval = unit.tile.pad_by(TILE_CONTEXT_MS)
    recordings = [r for r in unit.recordings if r.has_gyroscope or not artifacts.bundle.requires_gyroscope]
    paths = map(artifacts.get_samples_path, recordings)
    return [merge_tile_samples([SampleReader().read_interval(path, interval) for path in paths])]
