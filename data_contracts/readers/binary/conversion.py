"""Conversion of a binary parser's blocks to UTC and SI units, and the limit on a recording's duration."""

from collections.abc import Iterable, Iterator

import numpy as np

from data_contracts.errors import RefusedError
from data_contracts.quality.recording_contracts import MAX_RECORDING_DAYS
from data_contracts.readers.format_reader import ReadOptions, SampleStream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorSamples
from data_contracts.timing.timestamp_parsing import find_utc_offset_ms

MAX_DURATION_S = MAX_RECORDING_DAYS * 86_400


def build_sample_stream(blocks: Iterable[SampleBlock], options: ReadOptions, utc_offset_ms: int | None) -> SampleStream:
    """Return the stream of `blocks` under the first of `options.profiles`.

    Args:
        blocks: Wall-clock times, and values in the profile's units. The values are converted in place.
        utc_offset_ms: The offset of the wall clock. If None, that of the user's zone at the first sample.
    """
    return SampleStream(options.profiles[0], _convert_blocks(blocks, options, utc_offset_ms))


def check_duration(duration_s: float) -> None:
    """Raise `RefusedError` if `duration_s` of samples exceed the limit of one recording."""
    if duration_s > MAX_DURATION_S:
        raise RefusedError(f"The file exceeds the limit of {MAX_RECORDING_DAYS} days of samples. Split it.")


def _convert_blocks(
    blocks: Iterable[SampleBlock], options: ReadOptions, utc_offset_ms: float | None
) -> Iterator[SampleBlock]:
    profile = options.profiles[0]
    if utc_offset_ms is None and options.start_ms is not None:
        utc_offset_ms = 0  # The given start replaces the origin of the clock, so no zone is required.
    counts = RowCounts()
    has_acceleration = False
    for block in blocks:
        counts += block.counts
        has_acceleration |= "acc" in block.sensors
        sensors = {}
        for name, samples in block.sensors.items():
            if not (columns := profile.acc if name == "acc" else profile.gyro):
                continue
            if utc_offset_ms is None:
                utc_offset_ms = find_utc_offset_ms(samples.time_ms[0], options.get_timezone)
            values = np.multiply(samples.values, columns.to_si.astype(np.float32)[:, None], out=samples.values)
            sensors[name] = SensorSamples(samples.time_ms - utc_offset_ms, values)
        yield SampleBlock(sensors, block.counts)
    if not has_acceleration:
        raise RefusedError(
            f"The file has no readable accelerometer samples (unreadable={counts.unreadable}, "
            f"truncated={counts.truncated}). Check that the device recorded raw data, and download the file again."
        )
