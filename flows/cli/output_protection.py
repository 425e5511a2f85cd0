"""Reject an `--out` or `--report` path that would overwrite source data or a lake."""

import os
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl
from upath import UPath

from data_contracts.errors import OptionError
from data_contracts.schemas import FILES
from tasks.lake.layout import ARRAY_DIRECTORIES, Lake
from tasks.lake.snapshot import LakeSnapshot
from tasks.serving.mirror import get_mirror_state_path
from tasks.storage.filesystem import is_below, parse_path


def check_output_path(path: Path, lake: Lake, columns: Sequence[str] = (), input_paths: Sequence[Path] = ()) -> None:
    """Raise `OptionError` if writing to `path` would destroy data.

    Args:
        path: The output file, or a link to it.
        lake: Its files, its source files and their directories are protected. It need not exist.
        columns: The output's columns, by which an earlier export is recognized.
        input_paths: Other files and directories that the command reads.
    """
    target = path.resolve()
    enclosing_lakes = [] if isinstance(target, UPath) else filter(Lake.is_created, map(Lake, target.parents))
    for candidate in (lake, *enclosing_lakes):
        if any(is_below(target, lake_path.resolve()) for lake_path in _list_lake_paths(candidate)):
            raise OptionError(f"The output {path} belongs to the lake {candidate.root}. Use a different path.")
    if not target.is_file() or _is_earlier_export(target, columns):
        return
    source_uris, source_directories = _list_sources(lake)
    if _is_same_as_any(target, source_uris):
        raise OptionError(f"The output {path} would overwrite a source file of the lake. Use a different path.")
    protected_paths = [*input_paths, *map(parse_path, source_directories)]
    for protected_path in (other for other in protected_paths if isinstance(other, UPath) == isinstance(path, UPath)):
        if any(is_below(name, protected_path.resolve()) for name in (target, path.parent.resolve() / path.name)):
            raise OptionError(
                f"The output {path} would overwrite input data in {protected_path}. Use a different path."
            )


def _list_lake_paths(lake: Lake) -> list[Path]:
    files = [lake.lock_path, lake.marker_path, lake.tombstones_path, lake.saved_options_path, lake.journal_path]
    files += [lake.report_path, get_mirror_state_path(lake)]
    directories = [lake.root / name for name in ("tables", "bi", *ARRAY_DIRECTORIES)]
    return [*files, *directories, lake.attempts_directory, lake.models_directory] if lake.is_created() else []


def _is_earlier_export(path: Path, columns: Sequence[str]) -> bool:
    """Return whether `path` is a report, a submission workbook, or a table with exactly `columns`."""
    with path.open("rb") as file, suppress(zipfile.BadZipFile, KeyError, pl.exceptions.PolarsError):
        first_line = file.read(1 << 16).partition(b"\n")[0]
        file.seek(0)
        if first_line.startswith(b"PAR1"):
            return list(pl.read_parquet_schema(file)) == list(columns)
        if first_line.startswith(b"PK\3\4"):
            return b'name="records"' in zipfile.ZipFile(file).read("xl/workbook.xml")
        header_words = re.findall(r"\w+", first_line.decode(errors="replace"))
        is_same_header = bool(header_words) and header_words == re.findall(r"\w+", " ".join(columns))
        return is_same_header or (not columns and first_line == b"<!doctype html>")
    return False


def _list_sources(lake: Lake) -> tuple[set[str], set[str]]:
    """Return the URIs of the ledger's files, and of the directories that they were listed from."""
    if not lake.is_created():
        return set(), set()
    rows = LakeSnapshot(lake).scan_table(FILES).select("source_uri", "user_id").unique().collect()
    directories = set()
    for uri, user_id in rows.iter_rows():
        separator = "/" if "://" in uri else os.sep
        directory, _, name = uri.rpartition(separator)
        # With a directory per user, the source also has the directories of users who are not ingested yet.
        is_user_directory = user_id and user_id not in name and directory.endswith(f"{separator}{user_id}")
        directories.add(directory.rpartition(separator)[0] if is_user_directory else directory)
    return set(rows["source_uri"]), directories - {""}


def _is_same_as_any(path: Path, uris: set[str]) -> bool:
    """Compare local files by inode, because either side may be a link."""
    if isinstance(path, UPath):
        return str(path) in uris
    status = path.stat()
    for uri in uris:
        with suppress(OSError):
            if os.path.samestat(status, Path(uri).stat()):
                return True
    return False
