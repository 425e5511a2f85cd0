"""Interpretation of the records of `log.bin` as seconds of samples, including those of idle sleep."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from data_contracts.devices.profiles import Profile
from data_contracts.readers.binary.conversion import check_duration
from data_contracts.readers.binary.gt3x import log_records
from data_contracts.readers.binary.gt3x.device_info import DeviceInfo
from data_contracts.readers.binary.gt3x.log_records import DamagedSpan, LogRecord
from data_contracts.readers.binary.gt3x.payloads import (
    ColumnEncoding,
    Encoding,
    PackedEncoding,
    build_int16_encoding,
    decode_float,
    parse_parameters,
    parse_schema,
    validate_scale,
)
from data_contracts.signals.raw_samples import RowCounts, SensorName

_ACCEL_SCALE_KEY = (0, 55)
_FEATURE_ENABLE_KEY = (1, 2)
_SLEEP_MODE_FLAG = 4
_RESET_EVENT = b"\x01"
_SLEEP_START_EVENT = b"\x08"
_IMU_RATE_HZ = 100
_MAX_IMU_LAG_S = 2  # The IMU's last record before idle sleep may precede the primary accelerometer's.
_INFO_TOLERANCE_S = 86_400  # The download time comes from the computer's clock, which may be in another zone.


class SampleSecond(NamedTuple):
    """One second of one sensor."""

    sensor: SensorName
    second: int
    rate_hz: int
    row_count: int  # Of `payload`. It is less than `rate_hz` if the second is incomplete.
    encoding: Encoding
    payload: bytes
    is_idle: bool = False  # The second consists of `rate_hz` copies of the last row of `payload`.


class LogParser:
    """The state that the records of one log accumulate."""

    def __init__(self, info: DeviceInfo, profile: Profile) -> None:
        self._info = info
        self._labels: dict[SensorName, tuple[str, ...]] = {"acc": profile.acc.columns}
        if profile.gyro:
            self._labels["gyro"] = profile.gyro.columns
        self._counts_per_g = info.counts_per_g
        self._activity_encodings: dict[int, Encoding] = {}
        self._schemas: dict[bytes, dict[SensorName, ColumnEncoding]] = {}
        self._is_acc_from_imu = False
        self._latest: dict[SensorName, SampleSecond] = {}
        self._record_bytes: dict[int, int] = {}
        self._duration_s = 0
        self._is_sleep_enabled = True
        self._sleep_start_s: int | None = None  # Set from a sleep event until the samples resume.
        self._is_interrupted = False  # Since the latest samples, there is evidence of a gap other than idle sleep.

    @property
    def bytes_per_second(self) -> int:
        """The size of one second's records of samples, or 0 before the first."""
        return sum(self._record_bytes.values())

    def iter_seconds(self, records: Iterable[LogRecord | DamagedSpan]) -> Iterator[SampleSecond | RowCounts]:
        """Yield each second of samples, and the counts of the rows that are lost."""
        second = 0
        for record in records:
            if isinstance(record, DamagedSpan):
                yield from self._iter_sleep_until(second)
                yield self._count_lost_rows(record)
                continue
            record_type, second, payload = record
            if record_type == log_records.ACTIVITY2 or record_type == log_records.ACTIVITY:
                if len(payload) <= 1:  # A USB connection, which stops the recording.
                    yield from self._iter_sleep_until(second)
                    self._is_interrupted = True
                elif not self._is_acc_from_imu:
                    yield from self._accept(record, "acc", self._get_activity_encoding(record_type), payload)
            elif record_type == log_records.SENSOR_DATA:
                if (encodings := self._schemas.get(payload[:2])) is None:
                    yield RowCounts(total=_IMU_RATE_HZ, unreadable=_IMU_RATE_HZ)
                for sensor, encoding in (encodings or {}).items():
                    yield from self._accept(record, sensor, encoding, payload[2:])
            elif record_type == log_records.EVENT:
                if payload == _SLEEP_START_EVENT:
                    self._sleep_start_s = second
                self._is_interrupted |= payload == _RESET_EVENT
            elif record_type == log_records.PARAMETERS:
                self._apply_parameters(parse_parameters(payload))
            elif record_type == log_records.SENSOR_SCHEMA:
                self._apply_schema(payload)
        yield from self._iter_sleep_until(second)

    def _apply_parameters(self, parameters: dict[tuple[int, int], int]) -> None:
        self._counts_per_g = decode_float(parameters.get(_ACCEL_SCALE_KEY, 0)) or self._counts_per_g
        self._activity_encodings.clear()
        self._is_sleep_enabled = bool(parameters.get(_FEATURE_ENABLE_KEY, _SLEEP_MODE_FLAG) & _SLEEP_MODE_FLAG)

    def _apply_schema(self, payload: bytes) -> None:
        encodings = {
            sensor: encoding for sensor, labels in self._labels.items() if (encoding := parse_schema(payload, labels))
        }
        self._schemas[payload[:2]] = encodings
        self._is_acc_from_imu |= "acc" in encodings

    def _get_activity_encoding(self, record_type: int) -> Encoding:
        if record_type not in self._activity_encodings:
            build_encoding = PackedEncoding if record_type == log_records.ACTIVITY else build_int16_encoding
            self._activity_encodings[record_type] = build_encoding(validate_scale(self._counts_per_g))
        return self._activity_encodings[record_type]

    def _accept(
        self, record: LogRecord, sensor: SensorName, encoding: Encoding, rows: bytes
    ) -> Iterator[SampleSecond | RowCounts]:
        record_type, second, payload = record
        row_count, extra_bits = divmod(len(rows) * 8, encoding.row_bits)
        if extra_bits >= 8 or not row_count:
            yield self._count_lost_rows(DamagedSpan(log_records.FRAME_BYTES + len(payload), record_type))
            return
        self._record_bytes[record_type] = log_records.FRAME_BYTES + len(payload)
        if sensor == "acc":
            if (latest := self._latest.get(sensor)) and second > latest.second + 1:
                yield from self._iter_idle_seconds(second)
            # After a step back in time, the next step forward may only be the return from a wrong timestamp.
            self._is_interrupted = latest is not None and second < latest.second
            # A second's record is written at its end, so the last one before a sleep may follow the event.
            if self._sleep_start_s is not None and second > self._sleep_start_s:
                self._sleep_start_s = None
            self._duration_s += 1
            check_duration(self._duration_s)
        # The IMU has its own oscillator, so its row count varies.
        rate_hz = row_count if record_type == log_records.SENSOR_DATA else max(row_count, self._info.rate_hz or 0)
        self._latest[sensor] = SampleSecond(sensor, second, rate_hz, row_count, encoding, rows)
        yield self._latest[sensor]

    def _iter_sleep_until(self, end_s: int) -> Iterator[SampleSecond]:
        """Fill a sleep that an event has started, and that no samples follow."""
        if self._sleep_start_s is not None:
            yield from self._iter_idle_seconds(end_s)

    def _iter_idle_seconds(self, end_s: int) -> Iterator[SampleSecond]:
        """Repeat the latest samples up to `end_s`, if the gap is idle sleep."""
        if not (acc := self._latest.get("acc")) or end_s <= acc.second + 1 or not self._is_idle_gap(acc.second, end_s):
            return
        self._duration_s += end_s - acc.second - 1
        check_duration(self._duration_s)
        active = [latest for latest in self._latest.values() if latest.second >= acc.second - _MAX_IMU_LAG_S]
        for second in range(acc.second + 1, end_s):
            for latest in active:
                if second > latest.second:
                    self._latest[latest.sensor] = latest._replace(second=second, is_idle=True)
                    yield self._latest[latest.sensor]

    def _is_idle_gap(self, start_s: int, end_s: int) -> bool:
        if self._is_interrupted:
            return False
        is_asleep = self._sleep_start_s is not None
        if self._info.start_s is None or self._info.end_s is None:
            return is_asleep
        is_in_range = (
            self._info.start_s - _INFO_TOLERANCE_S <= start_s and end_s <= self._info.end_s + _INFO_TOLERANCE_S
        )
        # Older firmware logs no sleep events.
        return is_in_range and (is_asleep or self._is_sleep_enabled)

    def _count_lost_rows(self, span: DamagedSpan) -> RowCounts:
        # The size identifies a record of samples even if its type is the damaged byte.
        type_by_size = {size: record_type for record_type, size in self._record_bytes.items()}
        record_type = type_by_size.get(span.byte_count, span.record_type)
        if record_type not in (None, log_records.ACTIVITY, log_records.ACTIVITY2, log_records.SENSOR_DATA):
            return RowCounts()
        self._is_interrupted = True
        latest = self._latest.get("acc")
        rate_hz = latest.rate_hz if latest else self._info.rate_hz or _IMU_RATE_HZ
        if record_type is None:
            row_count = math.ceil(span.byte_count / (self.bytes_per_second or span.byte_count)) * rate_hz
        else:
            row_count = _IMU_RATE_HZ if record_type == log_records.SENSOR_DATA else rate_hz
        if span.is_truncation:
            return RowCounts(total=row_count, truncated=row_count)
        return RowCounts(total=row_count, unreadable=row_count)
