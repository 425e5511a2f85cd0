"""Axivity CWA (AX3, AX6): a header, and then 512-byte sectors that each have a timestamp and a checksum."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data_contracts.devices.export_grouping import Export
from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.readers.binary.byte_streams import (
    iter_aligned_chunks,
    iter_content,
    measure_content_bytes,
    read_head,
)
from data_contracts.readers.binary.conversion import MAX_DURATION_S, build_sample_stream, check_duration
from data_contracts.readers.binary.sample_times import compute_sample_times_ms, estimate_periods_ms
from data_contracts.readers.format_reader import FormatReader, ReadOptions, SampleStream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorName, SensorSamples

type _Sectors = NDArray[np.void]

_PAYLOAD_BYTES = 480
_SECTOR = np.dtype([
    ("magic", "S2"), ("length", "<u2"), ("fraction", "<u2"), ("session_id", "<u4"), ("sequence_id", "<u4"),
    ("timestamp", "<u4"), ("scales", "<u2"), ("temperature", "<u2"), ("events", "u1"), ("battery", "u1"),
    ("rate_code", "u1"), ("packing", "u1"), ("timestamp_index", "<i2"), ("sample_count", "<u2"),
    ("payload", "u1", _PAYLOAD_BYTES), ("checksum", "<u2"),
])  # fmt: skip
_PACKED = 0x30
# By `packing`, whose top nibble is the axis count. The order of the sensors is gyroscope, accelerometer, magnetometer.
_SAMPLE_BYTES = {_PACKED: 4, 0x32: 6, 0x62: 12, 0x92: 18}
_FIRST_SECTOR_CHUNK_BYTES = 1 << 16


@dataclass(frozen=True)
class _Session:
    """The settings of the first valid sector."""

    session_id: int
    packing: int
    rate_hz: float

    @property
    def samples_per_sector(self) -> int:
        return _PAYLOAD_BYTES // _SAMPLE_BYTES[self.packing]


def _detect_cwa(file: InputFile) -> bool:
    head = read_head(file, 4)
    return head.startswith(b"MD") and _parse_header_bytes(head) % _SECTOR.itemsize == 0


def _parse_header_bytes(head: bytes) -> int:
    return int.from_bytes(head[2:4], "little") + 4


def _open_cwa_stream(export: Export[InputFile], options: ReadOptions) -> SampleStream:
    file = export.path
    header_bytes = min(_parse_header_bytes(read_head(file, 4)), 2 * _SECTOR.itemsize)
    session = _find_session(iter_content(file, _FIRST_SECTOR_CHUNK_BYTES, header_bytes))
    bytes_per_second = session.rate_hz / session.samples_per_sector * _SECTOR.itemsize
    content_bytes = measure_content_bytes(file, header_bytes + MAX_DURATION_S * bytes_per_second)
    check_duration((content_bytes - header_bytes) // _SECTOR.itemsize * session.samples_per_sector / session.rate_hz)
    # The header has a field for the UTC offset, but the format defines it as unused.
    blocks = _iter_blocks(iter_content(file, options.block_bytes, header_bytes), session)
    return build_sample_stream(blocks, options, utc_offset_ms=None)


def _find_session(chunks: Iterator[bytes]) -> _Session:
    for chunk in iter_aligned_chunks(chunks, _SECTOR.itemsize):
        sectors = np.frombuffer(chunk, _SECTOR, len(chunk) // _SECTOR.itemsize)
        if len(first := sectors[_validate_sectors(sectors)][:1]):
            return _Session(first["session_id"].item(), first["packing"].item(), _compute_rates_hz(first).item())
    raise RefusedError("The CWA file has no valid sector. Check that the device recorded, and download it again.")


def _iter_blocks(chunks: Iterator[bytes], session: _Session) -> Iterator[SampleBlock]:
    rows_per_sector = session.samples_per_sector
    pending = np.empty(0, _SECTOR)  # A sector's period depends on the start of the next one.
    for chunk in iter_aligned_chunks(chunks, _SECTOR.itemsize):
        if len(chunk) < _SECTOR.itemsize:
            yield SampleBlock({}, RowCounts(total=rows_per_sector, truncated=rows_per_sector))
            break
        sectors = np.frombuffer(chunk, _SECTOR)
        # Flash memory can retain sectors of an earlier session, which may be another person's.
        is_valid = _validate_sectors(sectors) & (sectors["session_id"] == session.session_id)
        is_valid &= sectors["packing"] == session.packing
        if not is_valid.all():
            yield SampleBlock({}, _count_invalid_rows(sectors[~is_valid], rows_per_sector))
            chunk = sectors[is_valid].tobytes()
        sectors = np.frombuffer(pending.tobytes() + chunk, _SECTOR)
        if len(sectors) > 1:
            yield _decode_sectors(sectors, len(sectors) - 1, session)
        pending = sectors[-1:]
    if len(pending):
        yield _decode_sectors(pending, 1, session)


def _view_words(sectors: _Sectors) -> NDArray[np.uint16]:
    return sectors.view("<u2").reshape(-1, _SECTOR.itemsize // 2)


def _validate_sectors(sectors: _Sectors) -> NDArray[np.bool_]:
    sample_bytes = np.select([sectors["packing"] == code for code in _SAMPLE_BYTES], list(_SAMPLE_BYTES.values()))
    used_bytes = sectors["sample_count"] * sample_bytes
    is_valid = (sectors["magic"] == b"AX") & (_view_words(sectors).sum(axis=1, dtype=np.uint16) == 0)
    is_valid &= (used_bytes > 0) & (used_bytes <= _PAYLOAD_BYTES) & (sectors["rate_code"] != 0)
    return np.asarray(is_valid & np.isfinite(_decode_timestamps_s(sectors["timestamp"])))


def _count_invalid_rows(sectors: _Sectors, rows_per_sector: int) -> RowCounts:
    words = _view_words(sectors)
    erased_rows = int(np.count_nonzero((words == 0).all(axis=1) | (words == 0xFFFF).all(axis=1))) * rows_per_sector
    row_count = len(sectors) * rows_per_sector
    return RowCounts(total=row_count, unreadable=row_count - erased_rows, padding=erased_rows)


def _compute_rates_hz(sectors: _Sectors) -> NDArray[np.float64]:
    return np.asarray(3200 / 2.0 ** (15 - (sectors["rate_code"] & 0x0F)))


def _decode_timestamps_s(packed: NDArray[np.uint32]) -> NDArray[np.float64]:
    """Decode the bit fields `YYYYYYMM MMDDDDDh hhhhmmmm mmssssss`. An invalid date gives NaN."""
    bits = packed.astype(np.int64)
    month = bits >> 22 & 0x0F
    hour = bits >> 12 & 0x1F
    minute = bits >> 6 & 0x3F
    second = bits & 0x3F
    months = np.datetime64("2000-01") + ((bits >> 26) * 12 + month - 1).astype("m8[M]")
    days = months.astype("M8[D]") + ((bits >> 17 & 0x1F) - 1).astype("m8[D]")
    is_valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    is_valid &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = days.astype(np.int64) * 86_400 + hour * 3600 + minute * 60 + second
    return np.asarray(np.where(is_valid, seconds, np.nan))


def _compute_starts_ms(sectors: _Sectors, rates_hz: NDArray[np.float64]) -> NDArray[np.float64]:
    # If its top bit is clear, `fraction` is a device id.
    fractions_s = np.where(sectors["fraction"] & 0x8000, (sectors["fraction"] & 0x7FFF) / 0x8000, 0)
    # For readers that ignore the fraction, the firmware subtracts its whole samples from `timestamp_index`.
    indices = sectors["timestamp_index"] + np.floor(fractions_s * np.floor(rates_hz))
    return np.asarray(_decode_timestamps_s(sectors["timestamp"]) * 1000 + (fractions_s - indices / rates_hz) * 1000)


def _decode_sectors(sectors: _Sectors, sector_count: int, session: _Session) -> SampleBlock:
    """Decode the first `sector_count` of `sectors`. A further sector only provides its start."""
    rates_hz = _compute_rates_hz(sectors)
    starts_ms = _compute_starts_ms(sectors, rates_hz)
    sample_counts = sectors["sample_count"].astype(np.int64)
    periods_ms = estimate_periods_ms(starts_ms, sample_counts, 1000 / rates_hz)
    sample_counts = sample_counts[:sector_count]
    time_ms = compute_sample_times_ms(starts_ms[:sector_count], sample_counts, periods_ms[:sector_count])
    sensors = {}
    for name, values in _decode_values(sectors[:sector_count], session).items():
        if len(time_ms) < values[0].size:
            values = values[:, np.arange(session.samples_per_sector) < sample_counts[:, None]]
        sensors[name] = SensorSamples(time_ms, values.reshape(3, -1))
    return SampleBlock(sensors, RowCounts(total=len(time_ms)))


def _decode_values(sectors: _Sectors, session: _Session) -> dict[SensorName, NDArray[np.float32]]:
    """Return arrays of shape (3, sectors, samples per sector), in g and deg/s."""
    payload = np.ascontiguousarray(sectors["payload"][:, : session.samples_per_sector * _SAMPLE_BYTES[session.packing]])
    g_per_count = (2.0 ** -(8.0 + (sectors["scales"] >> 13))).astype(np.float32)[:, None]
    if session.packing == _PACKED:
        return {"acc": _unpack_words(payload.view("<u4"), g_per_count)}
    counts = payload.view("<i2").reshape(len(sectors), session.samples_per_sector, -1).transpose(2, 0, 1)
    if len(counts) == 3:
        return {"acc": np.multiply(counts, g_per_count, order="C")}
    range_codes = sectors["scales"] >> 10 & 0x07
    ranges_dps = np.where(range_codes, 8000 / 2.0**range_codes, 2000).astype(np.float32)[:, None]
    return {
        "acc": np.multiply(counts[3:6], g_per_count, order="C"),
        "gyro": np.multiply(counts[:3], ranges_dps / 0x8000, order="C"),
    }


def _unpack_words(words: NDArray[np.uint32], g_per_count: NDArray[np.float32]) -> NDArray[np.float32]:
    """Decode `eezzzzzz zzzzyyyy yyyyyyxx xxxxxxxx`: three signed 10-bit counts and a binary exponent."""
    exponents = (words >> 30).view(np.int32)
    values = np.empty((3, *words.shape), np.float32)
    for axis in range(3):
        counts = (words << 22 - 10 * axis).view(np.int32)
        counts >>= 22
        counts <<= exponents
        values[axis] = counts
    values *= g_per_count
    return values


CWA_READER = FormatReader("cwa", "an Axivity CWA file", _detect_cwa, _open_cwa_stream)
