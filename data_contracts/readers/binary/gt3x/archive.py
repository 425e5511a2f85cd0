"""Access to the members of a GT3X file, which may be compressed again or truncated."""

import re
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from data_contracts.errors import RefusedError
from data_contracts.io.file_names import COMPRESSIONS
from data_contracts.io.input_file import BLOCK_BYTES, InputFile, translate_format_errors
from data_contracts.readers.binary.byte_streams import iter_content, read_head

LOG_NAME = "log.bin"
ACTIVITY_NAME = "activity.bin"  # In place of the log, up to firmware 2.5.0 of the GT3X+.

_LOCAL_SIGNATURE = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<8xH8xIIHH")  # Compression method, the two sizes, and the lengths of the name and extra.
_DATA_HEADER = re.compile(rb"PK\x03\x04.{22}(?:\x07\0..log|\x0c\0..activity)\.bin", re.DOTALL)
_SEARCH_BYTES = 1 << 20  # The members that can precede the samples are smaller.
_MAX_METADATA_BYTES = 1 << 16
_MAX_SPOOLED_BYTES = 8 << 30  # Twice the memory of the largest device.
_UNKNOWN_SIZE = 0xFFFFFFFF


@dataclass(frozen=True)
class Gt3xArchive:
    """The members that the reader uses. A metadata member is empty if it is absent."""

    info: bytes
    calibration: bytes
    data_name: str
    data_bytes: int  # As declared, or 0 if unknown.
    data_chunks: Iterable[bytes]


def detect_gt3x(file: InputFile) -> bool:
    """Return whether `file` is a zip archive with a member of samples."""
    if read_head(file, 4) != _LOCAL_SIGNATURE:
        return False
    if file.suffix not in COMPRESSIONS:
        with translate_format_errors("zip"), file.open() as stream:
            if archive := _open_zip(stream):
                return not {LOG_NAME, ACTIVITY_NAME}.isdisjoint(archive.namelist())
    return _DATA_HEADER.search(read_head(file, _SEARCH_BYTES)) is not None


@contextmanager
def open_archive(file: InputFile, block_bytes: int) -> Iterator[Gt3xArchive]:
    """Yield the members of `file`, for which `detect_gt3x` is true."""
    with _open_seekable(file) as stream:
        if not (archive := _open_zip(stream)):
            yield _recover_archive(stream, block_bytes)
            return
        entries = {entry.filename: entry for entry in archive.infolist()}
        if not (data_entry := entries.get(LOG_NAME) or entries.get(ACTIVITY_NAME)):
            raise RefusedError(f"The zip has no {LOG_NAME}. If it contains a GT3X file, extract that.")
        info, calibration = (
            next(_iter_member(archive, entries[name], _MAX_METADATA_BYTES), b"") if name in entries else b""
            for name in ("info.txt", "calibration.json")
        )
        chunks = _iter_member(archive, data_entry, block_bytes)
        yield Gt3xArchive(info, calibration, data_entry.filename, data_entry.file_size, chunks)


@contextmanager
def _open_seekable(file: InputFile) -> Iterator[IO[bytes]]:
    if file.suffix not in COMPRESSIONS:
        with file.open() as stream:
            yield stream
        return
    with tempfile.TemporaryFile() as spool:
        for chunk in iter_content(file, BLOCK_BYTES):
            if spool.tell() > _MAX_SPOOLED_BYTES:
                raise RefusedError(f"The decompressed file exceeds the limit of {_MAX_SPOOLED_BYTES >> 30} GiB.")
            spool.write(chunk)
        yield spool


def _open_zip(stream: IO[bytes]) -> zipfile.ZipFile | None:
    try:
        return zipfile.ZipFile(stream)
    except zipfile.BadZipFile, NotImplementedError, OverflowError, ValueError:
        return None


def _iter_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, chunk_bytes: int) -> Iterator[bytes]:
    if entry.flag_bits & 1 or entry.header_offset < 0:
        raise RefusedError(f"The GT3X file's {entry.filename} is encrypted or damaged. Download the file again.")
    with translate_format_errors("GT3X", OverflowError, ValueError), archive.open(entry) as member:
        yield from iter(lambda: member.read(chunk_bytes), b"")


def _recover_archive(stream: IO[bytes], block_bytes: int) -> Gt3xArchive:
    """Read the samples' member by its local header, because a truncated zip has no central directory."""
    stream.seek(0)
    head = stream.read(_SEARCH_BYTES)
    if not (match := _DATA_HEADER.search(head)):
        raise RefusedError("The GT3X file is not a valid zip. Download it again.")
    method, stored_bytes, data_bytes, _, extra_bytes = _LOCAL_HEADER.unpack_from(head, match.start())
    stream.seek(match.end() + extra_bytes)
    chunks = _iter_stored(stream, stored_bytes or _UNKNOWN_SIZE, block_bytes)
    if method != zipfile.ZIP_STORED:
        chunks = _iter_inflated(chunks, block_bytes)
    name = head[match.start() + _LOCAL_HEADER.size : match.end()].decode()
    return Gt3xArchive(b"", b"", name, 0 if data_bytes == _UNKNOWN_SIZE else data_bytes, chunks)


def _iter_stored(stream: IO[bytes], byte_count: int, chunk_bytes: int) -> Iterator[bytes]:
    while chunk := stream.read(min(chunk_bytes, byte_count)):
        byte_count -= len(chunk)
        yield chunk


def _iter_inflated(chunks: Iterable[bytes], chunk_bytes: int) -> Iterator[bytes]:
    decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
    with translate_format_errors("GT3X"):
        for chunk in chunks:
            while output := decompressor.decompress(chunk, chunk_bytes):
                yield output
                chunk = decompressor.unconsumed_tail
            if decompressor.eof:
                return
