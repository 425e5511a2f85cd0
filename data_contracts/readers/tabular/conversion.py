"""Conversion of row blocks to samples in SI units."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_contracts.devices.profiles import Accelerometer, SensorColumns
from data_contracts.errors import RefusedError
from data_contracts.readers.tabular.blocks import RowBlock
from data_contracts.readers.tabular.table_header import TableHeader
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorSamples
from data_contracts.signals.recording import GRAVITY

type _Mask = NDArray[np.bool_]

_MAX_TIME_MS = 1e20  # Nanosecond timestamps must pass, so that the date contract reports them.
# Above any sensor's range in any unit. A larger value is typically a timestamp, from two concatenated lines.
_MAX_SENSOR_VALUE = 1e6
_MAX_DAMAGED_FRACTION = 0.05  # If more rows lack one sensor, that is the table's layout and not damage.
_MIN_EVENT_LOG_RUNS = 20  # A sensor that is absent from fewer runs of rows has dropouts.


def iter_sample_blocks(open_blocks: Callable[[], Iterable[RowBlock]], header: TableHeader) -> Iterator[SampleBlock]:
    """Convert the blocks of `open_blocks()`, whose clock columns are in milliseconds.

    Raises:
        RefusedError: After the last block, if the table or one of its columns has no number.
    """
    empty_columns = header.channels
    has_gyro_clock = None
    has_samples = False
    for block in open_blocks():
        if has_gyro_clock is None:
            has_gyro_clock = _is_gyro_clock_set(block, open_blocks, header)
        empty_columns = [name for name in empty_columns if not block.rows[name].is_finite().any()]
        samples = _convert_block(block, header, has_gyro_clock)
        has_samples = has_samples or any(np.isfinite(sensor.values).any() for sensor in samples.sensors.values())
        yield samples
    if has_gyro_clock is None:
        description = "gyroscope file" if header.sensor_names == ("gyro",) else "file"
        raise RefusedError(f"The {description} has a header but no samples. Export or upload it again.")
    if empty_columns and not _is_gyroscope_off(empty_columns, header):
        raise RefusedError(
            f"Channels: no number in column {', '.join(empty_columns)}. "
            "The sensor was off, or the values are not plain numbers such as -1234.5."
        )
    if not has_samples:
        raise RefusedError("Content: no row has a timestamp and all channels. Write them as plain numbers.")


def _is_gyroscope_off(empty_columns: list[str], header: TableHeader) -> bool:
    """Return whether `empty_columns` are the gyroscope's, and hold no values in an unsupported notation."""
    has_digits = any(character.isdigit() for name in empty_columns for character in header.get_first_value(name))
    return not has_digits and [empty_columns] == [list(sensor.columns) for sensor in header.sensors[1:]]


def _is_gyro_clock_set(
    first_block: RowBlock, open_blocks: Callable[[], Iterable[RowBlock]], header: TableHeader
) -> bool:
    """Return whether the gyroscope's own clock column has a time. Read ahead only if `first_block` has none."""

    def has_time(block: RowBlock) -> bool:
        return bool((block.rows[header.clock_columns[1]].to_numpy() > 0).any())

    return len(header.clock_columns) > 1 and (has_time(first_block) or any(map(has_time, open_blocks())))


def _convert_block(block: RowBlock, header: TableHeader, has_gyro_clock: bool) -> SampleBlock:
    rows = block.rows
    primary_ms = rows[header.clock_columns[0]].to_numpy()
    gyro_ms = rows[header.clock_columns[1]].to_numpy() if has_gyro_clock else primary_ms
    clocks = [primary_ms, gyro_ms][: len(header.sensors)]
    converted = [_convert_to_si(rows, sensor, header.profile.count_bits) for sensor in header.sensors]
    values = [sensor_values for sensor_values, _ in converted]
    is_blank = (primary_ms == 0) & np.isnan(gyro_ms)
    is_skipped = np.array([((time_ms == 0) | is_blank) & (not header.is_elapsed) for time_ms in clocks])
    is_invalid = np.array([np.isnan(sensor_values).any(axis=0) for sensor_values in values])
    has_time = np.array([np.abs(time_ms) < _MAX_TIME_MS for time_ms in clocks])
    if is_invalid.any():
        is_absent, is_independent = _find_absent_samples(rows, header, is_invalid, is_skipped)
        is_skipped |= is_absent & has_time.any(axis=0)
        is_invalid &= ~is_skipped
        # In a damaged line, the values that are parsable may be truncated or in the wrong columns.
        is_invalid |= is_invalid.any(axis=0) & (not is_independent)
        for sensor_values, mask in zip(values, is_invalid, strict=True):
            sensor_values[:, mask] = np.nan
    is_readable = (has_time | is_skipped).all(axis=0)
    sensors = {
        name: _select_rows(time_ms, sensor_values, mask)
        for name, time_ms, sensor_values, mask in zip(
            header.sensor_names, clocks, values, is_readable & ~is_skipped, strict=True
        )
        if mask.any()
    }
    counts = RowCounts(
        total=len(rows),
        unreadable=int(np.count_nonzero(~is_readable)),
        padding=int(np.count_nonzero(is_skipped.all(axis=0))),
        unwrapped_values=sum(unwrapped_count for _, unwrapped_count in converted),
        repeated_headers=block.repeated_header_count,
    )
    return SampleBlock(sensors, counts)


def _find_absent_samples(
    rows: pl.DataFrame, header: TableHeader, is_invalid: _Mask, is_padding: _Mask
) -> tuple[_Mask, bool]:
    """Return which rows are no sample of each sensor, and whether a sensor is valid without the other.

    Masks have shape (sensors, rows). A log with a row per event leaves the other sensors' cells empty, or NaN.
    """
    is_missing = ~is_padding & [
        np.all([np.isnan(rows[name].to_numpy()) for name in sensor.columns], axis=0) for sensor in header.sensors
    ]
    is_single = is_missing & ~is_invalid.all(axis=0)
    is_independent = bool(is_single.any(axis=0).mean() > _MAX_DAMAGED_FRACTION)
    run_counts = np.count_nonzero(is_missing[:, 1:] & ~is_missing[:, :-1], axis=1)
    if ((run_counts >= _MIN_EVENT_LOG_RUNS) & (is_missing.mean(axis=1) > _MAX_DAMAGED_FRACTION)).any():
        return is_missing, True
    is_empty = np.array([rows[sensor.columns[0]].is_null().to_numpy() for sensor in header.sensors])
    is_off = is_missing.all(axis=1, keepdims=True)
    return is_independent & (is_off | (is_single & is_empty)), is_independent


def _convert_to_si(
    rows: pl.DataFrame, sensor: SensorColumns, count_bits: int | None
) -> tuple[NDArray[np.float32], int]:
    """Return the values, with shape (3, rows) and NaN where unparsable, and the number of unsigned negative counts."""
    values = np.stack([rows[name].to_numpy() for name in sensor.required_columns], dtype=np.float32)
    values[~(np.abs(values) < _MAX_SENSOR_VALUE)] = np.nan
    unwrapped_count = 0
    if count_bits:
        modulus = 2**count_bits
        values[(values >= modulus) | (values < -modulus // 2)] = np.nan
        is_wrapped = values >= modulus // 2
        values[is_wrapped] -= modulus
        unwrapped_count = int(np.count_nonzero(is_wrapped))
    factors = sensor.to_si.astype(np.float32)[:, None]
    if not (isinstance(sensor, Accelerometer) and sensor.gravity):
        return np.asarray(values * factors), unwrapped_count
    # Apps that export gravity separately have an option for SI units and signs. The norm of gravity identifies it.
    is_si = np.abs(np.linalg.norm(values[3:], axis=0) - GRAVITY) < 1
    return np.asarray((values[:3] + values[3:]) * np.where(is_si, np.float32(1), factors)), unwrapped_count


def _select_rows(time_ms: NDArray[np.float64], values: NDArray[np.float32], mask: _Mask) -> SensorSamples:
    return SensorSamples(time_ms, values) if mask.all() else SensorSamples(time_ms[mask], values.compress(mask, axis=1))
