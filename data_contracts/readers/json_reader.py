"""The format reader for Movesense's JSON."""

import json
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_contracts.devices.export_grouping import Export
from data_contracts.devices.profiles import Profile
from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.io.text import decode_chunks
from data_contracts.readers.format_reader import FormatReader, ReadOptions, SampleStream
from data_contracts.readers.tabular.elapsed_time import find_start_in_path
from data_contracts.readers.tabular.unknown_table import is_json
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorName, SensorSamples
from data_contracts.timing.counter_wrap import CounterUnwrapper

_MAX_JSON_BYTES = 400_000_000  # The document is parsed at once, and is in memory twice while it is decoded.
_ARRAY_KEYS: dict[SensorName, str] = {"acc": "ArrayAcc", "gyro": "ArrayGyro"}
_MAX_VALUE = 1e6


@dataclass
class _PacketCollector:
    """Takes the samples out of the packets as they are parsed, whatever object or array encloses them."""

    time_ms: dict[SensorName, array[float]] = field(default_factory=lambda: {name: array("d") for name in _ARRAY_KEYS})
    values: dict[SensorName, array[float]] = field(default_factory=lambda: {name: array("f") for name in _ARRAY_KEYS})

    def collect_object(self, item: dict[str, Any]) -> object:
        if "x" in item or "y" in item or "z" in item:
            return tuple(_to_number(item.get(axis), _MAX_VALUE) for axis in "xyz")
        for name, key in _ARRAY_KEYS.items():
            if isinstance(rows := item.get(key), list):
                for row in rows:
                    self.time_ms[name].append(_to_number(item.get("Timestamp"), 1e15))
                    self.values[name].extend(row if isinstance(row, tuple) else (np.nan,) * 3)
        return None


def detect_json(file: InputFile) -> bool:
    """Return whether `file` is a JSON document with acceleration packets in its first block."""
    return is_json(file) and _ARRAY_KEYS["acc"] in "".join(decode_chunks([file.read_start()]))


def open_json_stream(export: Export[InputFile], options: ReadOptions) -> SampleStream:
    """Parse the packets of a Movesense log, whose timestamps are milliseconds since boot."""
    profile = options.profiles[0]
    packets = _parse_packets(export.path)
    is_dated = options.start_ms is not None
    start_ms = None if is_dated else find_start_in_path(export.path.path, profile, options.get_timezone)
    return SampleStream(profile, _iter_blocks(packets, profile), has_relative_time=True, start_ms=start_ms)


def _parse_packets(file: InputFile) -> _PacketCollector:
    text_bytes = 0
    for chunk, _ in file.iter_chunks():
        if (text_bytes := text_bytes + len(chunk)) > _MAX_JSON_BYTES:
            raise RefusedError(f"The file exceeds the limit of {_MAX_JSON_BYTES // 10**6} MB of JSON. Split it.")
    text = "".join(decode_chunks(chunk for chunk, _ in file.iter_chunks()))
    packets = _PacketCollector()
    try:
        json.loads(text, object_hook=packets.collect_object)
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"The file is not valid JSON ({error}). Export or upload it again.") from error
    return packets


def _iter_blocks(packets: _PacketCollector, profile: Profile) -> Iterator[SampleBlock]:
    sensors = {}
    for name in _ARRAY_KEYS:
        time_ms = CounterUnwrapper(tick_ms=1).unwrap(np.frombuffer(packets.time_ms[name]))
        has_time = np.isfinite(time_ms)
        if has_time.any() and (columns := getattr(profile, name)):
            values = np.frombuffer(packets.values[name], np.float32).reshape(-1, 3)[has_time] * columns.to_si
            sensors[name] = SensorSamples(time_ms[has_time], np.ascontiguousarray(values.T, np.float32))
    if "acc" not in sensors:
        raise RefusedError("Clock: no ArrayAcc packet has a numeric Timestamp. Export the file again.")
    row_count = len(packets.time_ms["acc"])
    yield SampleBlock(sensors, RowCounts(row_count, unreadable=row_count - len(sensors["acc"].time_ms)))


def _to_number(value: object, max_magnitude: float) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < max_magnitude else np.nan


JSON_READER = FormatReader("json", "a Movesense log", detect_json, open_json_stream)
