"""The format reader for GT3X files."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from data_contracts.devices.export_grouping import Export
from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.readers.binary.byte_streams import iter_aligned_chunks
from data_contracts.readers.binary.conversion import MAX_DURATION_S, build_sample_stream, check_duration
from data_contracts.readers.binary.gt3x.archive import ACTIVITY_NAME, Gt3xArchive, detect_gt3x, open_archive
from data_contracts.readers.binary.gt3x.device_info import DeviceInfo, parse_device_info
from data_contracts.readers.binary.gt3x.log_parser import LogParser, SampleSecond
from data_contracts.readers.binary.gt3x.log_records import iter_log_records
from data_contracts.readers.binary.gt3x.payloads import PackedEncoding, validate_scale
from data_contracts.readers.binary.sample_times import compute_sample_times_ms
from data_contracts.readers.format_reader import FormatReader, ReadOptions, SampleStream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorName, SensorSamples

_UNCALIBRATED = re.compile(rb'"isCalibrated"\s*:\s*"?false', re.IGNORECASE)
_SIZE_PROBE_INDEX = 100  # By then, the parser has seen each type of record with samples.
_ROW_BYTES = 6  # Converts `block_bytes` to rows, which also bounds a block of idle sleep.


def _open_gt3x_stream(export: Export[InputFile], options: ReadOptions) -> SampleStream:
    return SampleStream(options.profiles[0], _iter_converted_blocks(export.path, options))


def _iter_converted_blocks(file: InputFile, options: ReadOptions) -> Iterator[SampleBlock]:
    with open_archive(file, options.block_bytes) as archive:
        if _UNCALIBRATED.search(archive.calibration):
            raise RefusedError(
                "The GT3X file has uncalibrated samples (isCalibrated=false in calibration.json). "
                "Export it as raw CSV with ActiGraph's software."
            )
        info = parse_device_info(archive.info)
        if archive.data_name == ACTIVITY_NAME:
            blocks = _iter_activity_blocks(archive, info)
        else:
            if (info.end_s or 0) - (info.start_s or np.inf) > MAX_DURATION_S:
                _check_log_duration(file, info, options)
            records = iter_log_records(archive.data_chunks, archive.data_bytes)
            blocks = _iter_log_blocks(LogParser(info, options.profiles[0]).iter_seconds(records), options.block_bytes)
        yield from build_sample_stream(blocks, options, info.utc_offset_ms).blocks


def _check_log_duration(file: InputFile, info: DeviceInfo, options: ReadOptions) -> None:
    """Confirm a long duration in `info` before decoding, because its end may be that of a late download."""
    parser = LogParser(info, options.profiles[0])
    with open_archive(file, options.block_bytes) as archive:
        # The size suffices unless much of the time is idle sleep, which the parser checks as it goes.
        for index, _ in enumerate(parser.iter_seconds(iter_log_records(archive.data_chunks, archive.data_bytes))):
            if index == _SIZE_PROBE_INDEX and parser.bytes_per_second:
                check_duration(archive.data_bytes / parser.bytes_per_second)


def _iter_log_blocks(items: Iterable[SampleSecond | RowCounts], block_bytes: int) -> Iterator[SampleBlock]:
    pending: dict[SensorName, list[SampleSecond]] = {"acc": [], "gyro": []}
    row_count = 0
    for item in items:
        if isinstance(item, RowCounts):
            yield SampleBlock({}, item)
            continue
        pending[item.sensor].append(item)
        row_count += item.rate_hz
        if row_count * _ROW_BYTES >= block_bytes:
            yield _decode_block(pending)
            pending = {"acc": [], "gyro": []}
            row_count = 0
    yield _decode_block(pending)


def _decode_block(seconds_by_sensor: dict[SensorName, list[SampleSecond]]) -> SampleBlock:
    sensors = {name: _decode_seconds(seconds) for name, seconds in seconds_by_sensor.items() if seconds}
    return SampleBlock(sensors, RowCounts(total=len(sensors["acc"].time_ms) if "acc" in sensors else 0))


def _decode_seconds(seconds: Sequence[SampleSecond]) -> SensorSamples:
    parts = []
    get_layout = attrgetter("rate_hz", "row_count", "encoding", "is_idle")
    for (rate_hz, row_count, encoding, is_idle), group in itertools.groupby(seconds, get_layout):
        values = encoding.decode([second.payload for second in group])
        parts.append(np.repeat(values[:, row_count - 1 :: row_count], rate_hz, axis=1) if is_idle else values)
    starts_ms = np.array([second.second for second in seconds]) * 1000.0
    row_counts = np.array([second.rate_hz if second.is_idle else second.row_count for second in seconds])
    periods_ms = 1000 / np.array([second.rate_hz for second in seconds])
    return SensorSamples(compute_sample_times_ms(starts_ms, row_counts, periods_ms), np.hstack(parts))


def _iter_activity_blocks(archive: Gt3xArchive, info: DeviceInfo) -> Iterator[SampleBlock]:
    """Read the older layout, in which the samples are contiguous from the start date."""
    if info.rate_hz is None or info.start_s is None:
        raise RefusedError(
            f"The GT3X file has an {ACTIVITY_NAME}, but no info.txt with 'Sample Rate' and 'Start Date'. "
            "It may be truncated. Download it again."
        )
    encoding = PackedEncoding(validate_scale(info.counts_per_g))
    check_duration(archive.data_bytes * 8 // encoding.row_bits / info.rate_hz)
    first_row = 0
    for chunk in iter_aligned_chunks(archive.data_chunks, 2 * encoding.row_bits // 8):
        row_count, extra_bits = divmod(len(chunk) * 8, encoding.row_bits)
        if row_count:
            time_ms = info.start_s * 1000 + np.arange(first_row, first_row + row_count) * (1000 / info.rate_hz)
            yield SampleBlock({"acc": SensorSamples(time_ms, encoding.decode([chunk]))}, RowCounts(total=row_count))
            first_row += row_count
        if extra_bits >= 8:
            yield SampleBlock({}, RowCounts(total=1, truncated=1))


GT3X_READER = FormatReader("gt3x", "an ActiGraph GT3X file", detect_gt3x, _open_gt3x_stream)
