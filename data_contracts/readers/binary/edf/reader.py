"""The format reader for EDF and EDF+ files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from data_contracts.devices.export_grouping import Export
from data_contracts.devices.profiles import Profile
from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.readers.binary.byte_streams import iter_aligned_chunks, iter_content, measure_content_bytes
from data_contracts.readers.binary.conversion import MAX_DURATION_S, build_sample_stream, check_duration
from data_contracts.readers.binary.edf.header import EdfHeader, detect_edf, read_header
from data_contracts.readers.binary.edf.signal_selection import SensorSignals, select_signals
from data_contracts.readers.binary.sample_times import compute_sample_times_ms
from data_contracts.readers.format_reader import FormatReader, ReadOptions, SampleStream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorName, SensorSamples

_ANNOTATIONS_LABEL = "EDF Annotations"
_ONSET = re.compile(rb"([+-]\d{1,12}(?:\.\d*)?)[\x14\x15]")  # The first annotation of a data record gives its start.


def _open_edf_stream(export: Export[InputFile], options: ReadOptions) -> SampleStream:
    file = export.path
    header = read_header(file)
    sensors = _select_sensors(header, options.profiles[0])
    if header.record_duration_s <= 0:
        raise RefusedError(f"The EDF data records last {header.record_duration_s:g} s; expected a positive duration.")
    max_bytes = header.header_bytes + (MAX_DURATION_S / header.record_duration_s + 1) * header.record_bytes
    record_count = (measure_content_bytes(file, max_bytes) - header.header_bytes) // header.record_bytes
    check_duration(record_count * header.record_duration_s)
    blocks = _iter_blocks(iter_content(file, options.block_bytes, header.header_bytes), header, sensors)
    stream = build_sample_stream(blocks, options, 0 if header.is_anonymised else header.utc_offset_ms)
    return replace(stream, has_relative_time=header.is_anonymised)


def _select_sensors(header: EdfHeader, profile: Profile) -> dict[SensorName, SensorSignals]:
    if not (acc := select_signals(header.signals, "acc", profile.acc)) or not acc.sample_count:
        labels = ", ".join(signal.label for signal in header.signals[:20])
        raise RefusedError(
            f"The EDF file has no x, y and z acceleration among its signals ({labels}). If they have other labels, "
            'write a profile with extends="edf" that gives them in acc.columns.'
        )
    gyro = select_signals(header.signals, "gyro", profile.gyro) if profile.gyro else None
    return {"acc": acc, "gyro": gyro} if gyro and gyro.sample_count else {"acc": acc}


def _iter_blocks(
    chunks: Iterable[bytes], header: EdfHeader, sensors: dict[SensorName, SensorSignals]
) -> Iterator[SampleBlock]:
    rows_per_record = sensors["acc"].sample_count
    record_index = 0
    first_onset_s = 0.0
    has_partial_record = False
    for chunk in iter_aligned_chunks(chunks, header.record_bytes):
        if has_partial_record := len(chunk) < header.record_bytes:
            break
        records = np.frombuffer(chunk, "<i2").reshape(-1, header.record_bytes // 2)
        if header.is_discontinuous:
            onsets_s = _parse_onsets_s(records, header)
        else:
            if not record_index:  # EDF+ gives the start's fraction of a second only here.
                first_onset_s = float(np.nan_to_num(_parse_onsets_s(records[:1], header)[0]))
            onsets_s = first_onset_s + np.arange(record_index, record_index + len(records)) * header.record_duration_s
        record_index += len(records)
        is_valid = np.isfinite(onsets_s)
        unreadable_rows = int(np.count_nonzero(~is_valid)) * rows_per_record
        starts_ms = header.start_ms + onsets_s[is_valid] * 1000
        samples = {
            name: _decode_sensor(records[is_valid], starts_ms, header.record_duration_s, sensor)
            for name, sensor in sensors.items()
            if len(starts_ms)
        }
        yield SampleBlock(samples, RowCounts(total=len(records) * rows_per_record, unreadable=unreadable_rows))
    truncated_rows = max(header.record_count - record_index, 1 if has_partial_record else 0) * rows_per_record
    yield SampleBlock({}, RowCounts(total=truncated_rows, truncated=truncated_rows))


def _parse_onsets_s(records: NDArray[np.int16], header: EdfHeader) -> NDArray[np.float64]:
    """Return the start of each record in seconds from the header's start, or NaN where it has none."""
    columns = next((signal.columns for signal in header.signals if signal.label == _ANNOTATIONS_LABEL), slice(0))
    matches = (_ONSET.match(annotations.tobytes()) for annotations in records[:, columns])
    return np.array([float(match[1]) if match else np.nan for match in matches])


def _decode_sensor(
    records: NDArray[np.int16], starts_ms: NDArray[np.float64], record_duration_s: float, sensor: SensorSignals
) -> SensorSamples:
    values = np.stack([records[:, signal.columns] for signal in sensor.signals]).reshape(3, -1) * sensor.gains
    values += sensor.offsets
    periods_ms = np.full(len(records), record_duration_s * 1000 / sensor.sample_count)
    time_ms = compute_sample_times_ms(starts_ms, np.full(len(records), sensor.sample_count), periods_ms)
    return SensorSamples(time_ms, values)


EDF_READER = FormatReader("edf", "an EDF file", detect_edf, _open_edf_stream)
