"""The format reader for tables, which is the default for a file of no other format."""

import heapq
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from data_contracts.devices.export_grouping import Export, is_gyro_file
from data_contracts.devices.profiles import Profile
from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.readers.format_reader import FormatReader, ReadOptions, SampleStream
from data_contracts.readers.tabular.acceleration import (
    add_gravity,
    fill_idle_zeros,
    has_inverted_signs,
    negate_acceleration,
)
from data_contracts.readers.tabular.blocks import RowBlock, find_table_header, iter_row_blocks
from data_contracts.readers.tabular.clock_columns import convert_clock_columns
from data_contracts.readers.tabular.conversion import iter_sample_blocks
from data_contracts.readers.tabular.device_rows import select_device_rows
from data_contracts.readers.tabular.elapsed_time import ClockAnchors, find_start_in_path, read_time_log
from data_contracts.readers.tabular.header_detection import require_sensors, select_sensors
from data_contracts.readers.tabular.table_header import ROW_INDEX_COLUMN, TableHeader
from data_contracts.signals.raw_samples import SampleBlock, SensorName

_logger = logging.getLogger(__name__)


def open_table_stream(export: Export[InputFile], options: ReadOptions) -> SampleStream:
    """Open one table with all sensors, or an accelerometer table and a gyroscope table."""
    if options.start_ms is not None:
        # The start replaces the clock's origin, so its zone matters only for daylight saving.
        get_timezone = options.get_timezone
        options = replace(options, get_timezone=lambda day: get_timezone(day) or "UTC")
    header = find_table_header(export.path, options.profiles)
    profile = header.profile
    if not export.partner:
        header = _select_unpaired_sensors(export, header)
    elif profile.gyro_file:
        header = require_sensors(header, ("acc",))
    else:
        raise RefusedError(f"The name pairs the file with {export.partner.name}, but {profile.name} exports one file.")
    blocks = _correct_acceleration(_read_samples(export.path, header, options), export, profile, options)
    if export.partner:
        blocks = heapq.merge(blocks, _read_sensor_file(export.partner, "gyro", profile, options), key=_get_start_ms)
    return _date_elapsed_time(blocks, export, header, options) if header.is_elapsed else SampleStream(profile, blocks)


def _select_unpaired_sensors(export: Export[InputFile], header: TableHeader) -> TableHeader:
    """Allow one file of a pair only if it is the accelerometer's and its partner cannot be late or misnamed."""
    profile = header.profile
    if not profile.gyro_file or (not profile.has_shared_columns and {*profile.channels} <= {*header.names}):
        return select_sensors(header)
    is_acc_file = {*profile.acc.columns} <= {*header.names} and not is_gyro_file(export.path.path, profile)
    if not (is_acc_file and (export.is_complete or profile.gyro_optional)):
        raise RefusedError(
            f"Channels: the partner file is missing. Profile {profile.name} requires an accelerometer file and a "
            "gyroscope file in one directory, with the names that the app generates. If no gyroscope was recorded, "
            "zip the export, or set gyro_optional = true in a profile."
        )
    _logger.warning("%s has no gyroscope file, so only the accelerometer is read.", export.path.name)
    return select_sensors(header)


def _correct_acceleration(
    blocks: Iterable[SampleBlock], export: Export[InputFile], profile: Profile, options: ReadOptions
) -> Iterable[SampleBlock]:
    is_inverted = profile.metadata_file and has_inverted_signs(export.path, profile)
    if profile.gravity_file:
        if not export.time_log:
            raise RefusedError(
                f"Channels: {export.path.name} has gravity removed, and {profile.gravity_file}.csv is missing. "
                "Record gravity too."
            )
        blocks = add_gravity(blocks, _read_sensor_file(export.time_log, "acc", profile, options))
    if is_inverted:
        blocks = map(negate_acceleration, blocks)
    return fill_idle_zeros(blocks) if profile.idle_zeros else blocks


def _date_elapsed_time(
    blocks: Iterable[SampleBlock], export: Export[InputFile], header: TableHeader, options: ReadOptions
) -> SampleStream:
    profile = header.profile
    anchors = read_time_log(export.time_log) if export.time_log else None
    start_ms = options.start_ms if options.start_ms is not None else header.title.find_start_ms(options.get_timezone)
    if not anchors and start_ms is not None and header.clock_columns == [ROW_INDEX_COLUMN]:
        anchors = ClockAnchors([0], [start_ms])  # The start is that of the first row, even if it has no values.
    if anchors:
        return SampleStream(profile, (_apply_anchors(block, anchors) for block in blocks))
    if start_ms is None:
        start_ms = find_start_in_path(export.path.path, profile, options.get_timezone)
    return SampleStream(profile, blocks, has_relative_time=True, start_ms=None if start_ms is None else round(start_ms))


def _read_samples(file: InputFile, header: TableHeader, options: ReadOptions) -> Iterator[SampleBlock]:
    def open_blocks() -> Iterable[RowBlock]:
        blocks = select_device_rows(iter_row_blocks(file, header, options.block_bytes), header)
        return convert_clock_columns(blocks, header, options.get_timezone)

    return iter_sample_blocks(open_blocks, header)


def _read_sensor_file(
    file: InputFile, sensor: SensorName, profile: Profile, options: ReadOptions
) -> Iterator[SampleBlock]:
    try:
        yield from _read_samples(file, require_sensors(find_table_header(file, [profile]), (sensor,)), options)
    except RefusedError as error:
        raise RefusedError(f"{file.name}: {error}") from error


def _get_start_ms(block: SampleBlock) -> float:
    return min((sensor.time_ms[0] for sensor in block.sensors.values()), default=-math.inf)


def _apply_anchors(block: SampleBlock, anchors: ClockAnchors) -> SampleBlock:
    sensors = {name: replace(rows, time_ms=anchors.to_unix_ms(rows.time_ms)) for name, rows in block.sensors.items()}
    return replace(block, sensors=sensors)


TABLE_READER = FormatReader("table", "a table", lambda _: True, open_table_stream)
