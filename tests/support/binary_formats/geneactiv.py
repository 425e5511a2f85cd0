"""A writer of GENEActiv BIN files."""

from datetime import UTC, datetime

import numpy as np

from tests.support.binary_formats import START_S

GAINS = np.array([25875, 25734, 25538])
OFFSETS = np.array([439, -662, -3056])


def encode_header(page_count, rate="100", zone="GMT +00:00"):
    calibration = "".join(
        f"{axis} gain:{gain}\n{axis} offset:{offset}\n"
        for axis, gain, offset in zip("xyz", GAINS, OFFSETS, strict=True)
    )
    text = (
        "Device Identity\nDevice Type:GENEActiv           \n\n"
        f"Configuration Info\nMeasurement Frequency:{rate} Hz\nTime Zone:{zone}\n\n"
        "Subject Info\nSubject Notes:Zo\xeb\0\0\0\n\n"
        f"Calibration Data\n{calibration}Volts:300\nLux:800\n\nMemory Status\nNumber of Pages:{page_count}\n\n"
    )
    return text.encode("latin-1")


def encode_page(counts, start_s, rate="100"):
    x, y, z = (counts & 0xFFF).T
    digits = "".join(f"{word:012X}" for word in x << 36 | y << 24 | z << 12 | 0xFFE)
    page_time = f"{datetime.fromtimestamp(start_s, UTC):%Y-%m-%d %H:%M:%S:%f}"[:-3]
    return (
        f"Recorded Data\nDevice Unique Serial Code:012967\nSequence Number:0\nPage Time:{page_time}\nUnassigned:\n"
        f"Temperature:21.5\nBattery voltage:4.1493\nDevice Status:Recording\nMeasurement Frequency:{rate}\n{digits}\n"
    ).encode()


def encode_geneactiv(counts, rate="100", page_duration_s=3, zone="GMT +00:00"):
    pages = [
        encode_page(page_counts, START_S + index * page_duration_s, rate)
        for index, page_counts in enumerate(counts.reshape(-1, 300, 3))
    ]
    return encode_header(len(pages), rate, zone) + b"".join(pages)
