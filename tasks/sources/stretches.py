"""Where the two lower packages meet: from a parsed recording to the stretches that a model takes."""

import time
from collections.abc import Iterable, Iterator

from data_contracts.errors import RefusedError
from data_contracts.quality.contract import Contract, find_first_violation
from data_contracts.quality.recording_contracts import ModelRequirements, build_recording_contracts
from data_contracts.readers.export_reader import ParsedRecording
from data_contracts.signals.gaps import iter_interpolated_blocks, iter_interpolated_stretches
from data_contracts.signals.recording import Recording
from hls_models import Bundle, Policy, Record, Runtime, Series
from hls_models.core.paging import SeriesBlock
from hls_models.segmentation import segment_blocks
from tasks.config.model_selection import get_requirements


def build_stretches(recording: Recording) -> list[Series]:
    """Split `recording` at its long gaps, and interpolate the short ones."""
    return [Series(samples, start_ms) for start_ms, samples in iter_interpolated_stretches(recording)]


def iter_stretch_blocks(blocks: Iterable[Recording]) -> Iterator[SeriesBlock]:
    """Like `build_stretches`, for consecutive blocks of a recording."""
    next_ms = None
    for start_ms, samples in iter_interpolated_blocks(blocks):
        series = Series(samples, start_ms)
        yield SeriesBlock(series, starts_stretch=start_ms != next_ms)
        next_ms = series.last_ms + series.step_ms


def build_contracts(
    parsed: ParsedRecording, requirements: ModelRequirements, *, allow_relative_time: bool = False
) -> list[Contract]:
    """Build the contracts on `parsed`. With `allow_relative_time`, an undated recording may count from 0."""
    contracts = build_recording_contracts(parsed.profile, requirements, time.time_ns() // 1_000_000)
    is_undated = allow_relative_time and parsed.has_relative_time
    return [contract for contract in contracts if not (is_undated and contract.measure == "start_ms")]


def check_contracts(
    parsed: ParsedRecording, requirements: ModelRequirements, *, allow_relative_time: bool = False
) -> None:
    """Raise `RefusedError` for what the flows would quarantine."""
    contracts = build_contracts(parsed, requirements, allow_relative_time=allow_relative_time)
    if violation := find_first_violation(parsed.measures, contracts):
        raise RefusedError(violation)


def build_validated_stretches(
    parsed: ParsedRecording, requirements: ModelRequirements, *, allow_relative_time: bool = False
) -> list[Series]:
    """Apply `check_contracts`, and resample `parsed` into stretches in memory."""
    check_contracts(parsed, requirements, allow_relative_time=allow_relative_time)
    return build_stretches(parsed.resample())


def segment_recording(
    parsed: ParsedRecording, bundle: Bundle, policy: Policy | None, runtime: Runtime | None
) -> list[Record]:
    """Apply `check_contracts`, and return the records of `parsed`. An undated recording counts from 0."""
    check_contracts(parsed, get_requirements(bundle), allow_relative_time=True)
    return segment_blocks(iter_stretch_blocks(parsed.iter_blocks()), bundle, policy, runtime)
