"""The encodings of samples and settings within the records of `log.bin`."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data_contracts.errors import RefusedError

_SCHEMA_HEADER = struct.Struct("<3H")  # Id, column count and row count.
_SCHEMA_COLUMN = struct.Struct("<BBBI16s")  # Flags, bit offset, bit size, scale and label.
_BIG_ENDIAN_FLAG = 1
_SIGNED_FLAG = 2
_PARAMETER = struct.Struct("<HHI")  # Address space, identifier and value.


@dataclass(frozen=True)
class PackedEncoding:
    """ACTIVITY and `activity.bin`: big-endian 12-bit counts in the order y, x, z."""

    counts_per_g: float
    row_bits = 36

    def decode(self, payloads: Sequence[bytes]) -> NDArray[np.float32]:
        """Return values of shape (3, rows) for `payloads`, which have equal lengths."""
        row_count = len(payloads[0]) * 8 // self.row_bits
        # Two rows fill 9 bytes, so a payload with an odd row count is padded to a whole pair.
        padding = bytes(-len(payloads[0]) % 9)
        octets = np.frombuffer(padding.join([*payloads, b""]), np.uint8).reshape(-1, 9).T.astype(np.uint16, order="C")
        # Each count is aligned to the top of 16 bits, so that the right shift extends its sign.
        aligned = np.empty((3, octets.shape[1], 2), np.uint16)
        for index in range(6):
            words = octets[index * 3 // 2] << 8 | octets[index * 3 // 2 + 1]
            aligned[(1, 0, 2)[index % 3], :, index // 3] = words << 4 * (index % 2)
        counts = aligned.view(np.int16).reshape(3, len(payloads), -1)[:, :, :row_count] >> 4
        return np.asarray(counts / np.float32(self.counts_per_g), np.float32).reshape(3, -1)


@dataclass(frozen=True)
class Column:
    """An integer in each row of a payload."""

    byte_offset: int
    dtype: str
    counts_per_unit: float


@dataclass(frozen=True)
class ColumnEncoding:
    """ACTIVITY2 and SENSOR_DATA: x, y and z are byte-aligned columns."""

    row_bits: int
    columns: tuple[Column, ...]

    def decode(self, payloads: Sequence[bytes]) -> NDArray[np.float32]:
        """Return values of shape (3, rows) for `payloads`, which consist of whole rows."""
        content = b"".join(payloads)
        row_bytes = self.row_bits // 8
        values = np.empty((3, len(content) // row_bytes), np.float32)
        for axis, column in zip(values, self.columns, strict=True):
            axis[:] = np.ndarray(len(axis), column.dtype, content, column.byte_offset, (row_bytes,))
            axis /= column.counts_per_unit
        return values


type Encoding = PackedEncoding | ColumnEncoding


def build_int16_encoding(counts_per_unit: float) -> ColumnEncoding:
    """Return the encoding of ACTIVITY2."""
    return ColumnEncoding(48, tuple(Column(2 * axis, "<i2", counts_per_unit) for axis in range(3)))


def parse_schema(payload: bytes, labels: Sequence[str]) -> ColumnEncoding | None:
    """Return the encoding of the columns `labels` in a SENSOR_SCHEMA, or None if it lacks one of them."""
    column_bytes = int.from_bytes(payload[2:4], "little") * _SCHEMA_COLUMN.size
    if len(payload) < _SCHEMA_HEADER.size + column_bytes:
        raise RefusedError(f"The GT3X file's SENSOR_SCHEMA is incomplete (size={len(payload)}). Download it again.")
    columns = {}
    row_bits = 0
    # The stated bit offset has only 8 bits, so the offsets are accumulated from the sizes.
    for flags, _, bit_count, scale, label in _SCHEMA_COLUMN.iter_unpack(payload[_SCHEMA_HEADER.size :][:column_bytes]):
        if bit_count not in (8, 16, 32):
            raise RefusedError(f"The GT3X file's SENSOR_SCHEMA has a column of {bit_count} bits; expected 8, 16 or 32.")
        dtype = f"{'>' if flags & _BIG_ENDIAN_FLAG else '<'}{'i' if flags & _SIGNED_FLAG else 'u'}{bit_count // 8}"
        columns[label.decode("latin-1").strip(" \0").casefold()] = Column(row_bits // 8, dtype, decode_float(scale))
        row_bits += bit_count
    if any(label.casefold() not in columns for label in labels):
        return None
    encoding = ColumnEncoding(row_bits, tuple(columns[label.casefold()] for label in labels))
    for column in encoding.columns:
        validate_scale(column.counts_per_unit)
    return encoding


def parse_parameters(payload: bytes) -> dict[tuple[int, int], int]:
    """Return the values of a PARAMETERS record by address space and identifier."""
    entries = _PARAMETER.iter_unpack(payload[: len(payload) - len(payload) % _PARAMETER.size])
    return {(address_space, identifier): value for address_space, identifier, value in entries}


def decode_float(bits: int) -> float:
    """Decode a signed 24-bit significand over 2^23, with a signed binary exponent in the top byte."""
    octets = bits.to_bytes(4)
    return int.from_bytes(octets[1:], signed=True) * 2.0 ** (int.from_bytes(octets[:1], signed=True) - 23)


def validate_scale(counts_per_unit: float | None) -> float:
    """Return `counts_per_unit`, or raise `RefusedError` if no sensor has that scale."""
    if counts_per_unit is None or not 1e-3 < abs(counts_per_unit) < 1e9:
        raise RefusedError(f"The GT3X file has no valid scale (counts_per_unit={counts_per_unit}). Download it again.")
    return counts_per_unit
