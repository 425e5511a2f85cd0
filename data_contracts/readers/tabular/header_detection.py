"""Header detection, which determines the header line, the separator and the profile in one search."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from data_contracts.devices.profiles import Profile
from data_contracts.errors import RefusedError
from data_contracts.io.delimited import SEPARATORS, parse_number, split_by_each_separator, split_fields
from data_contracts.io.text import normalize_column_name
from data_contracts.readers.tabular import column_names
from data_contracts.readers.tabular.table_header import TableHeader
from data_contracts.readers.tabular.title_block import normalize_lines, parse_title
from data_contracts.readers.tabular.unknown_table import build_header_error, build_unknown_text_error, check_is_table
from data_contracts.signals.raw_samples import SensorName

_MIN_MATCHED_COLUMNS = 3
_MAX_UNIT_ROWS = 3
_STARTS_WITH_NUMBER = re.compile(r'[\s"\u2212-]*\d')
_LETTER = re.compile(r"[^\W\dEeTZ_]")  # Other than those in numbers and timestamps.


def find_header(lines: Sequence[str], profiles: Sequence[Profile]) -> TableHeader:
    """Match the leading `lines` of a file to the best of `profiles`, or raise `UnknownHeaderError`."""
    header = _find_header_line(lines, profiles) or next(_iter_headerless_matches(lines, profiles), None)
    if not header:
        check_is_table(lines)
        raise build_unknown_text_error(lines)
    title_text = normalize_lines(lines[: header.data_line_index], header.separator)
    data_lines = (line for line in lines[header.data_line_index :] if any(map(str.isdigit, line)))
    first_row = split_fields(next(data_lines, ""), header.separator)
    return replace(header, first_row=first_row, title=parse_title(title_text, header.profile))


def build_header(columns: Sequence[str], profiles: Sequence[Profile]) -> TableHeader:
    """Match `columns` to the best of `profiles`, or raise `UnknownHeaderError`."""
    if header := _match_profiles([(columns, "")], profiles, []):
        return header
    raise build_header_error("No header matches a known profile.", columns)


def is_repeated_header(line: str, header: TableHeader) -> bool:
    """Return whether `line` repeats `header`. Raise `RefusedError` if it does so with another column order."""
    names = _rename_columns([*map(normalize_column_name, split_fields(line, header.separator))], header.profile)
    if len({*names} & {*header.profile.column_names}) < _MIN_MATCHED_COLUMNS:
        return False
    if any(name not in names[header.names.index(name) :][:1] for name in header.required_columns):
        raise RefusedError("A repeated header lists the columns in another order. Split the file at that line.")
    return True


def select_sensors(header: TableHeader) -> TableHeader:
    """Set the sensors of a table that has no partner file: the accelerometer, and the gyroscope if it is present."""
    gyro = header.profile.gyro
    if gyro and not header.profile.has_shared_columns and {*gyro.columns} & {*header.names}:
        return require_sensors(header, ("acc", "gyro"))
    header = require_sensors(header, ("acc",))
    if gyro and (unknown_columns := _find_gyroscope_like_columns(header)):
        cause = (
            f"Channels: the columns {', '.join(unknown_columns)} may be a gyroscope, but profile "
            f"{header.profile.name} expects {', '.join(gyro.columns)}."
        )
        raise build_header_error(cause, header.raw_names)
    return header


def require_sensors(header: TableHeader, sensor_names: tuple[SensorName, ...]) -> TableHeader:
    """Restrict `header` to `sensor_names`. Raise `RefusedError` if a required column is missing or duplicated."""
    header = replace(header, sensor_names=sensor_names)
    profile = header.profile
    if missing_columns := [name for name in header.channels if name not in header.names]:
        cause = f"Channels: missing column {', '.join(missing_columns)}, which profile {profile.name} requires."
        raise build_header_error(cause, header.raw_names)
    if not header.clock_columns:
        cause = f"Clock: missing column {' or '.join(profile.clock) or 'for the time'} of profile {profile.name}"
        raise build_header_error(f"{cause}, and no sampling rate is stated.", header.raw_names)
    if duplicate_names := [name for name in header.required_columns if header.names.count(name) > 1]:
        raise RefusedError(f"Channels: more than one column is named {', '.join(duplicate_names)}. Keep one.")
    return header


def _find_gyroscope_like_columns(header: TableHeader) -> list[str]:
    """Return the unused columns that have a gyroscope's name, or are the x, y and z of an unknown sensor."""
    unused_names = {
        name: raw_name.strip()
        for name, raw_name in zip(header.names, header.raw_names, strict=True)
        if name not in header.profile.column_names
    }
    known_patterns = (column_names.ACCELEROMETER_NAME, column_names.OTHER_SENSOR_NAME)
    unknown_names = {
        name
        for triplet in column_names.find_axis_triplets(unused_names)
        for name in triplet
        if not any(pattern.search(triplet[0]) for pattern in known_patterns)
    }
    return [
        raw for name, raw in unused_names.items() if name in unknown_names or column_names.GYROSCOPE_NAME.search(name)
    ]


def _find_header_line(lines: Sequence[str], profiles: Sequence[Profile]) -> TableHeader | None:
    """Return the best match among the `lines` above the data, because a title line may also contain column names."""
    best_header = None
    for index, line in enumerate(lines):
        if best_header and _STARTS_WITH_NUMBER.match(line):
            break
        if not _LETTER.search(line):
            continue
        header = _match_profiles(split_by_each_separator(line), profiles, lines[: index + 1])
        if header and _is_better_match(header, best_header):
            unit_row_count = _count_unit_rows(lines[index + 1 :], header.separator)
            best_header = replace(header, data_line_index=index + 1 + unit_row_count)
    return best_header


def _count_unit_rows(lines: Sequence[str], separator: str) -> int:
    """Return the number of leading `lines` that have a text in most fields and no number, such as `ms, g, g, g`."""
    for index, line in enumerate(lines[:_MAX_UNIT_ROWS]):
        fields = [field for field in split_fields(line, separator) if field.strip()]
        if (
            len(fields) < _MIN_MATCHED_COLUMNS
            or _STARTS_WITH_NUMBER.match(line)
            or not all(map(_LETTER.search, fields))
        ):
            return index
    return 0


def _match_profiles(
    splits: Sequence[tuple[Sequence[str], str]], profiles: Sequence[Profile], leading_lines: Sequence[str]
) -> TableHeader | None:
    """Return the best match. Each of `splits` is (fields, separator)."""
    best_header = None
    candidates = [
        ([*map(normalize_column_name, fields)], fields, separator)
        for fields, separator in splits
        if len(fields) >= _MIN_MATCHED_COLUMNS
    ]
    for profile in profiles:
        for normalized_names, fields, separator in candidates:
            header = TableHeader(profile, _rename_columns(normalized_names, profile), fields, separator)
            if _is_better_match(header, best_header) and (
                not profile.signature or profile.signature.search(normalize_lines(leading_lines, separator))
            ):
                best_header = header
    return best_header


def _is_better_match(header: TableHeader, best_header: TableHeader | None) -> bool:
    """Prefer a header with a clock and an accelerometer, and then the one that matches more columns."""

    def compute_score(candidate: TableHeader) -> tuple[bool, int]:
        has_acc = {*candidate.profile.acc.columns} <= {*candidate.names}
        return has_acc and bool(candidate.clock_columns), candidate.matched_column_count

    is_match = header.matched_column_count >= _MIN_MATCHED_COLUMNS
    return is_match and (not best_header or compute_score(header) > compute_score(best_header))


def _rename_columns(names: Sequence[str], profile: Profile) -> tuple[str, ...]:
    """Replace the normalized `names` that `profile` knows with its spelling."""
    spellings = {name: name for name in profile.column_names} | profile.aliases
    renames = {normalize_column_name(spelling): name for spelling, name in spellings.items()}
    for pattern, column in [item for item in renames.items() if "*" in item[0]]:
        if column not in map(renames.get, names):  # An earlier pattern takes precedence.
            renames |= dict.fromkeys(fnmatch.filter(names, pattern.replace("[", "[[]")), column)
    return tuple(renames.get(name, name) for name in names)


def _iter_headerless_matches(lines: Sequence[str], profiles: Sequence[Profile]) -> Iterator[TableHeader]:
    """Yield a header for each profile with `headerless_columns` that fit the first row after its signature."""
    profiles = [profile for profile in profiles if profile.headerless_columns]
    for separator in f"{SEPARATORS} " if profiles else "":
        text = normalize_lines(lines, separator)
        for profile in profiles:
            match = profile.signature.search(text) if profile.signature else None
            if profile.signature and not match:
                continue
            start_index = text.count("\n", 0, match.end() - 1) + 1 if match and match.end() else 0
            rows = [line.split("\t") for line in text.split("\n")]
            layouts = ((index, _select_layout(rows[index], profile)) for index in range(start_index, len(rows)))
            index, names = next((layout for layout in layouts if layout[1]), (0, ()))
            # Above the rows of an app that is recognized by its signature, other column names mean another layout.
            has_unknown_header = match and index and sum(field[:1].isalpha() for field in rows[index - 1]) >= 3
            if names and not has_unknown_header:
                yield TableHeader(profile, names, names, separator, index)


def _select_layout(fields: Sequence[str], profile: Profile) -> tuple[str, ...]:
    """Return the longest layout whose accelerometer columns are numbers in `fields`, or an empty tuple."""
    layouts = (
        names
        for names in profile.headerless_columns
        if len(names) <= len(fields)
        and all(parse_number(fields[names.index(name)]) is not None for name in profile.acc.columns)
    )
    names = max(layouts, key=len, default=())
    return (*names, *(f"column_{index + 1}" for index in range(len(names), len(fields)))) if names else ()
