"""A writer of Empatica Avro files."""

import io

import fastavro

from tests.support.binary_formats import START_S, generate_counts

SYNC_MARKER = bytes(range(200, 216))
ACC_PARAMETERS = {
    "physicalMin": -16, "physicalMax": 16, "digitalMin": -32768, "digitalMax": 32768, "conversionFactor": 0.000488,
}  # fmt: skip


def build_signal(counts, start_s=START_S, rate_hz=64.0, parameters=ACC_PARAMETERS):
    axes = dict(zip("xyz", counts.T.tolist(), strict=True))
    return {"timestampStart": round(start_s * 1e6), "samplingFrequency": rate_hz, "imuParams": parameters, **axes}


def build_record(accelerometer, gyroscope=None):
    gyroscope = gyroscope or build_signal(generate_counts(0), 0, 0.0, dict.fromkeys(accelerometer["imuParams"], 0))
    return {"timezone": 3600, "rawData": {"accelerometer": accelerometer, "gyroscope": gyroscope}}


def infer_schema(value, name="Session"):
    if isinstance(value, dict):
        fields = [{"name": key, "type": infer_schema(item, f"{name}_{key}")} for key, item in value.items()]
        return {"type": "record", "name": name, "fields": fields}
    if isinstance(value, list):
        return {"type": "array", "items": "int"}
    return "float" if isinstance(value, float) else "long"


def encode_avro(records, codec="deflate"):
    """Write each record as one block."""
    buffer = io.BytesIO()
    fastavro.writer(buffer, infer_schema(records[0]), records, codec, sync_interval=1, sync_marker=SYNC_MARKER)
    return buffer.getvalue()


def encode_empatica(counts, rows_per_record=640, codec="deflate"):
    rows = range(0, len(counts), rows_per_record)
    signals = [build_signal(counts[row : row + rows_per_record], START_S + row / 64) for row in rows]
    return encode_avro([build_record(signal) for signal in signals], codec)
