"""A writer of ActiGraph GT3X files. A record's time is in seconds from `START_S`."""

import io
import math
import struct
import zipfile

import numpy as np

from tests.support.binary_formats import START_S

RATE_HZ = 30
IMU_LABELS = [f"{sensor} {axis}" for sensor in ("Accelerometer", "Gyroscope") for axis in "XYZ"]
IMU_COUNTS_PER_G = 2048
IMU_COUNTS_PER_DPS = 16.384


def encode_record(record_type, time_s, payload):
    body = struct.pack("<BBIH", 0x1E, record_type, START_S + time_s, len(payload)) + payload
    return body + bytes([np.bitwise_xor.reduce(np.frombuffer(body, np.uint8)) ^ 0xFF])


def pack_12_bits(counts):
    digits = "".join(f"{count & 0xFFF:03x}" for count in counts[:, [1, 0, 2]].ravel())
    return bytes.fromhex(digits + "0" * (len(digits) % 2))


def encode_activity(counts, start_s=0, rate_hz=RATE_HZ, packed=False):
    """Return one ACTIVITY or ACTIVITY2 record per second."""
    seconds = [counts[row : row + rate_hz] for row in range(0, len(counts), rate_hz)]
    return b"".join(
        encode_record(
            0 if packed else 26, start_s + index, pack_12_bits(rows) if packed else rows.astype("<i2").tobytes()
        )
        for index, rows in enumerate(seconds)
    )


def encode_float(value):
    significand, exponent = math.frexp(value)
    return (exponent & 0xFF) << 24 | round(significand * 2**23) & 0xFFFFFF


def encode_parameters(counts_per_g=256, is_sleep_enabled=True):
    return encode_record(
        21, 0, struct.pack("<HHIHHI", 0, 55, encode_float(counts_per_g), 1, 2, 4 if is_sleep_enabled else 0)
    )


def encode_schema(labels=IMU_LABELS):
    """Declare big-endian signed 16-bit columns."""
    scales = [IMU_COUNTS_PER_DPS if label.startswith("Gyro") else IMU_COUNTS_PER_G for label in labels]
    columns = (
        struct.pack("<BBBI16s", 3, 16 * index, 16, encode_float(scale), label.ljust(16).encode())
        for index, (label, scale) in enumerate(zip(labels, scales, strict=True))
    )
    return encode_record(24, 0, struct.pack("<3H", 1, len(labels), 0) + b"".join(columns))


def encode_sensor_data(counts, time_s):
    return encode_record(25, time_s, b"\1\0" + counts.astype(">i2").tobytes())


def format_ticks(time_s):
    return (START_S + time_s) * 10**7 + 621_355_968_000_000_000


def encode_gt3x(data, info=None, data_name="log.bin", members=None, compression=zipfile.ZIP_STORED):
    """Return the archive. `info` overrides fields of `info.txt`, and None removes one."""
    fields = {
        "Serial Number": "TAS1E00000000",
        "Sample Rate": RATE_HZ,
        "Start Date": format_ticks(0),
        "Last Sample Time": format_ticks(3600),
        "TimeZone": "00:00:00",
        "Acceleration Scale": "256.0",
    } | (info or {})
    text = "".join(f"{key}: {value}\r\n" for key, value in fields.items() if value is not None)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {data_name: data, "info.txt": text, **(members or {})}.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()
