"""The device's settings, from `info.txt`."""

from dataclasses import dataclass

from data_contracts.readers.binary.header_fields import parse_fields, parse_number, parse_utc_offset_ms

_UNIX_EPOCH_TICKS = 621_355_968_000_000_000  # .NET ticks are 100 ns from the year 1.
_MAX_RATE_HZ = 1000
# For firmware that does not state the scale.
_COUNTS_PER_G_BY_SERIAL_PREFIX = {"NEO": 341, "MRA": 341, "CLE": 341, "MOS": 256, "TAS": 256}


@dataclass(frozen=True)
class DeviceInfo:
    """Each field is None if it is absent or invalid. Times are wall-clock seconds."""

    rate_hz: int | None
    counts_per_g: float | None
    utc_offset_ms: int | None
    start_s: int | None
    end_s: int | None  # No sample is later, but the last one may be much earlier.


def parse_device_info(content: bytes) -> DeviceInfo:
    """Parse `info.txt`, which is empty if the file is truncated."""
    fields = parse_fields(content)
    rate_hz = parse_number(fields.get("Sample Rate", "")) or 0
    default_counts_per_g = _COUNTS_PER_G_BY_SERIAL_PREFIX.get(fields.get("Serial Number", "")[:3])
    return DeviceInfo(
        rate_hz=round(rate_hz) if 1 <= rate_hz <= _MAX_RATE_HZ else None,
        counts_per_g=parse_number(fields.get("Acceleration Scale", "")) or default_counts_per_g,
        utc_offset_ms=parse_utc_offset_ms(fields.get("TimeZone", "")),
        start_s=_parse_ticks_s(fields.get("Start Date", "")),
        end_s=_parse_ticks_s(fields.get("Last Sample Time", "")) or _parse_ticks_s(fields.get("Download Date", "")),
    )


def _parse_ticks_s(text: str) -> int | None:
    ticks = parse_number(text) or 0
    return round((ticks - _UNIX_EPOCH_TICKS) / 1e7) if _UNIX_EPOCH_TICKS < ticks < 2 * _UNIX_EPOCH_TICKS else None
