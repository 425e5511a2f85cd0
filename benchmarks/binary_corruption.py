"""Random corruption of binary exports, also below their checksums and compression, for `benchmarks.fuzz`."""

import io
import random
import zipfile
import zlib
from collections.abc import Callable

import fastavro
import numpy as np

from data_contracts.readers.binary.gt3x.log_records import DamagedSpan, iter_log_records

type Corruptor = Callable[[bytes, random.Random], bytes]

EXTREME_FIELDS = [
    b"\0",
    b"\xff",
    b"\0\0",
    b"\xff\xff",
    b"\xff\x7f",
    b"\0\x80",
    bytes(4),
    b"\xff" * 4,
    b"\xfe" * 9,
    b"9" * 8,
]


def corrupt_binary_export(content: bytes, suffix: str, rng: random.Random, corrupt_text: Corruptor) -> bytes:
    """Corrupt `content` as text, as plain bytes, or within the structure of the format that `suffix` names."""
    if (draw := rng.random()) < 0.2:
        return corrupt_text(content, rng)
    if draw < 0.3:
        return content[: rng.randint(0, len(content))]
    if draw < 0.5 or suffix in (".bin", ".edf"):
        return overwrite_fields(content, rng, rng.choice([300, 2000, len(content)]))
    if suffix == ".cwa":
        return corrupt_cwa_sectors(content, rng)
    return corrupt_gt3x_members(content, rng, corrupt_text) if suffix == ".gt3x" else corrupt_avro_record(content, rng)


def overwrite_fields(content: bytes, rng: random.Random, max_offset: int) -> bytes:
    """Overwrite a few fields that are within `max_offset` of the start or, less often, of the end."""
    corrupted = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        offset = rng.randint(0, min(max_offset, len(content)))
        offset = len(content) - offset if rng.random() < 0.2 else offset
        field = rng.choice([rng.choice(EXTREME_FIELDS), rng.randbytes(1), str(rng.randint(-9, 99)).encode()])
        corrupted[offset : offset + len(field)] = field
    return bytes(corrupted[: len(content)])


def corrupt_cwa_sectors(content: bytes, rng: random.Random) -> bytes:
    sectors = np.frombuffer(content, np.uint8, len(content) // 512 * 512).reshape(-1, 512).copy()
    first = rng.choice([2, rng.randrange(2, len(sectors))])
    selected = sectors[first : first + rng.choice([1, 20, len(sectors)])]
    original = selected[0, :30].copy()
    corrupted = np.frombuffer(overwrite_fields(original.tobytes(), rng, 30), np.uint8)
    selected[:, np.flatnonzero(corrupted != original)] = corrupted[corrupted != original]
    words = selected.view("<u2")
    words[:, -1] = -words[:, :-1].sum(axis=1, dtype=np.uint16)
    return sectors.tobytes()


def corrupt_gt3x_members(content: bytes, rng: random.Random, corrupt_text: Corruptor) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice(["info.txt", "log.bin", "log.bin"])
    is_structural = name == "log.bin" and rng.random() < 0.7
    members[name] = (corrupt_log_records if is_structural else corrupt_text)(members[name], rng)
    if rng.random() < 0.1:
        members["activity.bin"] = members.pop("log.bin")
    buffer = io.BytesIO()
    with zipfile.ZipFile(
        buffer, "w", rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]), compresslevel=1
    ) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return buffer.getvalue()


def corrupt_log_records(log: bytes, rng: random.Random) -> bytes:
    """Corrupt the type, timestamp or payload of some records, and give each a valid size and checksum."""
    records = [record for record in iter_log_records([log], len(log)) if not isinstance(record, DamagedSpan)]
    indices = {rng.randrange(rng.choice([10, len(records)])) for _ in range(rng.choice([1, 2, 8]))}
    corrupted = bytearray()
    for index, (record_type, second, payload) in enumerate(records):
        body = bytes([record_type]) + second.to_bytes(4, "little") + payload
        if index in indices:
            body = overwrite_fields(body, rng, rng.choice([5, len(body)]))
            body = body[: rng.choice([len(body), rng.randint(5, len(body))])]
        body = b"\x1e" + body[:5] + (len(body) - 5).to_bytes(2, "little") + body[5:]
        corrupted += body + bytes([np.bitwise_xor.reduce(np.frombuffer(body, np.uint8)) ^ 0xFF])
    return bytes(corrupted)


def corrupt_avro_record(content: bytes, rng: random.Random) -> bytes:
    """Corrupt the first block before its compression."""
    sync_marker = content[-16:]
    header, block, _ = content.split(sync_marker, 2)
    stream = io.BytesIO(block)
    record_count, payload = (fastavro.schemaless_reader(stream, schema, None) for schema in ("long", "bytes"))
    assert isinstance(payload, bytes)
    record = zlib.decompress(payload, -zlib.MAX_WBITS)
    record = overwrite_fields(record, rng, rng.choice([100, 100, len(record)]))
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, "long", record_count)
    fastavro.schemaless_writer(stream, "bytes", zlib.compress(record, 1, -zlib.MAX_WBITS))
    return sync_marker.join([header, stream.getvalue(), b""])
