"""Selection of the format reader for an export, and of the export in a zip archive."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from data_contracts.devices.export_grouping import Export, group_export_files, has_generated_name
from data_contracts.devices.profiles import Profile
from data_contracts.errors import RefusedError
from data_contracts.io.file_names import TABLE_SUFFIXES
from data_contracts.io.input_file import InputFile, open_zip_members
from data_contracts.readers.binary.fit import reject_fit
from data_contracts.readers.binary.registry import BINARY_READERS
from data_contracts.readers.format_reader import FormatReader, ReadOptions, SampleStream
from data_contracts.readers.json_reader import JSON_READER
from data_contracts.readers.tabular.blocks import find_table_header
from data_contracts.readers.tabular.reader import TABLE_READER
from data_contracts.readers.tabular.unknown_table import UnknownHeaderError


@contextmanager
def open_export(export: Export[InputFile], options: ReadOptions) -> Iterator[SampleStream]:
    """Yield the stream of `export`, whose blocks must be consumed within the context."""
    if export.path.suffix != ".zip" or _detect_reader(export.path) is not TABLE_READER:
        yield _open_stream(export, options)
        return
    with open_zip_members(export.path) as members:
        yield _open_stream(_select_zip_export(members, options.profiles), options)


def _detect_reader(file: InputFile) -> FormatReader:
    return next(reader for reader in (*BINARY_READERS, JSON_READER, TABLE_READER) if reader.detect(file))


def _open_stream(export: Export[InputFile], options: ReadOptions) -> SampleStream:
    reject_fit(export.path)
    reader = _detect_reader(export.path)
    if not (profiles := [profile for profile in options.profiles if profile.format == reader.format]):
        raise RefusedError(
            f"The file is {reader.description}, but no given profile has format={reader.format}. Add one to --profile."
        )
    return reader.open_stream(export, replace(options, profiles=profiles))


def _select_zip_export(members: dict[str, InputFile], profiles: Sequence[Profile]) -> Export[InputFile]:
    """Return the only export with a known header. If there is none, return the largest, whose error is reported."""
    exports = [export.map(members.__getitem__) for export in group_export_files(members, profiles, is_final=True)]
    profile_by_path: dict[str, Profile | None] = {}  # None for a format other than a table.
    table_profiles = [profile for profile in profiles if profile.format == TABLE_READER.format]
    for export in exports:
        try:
            is_table = _detect_reader(export.path) is TABLE_READER
            profile_by_path[export.path.path] = (
                find_table_header(export.path, table_profiles).profile if is_table else None
            )
        except RefusedError as error:
            if export.path.suffix in TABLE_SUFFIXES and not isinstance(error, UnknownHeaderError):
                raise RefusedError(f"{export.path.name}: {error}") from error
    # An app's other files may have the same columns as the one that its profile names.
    named_paths = {
        path: profile for path, profile in profile_by_path.items() if profile and has_generated_name(path, profile)
    }
    recognized_exports = [
        export
        for export in exports
        if (path := export.path.path) in named_paths
        or (path in profile_by_path and profile_by_path[path] not in named_paths.values())
    ]
    if len(recognized_exports) > 1:
        names = " and ".join(export.path.name for export in recognized_exports[:2])
        raise RefusedError(f"The zip contains {len(recognized_exports)} exports, including {names}. Extract it.")
    if not exports:
        raise RefusedError("The zip is empty. Export or upload it again.")
    return max(recognized_exports or exports, key=lambda export: export.path.size_bytes)
