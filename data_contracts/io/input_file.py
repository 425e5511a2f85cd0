"""Byte access to plain files, compressed files and zip members."""

import functools
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import polars as pl
import pyarrow as pa
from isal import igzip
from isal.igzip_lib import IsalError

from data_contracts.errors import RefusedError
from data_contracts.io.file_names import COMPRESSIONS, is_candidate

BLOCK_BYTES = 4 << 20

# isal decompresses about three times as fast as zlib.
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": igzip.open,
    "zstd": functools.partial(pa.input_stream, compression="zstd"),
}
_FORMAT_ERRORS: tuple[Any, ...] = (
    *(OSError, EOFError, UnicodeDecodeError, zipfile.BadZipFile, zlib.error, IsalError, lzma.LZMAError),
    *(pa.ArrowInvalid, NotImplementedError, pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError),
)


@dataclass(frozen=True)
class InputFile:
    """A file in a directory or in a zip archive."""

    path: str  # POSIX. A zip archive appears as a directory.
    size_bytes: int
    open: Callable[[], IO[bytes]]
    list_siblings: Callable[[], Iterable[InputFile]] = tuple  # The files in its directory.
    is_zip_member: bool = False

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Wrap `path` without opening it."""

        def list_siblings() -> Iterator[Self]:
            return (cls.from_path(sibling) for sibling in path.parent.iterdir() if sibling.is_file())

        return cls(path.absolute().as_posix(), path.stat().st_size, lambda: path.open("rb"), list_siblings)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.path)[1].lower()

    def read_start(self, max_bytes: int = BLOCK_BYTES) -> bytes:
        """Return up to `max_bytes` decompressed bytes from the start of the file."""
        return next(self.iter_chunks(max_bytes), (b"", 0))[0]

    def iter_chunks(self, block_bytes: int = BLOCK_BYTES) -> Iterator[tuple[bytes, float]]:
        """Yield decompressed chunks, each with the fraction of the file that has been read."""
        compression = COMPRESSIONS.get(self.suffix)
        with translate_format_errors(compression or "zip"), self.open() as raw_stream, ExitStack() as exit_stack:
            stream = exit_stack.enter_context(_DECOMPRESSORS[compression](raw_stream)) if compression else raw_stream
            for chunk in iter(lambda: stream.read(block_bytes), b""):
                yield chunk, raw_stream.tell() / max(self.size_bytes, 1)


@contextmanager
def open_zip_members(file: InputFile) -> Iterator[dict[str, InputFile]]:
    """Yield the non-empty candidate members of `file` by their path in the archive. Nothing is extracted."""
    with file.open() as stream:
        with translate_format_errors("zip", OverflowError, ValueError):
            archive = zipfile.ZipFile(stream)
        entries = {entry.filename.replace("\\", "/"): entry for entry in archive.infolist()}
        members = {name: entry for name, entry in entries.items() if is_candidate(name) and entry.file_size}
        if any(member.flag_bits & 1 for member in members.values()):
            raise RefusedError("The zip is encrypted. Extract it.")
        if any(member.header_offset < 0 for member in members.values()):
            raise RefusedError("The file is not valid zip (its leading bytes are missing). Export or upload it again.")
        files: dict[str, InputFile] = {}

        def list_files(directory: str) -> list[InputFile]:
            return [member for name, member in files.items() if posixpath.dirname(name) == directory]

        for name, member in members.items():
            open_member = functools.partial(archive.open, member)
            list_siblings = functools.partial(list_files, posixpath.dirname(name))
            files[name] = InputFile(f"{file.path}/{name}", member.file_size, open_member, list_siblings, True)
        yield files


@contextmanager
def translate_format_errors(format_name: str, *extra_error_types: type[Exception]) -> Iterator[None]:
    """Raise `RefusedError` for errors that indicate corrupt data. Storage errors propagate."""
    try:
        yield
    except _FORMAT_ERRORS + extra_error_types as error:
        # Arrow also raises OSError for corrupt data, but only a storage error has an errno or a subclass.
        if isinstance(error, OSError) and (error.errno or type(error) not in (OSError, igzip.BadGzipFile)):
            raise
        detail = str(error).partition("\n")[0]
        raise RefusedError(f"The file is not valid {format_name} ({detail}). Export or upload it again.") from error
