"""Empatica Avro (EmbracePlus): an Avro container whose records each hold about 30 minutes of every sensor.

fastavro decodes the records. The container is split here, because `fastavro.reader` trusts a block's stated size,
decompresses without a bound and stops at the first damaged block.
"""

import io
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import fastavro
import numpy as np
from fastavro.schema import SchemaParseException

from data_contracts.devices.export_grouping import Export
from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.readers.binary.byte_streams import iter_content, iter_delimited_records, read_head
from data_contracts.readers.binary.conversion import build_sample_stream, check_duration
from data_contracts.readers.format_reader import FormatReader, ReadOptions, SampleStream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorName, SensorSamples

_MAGIC = b"Obj\x01"
_SYNC_BYTES = 16
_MAX_HEADER_BYTES = 1 << 18
_MAX_BLOCK_BYTES = 16 << 20  # After decompression. 30 minutes take about 1 MB.
_FIELD_BY_SENSOR: dict[SensorName, str] = {"acc": "accelerometer", "gyro": "gyroscope"}
_MAX_RANGE_RAD_S = 100  # A gyroscope's full scale is at most 70 rad/s, and at least 125 deg/s.
_MIN_RATE_HZ = 1e-3
_DECODING_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError, RecursionError),
    *(SchemaParseException, zlib.error),
)


@dataclass(frozen=True)
class _Container:
    schema: Any
    is_deflated: bool
    sync_marker: bytes
    header_bytes: int


def _detect_avro(file: InputFile) -> bool:
    return read_head(file, len(_MAGIC)) == _MAGIC


def _open_empatica_stream(export: Export[InputFile], options: ReadOptions) -> SampleStream:
    container = _parse_container(read_head(export.path, _MAX_HEADER_BYTES))
    chunks = iter_content(export.path, options.block_bytes, container.header_bytes)
    return build_sample_stream(_iter_blocks(chunks, container), options, utc_offset_ms=0)


def _parse_container(head: bytes) -> _Container:
    stream = io.BytesIO(head[len(_MAGIC) :])
    try:
        metadata = _read_value(stream, {"type": "map", "values": "bytes"})
        schema = json.loads(metadata["avro.schema"])
        field_names = [field["name"] for field in schema["fields"]]
        schema = fastavro.parse_schema(schema)
    except _DECODING_ERRORS as error:
        raise RefusedError(
            f"The Avro header is not valid ({type(error).__name__}). Download the file again."
        ) from error
    if "rawData" not in field_names:
        raise RefusedError("The Avro file has no field rawData. Only Empatica's raw data files are supported.")
    if (codec := metadata.get("avro.codec", b"null")) not in (b"null", b"deflate"):
        raise RefusedError(f"The Avro file has codec={codec[:20].decode('latin-1')!r}; expected null or deflate.")
    if len(sync_marker := stream.read(_SYNC_BYTES)) < _SYNC_BYTES:
        raise RefusedError("The Avro header is truncated. Download the file again.")
    return _Container(schema, codec == b"deflate", sync_marker, len(_MAGIC) + stream.tell())


def _read_value(stream: io.BytesIO, schema: Any) -> Any:
    return fastavro.schemaless_reader(stream, schema, None)


def _iter_blocks(chunks: Iterable[bytes], container: _Container) -> Iterator[SampleBlock]:
    duration_s = 0.0
    row_count = 1  # A block does not state its rows, so a lost one counts as many as the previous one.
    for content, is_last in iter_delimited_records(chunks, container.sync_marker, _MAX_BLOCK_BYTES):
        if not content:
            continue
        try:
            blocks = [_convert_record(record) for record in _iter_records(content, container, is_last)]
        except RefusedError:
            raise
        except _DECODING_ERRORS:
            lost = RowCounts(truncated=row_count) if is_last else RowCounts(unreadable=row_count)
            yield SampleBlock({}, RowCounts(total=row_count) + lost)
            continue
        row_count = sum(block.counts.total for block in blocks) or row_count
        duration_s += sum(np.ptp(block.sensors["acc"].time_ms) for block in blocks if "acc" in block.sensors) / 1000
        check_duration(duration_s)
        yield from blocks


def _iter_records(content: bytes, container: _Container, is_last: bool) -> Iterator[dict[str, Any]]:
    """Decode one block of the container. If it `is_last`, a part of its sync marker may follow it."""
    stream = io.BytesIO(content)
    record_count = _read_value(stream, "long")
    payload = _read_value(stream, "bytes")
    if stream.read(1) and not is_last:
        raise ValueError("The block is longer than its stated size.")
    if container.is_deflated:
        payload = zlib.decompressobj(-zlib.MAX_WBITS).decompress(payload, _MAX_BLOCK_BYTES)
    if len(payload) >= _MAX_BLOCK_BYTES:
        raise RefusedError(f"An Avro block exceeds the limit of {_MAX_BLOCK_BYTES >> 20} MiB. Use the original files.")
    if not 0 <= record_count <= len(payload):
        raise ValueError(f"The block has record_count={record_count} in {len(payload)} bytes.")
    stream = io.BytesIO(payload)
    for _ in range(record_count):
        yield _read_value(stream, container.schema)
    if stream.read(1):
        raise ValueError("The block is longer than its records.")


def _convert_record(record: dict[str, Any]) -> SampleBlock:
    signals = {name: record["rawData"].get(field) for name, field in _FIELD_BY_SENSOR.items()}
    sensors = {name: _convert_signal(signal, name) for name, signal in signals.items() if signal and signal["x"]}
    return SampleBlock(sensors, RowCounts(total=len(sensors["acc"].time_ms) if "acc" in sensors else 0))


def _convert_signal(signal: dict[str, Any], name: SensorName) -> SensorSamples:
    parameters = signal["imuParams"]
    # Schemas before 6.5 have only the ranges.
    units_per_count = parameters.get("conversionFactor") or (
        (parameters["physicalMax"] - parameters["physicalMin"]) / (parameters["digitalMax"] - parameters["digitalMin"])
    )
    # The schema documents rad/s, but no real file has confirmed it. The full scale distinguishes the two units.
    if name == "gyro" and units_per_count * (parameters["digitalMax"] or 0x8000) < _MAX_RANGE_RAD_S:
        units_per_count = math.degrees(units_per_count)
    rate_hz = signal["samplingFrequency"]
    if not (_MIN_RATE_HZ < rate_hz < math.inf and 0 < units_per_count < 1000):
        raise ValueError(f"The signal has rate_hz={rate_hz} and units_per_count={units_per_count}.")
    values = np.array([signal[axis] for axis in "xyz"], np.int32).astype(np.float32) * np.float32(units_per_count)
    return SensorSamples(signal["timestampStart"] / 1000 + np.arange(values.shape[1]) * (1000 / rate_hz), values)


EMPATICA_READER = FormatReader("empatica", "an Avro file", _detect_avro, _open_empatica_stream)
