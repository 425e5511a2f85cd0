"""The framing of `log.bin`: a separator, a type, a timestamp, a size, the payload and a checksum per record."""

import itertools
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from data_contracts.readers.binary.conversion import MAX_DURATION_S

ACTIVITY = 0
EVENT = 3
PARAMETERS = 21
SENSOR_SCHEMA = 24
SENSOR_DATA = 25
ACTIVITY2 = 26
FRAME_BYTES = 9

type LogRecord = tuple[int, int, bytes]  # Type, wall-clock second and payload. A tuple, because a week has a million.

_SEPARATOR = 0x1E
_HEADER = struct.Struct("<BBIH")
_MAX_RECORD_BYTES = FRAME_BYTES + 0xFFFF
_ZERO_PADDING = re.compile(rb"\0+")


@dataclass(frozen=True)
class DamagedSpan:
    """The bytes between two valid records, or after the last one."""

    byte_count: int
    record_type: int | None  # Set if the span has exactly the size that its first header states.
    is_truncation: bool = False  # The span is a record that the end of the log cuts short.


def iter_log_records(chunks: Iterable[bytes], declared_bytes: int) -> Iterator[LogRecord | DamagedSpan]:
    """Yield the records with a valid checksum, and the spans between them other than zero padding."""
    unpack_header = _HEADER.unpack_from
    buffer = b""
    buffer_offset = 0
    position = 0
    last_second = None
    damage_offset = None
    damage_header = b""
    for chunk in itertools.chain(_iter_joined_chunks(chunks), [b""]):
        buffer_offset += position
        buffer = buffer[position:] + chunk
        position = 0
        size = len(buffer)
        # With the cumulative XOR, the checksum of any span takes constant time.
        prefix_xor = b"\0" + np.bitwise_xor.accumulate(np.frombuffer(buffer, np.uint8)).tobytes()
        limit = size - _MAX_RECORD_BYTES if chunk else size
        while position < limit:
            if buffer[position] == _SEPARATOR and position + FRAME_BYTES <= size:
                _, record_type, second, payload_bytes = unpack_header(buffer, position)
                end = position + FRAME_BYTES + payload_bytes
                is_valid = end <= size and prefix_xor[position] ^ prefix_xor[end] == 0xFF
                # In a damaged span, one separator in 256 has a matching checksum by chance.
                if is_valid and (damage_offset is None or abs(second - (last_second or second)) <= MAX_DURATION_S):
                    if damage_offset is not None:
                        yield _build_damaged_span(damage_header, buffer_offset + position - damage_offset)
                        damage_offset = None
                    yield record_type, second, buffer[position + _HEADER.size : end - 1]
                    last_second = second
                    position = end
                    continue
            if damage_offset is None:
                if padding := _ZERO_PADDING.match(buffer, position):
                    position = padding.end()
                    continue
                damage_offset = buffer_offset + position
                damage_header = buffer[position : position + _HEADER.size]
            position = buffer.find(_SEPARATOR, position + 1) % (size + 1)
    log_bytes = buffer_offset + position
    tail_bytes = 0 if damage_offset is None else log_bytes - damage_offset
    if declared_bytes > log_bytes or 0 < tail_bytes < _parse_record_bytes(damage_header):
        yield DamagedSpan(tail_bytes + max(declared_bytes - log_bytes, 0), None, is_truncation=True)
    elif tail_bytes:
        yield _build_damaged_span(damage_header, tail_bytes)


def _iter_joined_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Join small chunks, because each one causes a pass over the longest possible record."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        if len(buffer) >= _MAX_RECORD_BYTES:
            yield bytes(buffer)
            buffer.clear()
    if buffer:
        yield bytes(buffer)


def _parse_record_bytes(header: bytes) -> int:
    return FRAME_BYTES + int.from_bytes(header[6:], "little") if header[0] == _SEPARATOR else 0


def _build_damaged_span(header: bytes, byte_count: int) -> DamagedSpan:
    return DamagedSpan(byte_count, header[1] if _parse_record_bytes(header) == byte_count else None)
