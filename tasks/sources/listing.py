"""List the candidate files under a source, on a local disk or S3. No file is opened."""

import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from upath import UPath

from data_contracts.devices.export_grouping import Export, find_exports, group_export_files
from data_contracts.devices.user_pattern import UserRule, check_unambiguous_users
from data_contracts.errors import RefusedError
from data_contracts.io.file_names import is_candidate
from tasks.config.reader_config import ReaderConfig, check_start_option
from tasks.lake.file_versions import Reason, SourceFile
from tasks.lake.reason_codes import ReasonCode
from tasks.storage.filesystem import is_below, parse_path


def list_source_files(root: Path, excluded_paths: Sequence[Path]) -> dict[str, SourceFile]:
    """List the file `root`, or the files below the directory `root`, by relative path."""
    if not root.is_dir():
        return {root.name: _stat_file(root)}
    files = _list_bucket(root) if isinstance(root, UPath) else _list_disk(root, excluded_paths)
    return {name: file for name, file in files if not any(is_below(file.source_uri, path) for path in excluded_paths)}


def list_exports(root: Path, lake_root: Path, reader: ReaderConfig) -> list[SourceFile]:
    """List the device exports at `root` with their users, oldest first."""
    if root.is_dir():
        files = list_source_files(root, [lake_root])
        groups = group_export_files(files, reader.profiles)
        exports = {export.path: _combine_files(export.map(files.__getitem__)) for export in groups}
    else:
        (export,) = find_exports([root], reader.profiles)
        exports = {export.path.name: _combine_files(export.map(_stat_file))}
        root = root.parent
    if reader.user_rule is None:
        check_unambiguous_users((path for path, file in exports.items() if not file.listing_error), reader.profiles)
    check_start_option(reader, len(exports))
    files_with_users = [_assign_user(file, path, reader, root.name) for path, file in exports.items()]
    # Of two identical files, the first in this order counts as the original.
    return sorted(files_with_users, key=lambda file: (file.modified_at, len(file.source_uri), file.source_uri))


def is_unchanged(file: SourceFile) -> bool:
    """Return whether `file` still has the ETag that it was listed with."""
    try:
        return _combine_files(file.export.map(parse_path).map(_stat_file)).etag == file.etag
    except FileNotFoundError:
        return False


def _stat_file(path: Path) -> SourceFile:
    return _describe_object(path.fs.info(path.path)) if isinstance(path, UPath) else _stat_local_file(str(path))


def _combine_files(export: Export[SourceFile]) -> SourceFile:
    if len(export.files) == 1:
        return export.path
    uris = export.map(lambda file: file.source_uri)
    return replace(
        export.path,
        size_bytes=sum(file.size_bytes for file in export.files),
        modified_at=max(file.modified_at for file in export.files),
        etag="+".join(file.etag for file in export.files),
        partner_uri=uris.partner,
        time_log_uri=uris.time_log,
        listing_error=next((file.listing_error for file in export.files if file.listing_error), None),
    )


def _list_disk(root: Path, excluded_paths: Sequence[Path]) -> Iterator[tuple[str, SourceFile]]:
    directories = deque([(root, "")])
    visited = {*excluded_paths, root / "lost+found"}
    while directories:
        directory, prefix = directories.popleft()
        # Links are followed, so a directory can occur twice. They are queued last, so that its real name counts.
        if directory.resolve() in visited:
            continue
        visited.add(directory.resolve())
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            reason = Reason(ReasonCode.LISTING_FAILED, f"Cannot list the directory: {error}.")
            yield f"{prefix}*", replace(_stat_local_file(str(directory)), listing_error=reason)
            continue
        for entry in (entry for entry in entries if is_candidate(entry.name)):
            if os.path.isdir(entry.path):  # noqa: PTH112 - false, not an error, for a cycle of links
                enqueue = directories.append if entry.is_symlink() else directories.appendleft
                enqueue((Path(entry.path), f"{prefix}{entry.name}/"))
                continue
            with suppress(FileNotFoundError):
                yield prefix + entry.name, _stat_local_file(entry.path)


def _stat_local_file(path: str) -> SourceFile:
    listed_at = datetime.now(UTC)
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path per file doubles the time of a listing
    except OSError:
        status = os.lstat(path)
    uri = os.fsencode(path).decode(errors="backslashreplace")
    error = None
    if uri != path:
        error = Reason(ReasonCode.INVALID_PATH, "The file's name is not valid UTF-8. Rename it.")
    elif not stat.S_ISREG(status.st_mode):
        error = Reason(ReasonCode.INVALID_PATH, "This is not a file but a broken link, a pipe or a device.")
    modified_at = datetime.fromtimestamp(status.st_mtime, UTC)
    etag = f"{status.st_mtime_ns:x}-{status.st_size:x}"
    return SourceFile(uri, status.st_size, modified_at, etag, listed_at, listing_error=error)


def _list_bucket(root: UPath) -> Iterator[tuple[str, SourceFile]]:
    for key, info in root.fs.find(root.path, detail=True).items():
        relative_path = key.removeprefix(root.path).lstrip("/")
        if is_candidate(relative_path) and not key.endswith("/"):
            yield relative_path, _describe_object(info)


def _describe_object(info: dict[str, Any]) -> SourceFile:
    return SourceFile(f"s3://{info['name']}", info["size"], info["LastModified"], info["ETag"], datetime.now(UTC))


def _assign_user(file: SourceFile, relative_path: str, reader: ReaderConfig, source_name: str) -> SourceFile:
    if file.listing_error:
        return file
    try:
        user_id = (reader.user_rule or UserRule()).parse_user_id(relative_path, reader.profiles, source_name)
    except RefusedError as error:
        return replace(file, listing_error=Reason(ReasonCode.NO_USER, str(error)))
    return replace(file, user_id=user_id)
