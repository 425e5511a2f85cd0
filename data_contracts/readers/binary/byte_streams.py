"""Sequential access to the decompressed content of a binary file, in bounded memory."""

from collections.abc import Iterable, Iterator

from data_contracts.io.file_names import COMPRESSIONS
from data_contracts.io.input_file import BLOCK_BYTES, InputFile


def read_head(file: InputFile, byte_count: int) -> bytes:
    """Return the first `byte_count` bytes, or fewer if the content is shorter."""
    return next(iter_content(file, byte_count), b"")


def iter_content(file: InputFile, chunk_bytes: int, offset: int = 0) -> Iterator[bytes]:
    """Yield the content from `offset`, in chunks of at most `chunk_bytes`."""
    for chunk, _ in file.iter_chunks(chunk_bytes):
        if offset < len(chunk):
            yield chunk[offset:]
        offset = max(offset - len(chunk), 0)


def measure_content_bytes(file: InputFile, max_bytes: float) -> int:
    """Return the size of the content. Decompression stops once the size exceeds `max_bytes`."""
    if file.suffix not in COMPRESSIONS:
        return file.size_bytes
    byte_count = 0
    for chunk in iter_content(file, BLOCK_BYTES):
        byte_count += len(chunk)
        if byte_count > max_bytes:
            break
    return byte_count


def iter_aligned_chunks(chunks: Iterable[bytes], record_bytes: int) -> Iterator[bytes]:
    """Yield chunks of whole records, and then the incomplete last record if there is one."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        if end := len(buffer) - len(buffer) % record_bytes:
            yield bytes(memoryview(buffer)[:end])
            del buffer[:end]
    if buffer:
        yield bytes(buffer)


def iter_delimited_records(chunks: Iterable[bytes], delimiter: bytes, max_bytes: int) -> Iterator[tuple[bytes, bool]]:
    """Yield each record without its `delimiter`, and whether it is the last one, which has no delimiter.

    A record that exceeds `max_bytes` is yielded in parts of that size.
    """
    window_bytes = max_bytes + len(delimiter)
    buffer = bytearray()
    search_start = 0
    for chunk in chunks:
        buffer += chunk
        while (end := buffer.find(delimiter, search_start, window_bytes)) >= 0 or len(buffer) >= window_bytes:
            yield bytes(buffer[: end if end >= 0 else max_bytes]), False
            del buffer[: end + len(delimiter) if end >= 0 else max_bytes]
            search_start = 0
        search_start = max(len(buffer) - len(delimiter), 0)
    yield bytes(buffer), True
