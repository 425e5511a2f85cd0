"""Path parsing, atomic writes, listing and deletion, on a local disk or S3."""

import itertools
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from pydantic_core import to_jsonable_python
from upath import UPath

from data_contracts.errors import OptionError
from tasks.storage.errors import StorageError, raise_unless_not_found
from tasks.storage.retries import call_with_retries
from tasks.storage.urls import check_no_credentials

_MAX_SPOOLED_BYTES = 64 << 20
_MAX_KEYS_PER_DELETE = 1000
_REPLACE_DELAYS_S = (0.5, 2.0, 8.0)


@dataclass(frozen=True)
class FileInfo:
    """One entry of a listing."""

    path: str  # Relative to the listed directory, with forward slashes.
    size_bytes: int
    modified_s: float


def parse_path(text: str | Path) -> Path:
    """Parse a local path or an `s3://` URL. The result of either has the methods of `Path`."""
    check_no_credentials(str(text))
    if str(text).startswith("s3://"):
        from tasks.storage.s3 import StrictS3Path  # s3fs is slow to import.

        # With cached listings, a file that changes while it is read would go unnoticed.
        return cast(Path, StrictS3Path(str(text).rstrip("/"), protocol="s3", use_listings_cache=False))
    if not str(text).strip() or "://" in str(text):
        raise OptionError(f"{str(text)!r} is neither a local path nor an s3:// URL.")
    return Path(text).expanduser()


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` when the block ends without an error."""
    if isinstance(path, UPath):
        with tempfile.SpooledTemporaryFile(_MAX_SPOOLED_BYTES) as spool:
            yield spool
            _upload_file(spool, path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _upload_file(file: IO[bytes], path: UPath) -> None:
    size_bytes = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size_bytes <= _MAX_SPOOLED_BYTES:
        path.fs.pipe_file(path.path, file.read())
        return
    upload = path.fs.open(path.path, "wb", autocommit=False)
    try:
        with upload:
            shutil.copyfileobj(file, upload)
        upload.commit()
    except BaseException:
        # The parts of an incomplete multipart upload are billed, and `forget` cannot see them.
        with suppress(Exception):
            upload.discard()
        raise


def _replace_file(temporary_path: Path, path: Path) -> None:
    """Windows cannot replace a file that another program, such as a BI tool, has open."""
    try:
        call_with_retries(
            lambda: temporary_path.replace(path),
            f"Replacing {path}",
            should_retry=lambda error: isinstance(error, PermissionError),
            delays_s=_REPLACE_DELAYS_S,
        )
    except PermissionError as error:
        raise StorageError(
            f"Cannot replace {path} ({error.strerror}). Close any program that has it open, and run again."
        ) from error


def is_temporary_file(path: str) -> bool:
    """Return whether `path` is one that an interrupted `open_atomic` left."""
    return bool(re.search(r"(^|/)\.[0-9a-f]{32}\.tmp$", path))


def open_output(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Open a user's output file in place, because it may be a link or a pipe, and must keep its permissions."""
    if isinstance(path, UPath):
        return open_atomic(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("wb")


def write_bytes(path: Path, content: bytes) -> None:
    """Write `content` atomically."""
    with open_atomic(path) as file:
        file.write(content)


def format_json(value: object) -> bytes:
    """Serialize `value` as the content of one of the lake's JSON files."""
    return json.dumps(to_jsonable_python(value), indent=2).encode() + b"\n"


def read_json[Parsed](path: Path, parse: Callable[[Any], Parsed]) -> Parsed:
    """Read one of the lake's JSON files and convert it with `parse`."""
    try:
        return parse(json.loads(path.read_bytes()))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise StorageError(f"{path} is corrupt ({error!r}). Restore it from a backup.") from error


def list_files(directory: Path) -> Iterator[FileInfo]:
    """List recursively, one subdirectory at a time, so that a large lake is never in memory whole."""
    root = directory if isinstance(directory, UPath) else UPath(directory)
    for _, _, files in root.fs.walk(root.path, detail=True, on_error=raise_unless_not_found):
        for info in files.values():
            modified_s = info["LastModified"].timestamp() if "LastModified" in info else info["mtime"]
            yield FileInfo(info["name"].removeprefix(root.path).lstrip("/"), info["size"], modified_s)


def delete_files(directory: Path, relative_paths: Iterable[str]) -> None:
    """Delete files below `directory`. Missing ones are ignored."""
    if not isinstance(directory, UPath):
        for path in relative_paths:
            (directory / path).unlink(missing_ok=True)
        return
    filesystem = cast(Any, directory.fs)
    bucket, prefix, _ = filesystem.split_path(directory.path)
    for paths in itertools.batched(relative_paths, _MAX_KEYS_PER_DELETE, strict=False):
        keys = [{"Key": f"{prefix}/{path}".lstrip("/")} for path in paths]
        if errors := filesystem.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": keys}).get("Errors"):
            raise StorageError(f"Cannot delete s3://{bucket}/{errors[0]['Key']}: {errors[0]['Message']}")


def get_delta_options(path: Path) -> dict[str, str] | None:
    """Return the `storage_options` with which Delta Lake reaches `path`."""
    if not isinstance(path, UPath):
        return None
    from tasks.storage.delta_options import build_delta_options

    return build_delta_options(path.path.partition("/")[0])


def is_below(path: Path | str, directory: Path) -> bool:
    """Return whether the absolute path or URL `path` is `directory` or lies in it."""
    separator = "/" if isinstance(directory, UPath) else os.sep
    return f"{path}{separator}".startswith(str(directory).rstrip(separator) + separator)
