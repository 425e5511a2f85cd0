"""Grouping of files into exports by name. An export is the file, or files, of one recording."""

import fnmatch
import functools
import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from data_contracts.devices.profiles import Profile
from data_contracts.io.file_names import COMPRESSIONS, DATA_SUFFIXES, TABLE_SUFFIXES, is_candidate

_COPY_NUMBER = re.compile(r"( \(\d+\))+$")
# The two files of a renamed or copied export share this suffix.
_PAIR_SUFFIX = re.compile(r"([ _-]?\(\d+\)|[ _-]?(?<!\d)\d{1,3}|[ _-]+copy){1,3}$", re.IGNORECASE)

type _GroupKey = tuple[str, str, str, str]  # Directory, profile name, prefix and postfix.


@dataclass(frozen=True)
class Export[PathT]:
    """The files of one recording."""

    path: PathT
    partner: PathT | None = None  # The gyroscope file, if the sensors are in separate files.
    time_log: PathT | None = None  # The profile's `time_log` or `gravity_file`. The ledger stores either one here.
    is_complete: bool = False  # An accelerometer file has no partner, and none can arrive later.

    @property
    def files(self) -> list[PathT]:
        return [path for path in (self.path, self.partner, self.time_log) if path is not None]

    def map[ResultT](self, convert: Callable[[PathT], ResultT]) -> Export[ResultT]:
        """Return the export with `convert` applied to each file."""
        partner, time_log = (None if path is None else convert(path) for path in (self.partner, self.time_log))
        return Export(convert(self.path), partner, time_log, self.is_complete)


@dataclass(frozen=True)
class _FileNameMatch:
    """A match of a profile's `file` pattern, with the parts of the stem before and after it."""

    profile: Profile
    is_gyro: bool
    prefix: str
    postfix: str

    def get_group_key(self, path: str) -> _GroupKey:
        return posixpath.dirname(path), self.profile.name, self.prefix, self.postfix


def group_export_files(paths: Iterable[str], profiles: Sequence[Profile], is_final: bool = False) -> list[Export[str]]:
    """Group relative POSIX `paths` into sorted exports. A file without exactly one partner is a separate export.

    `is_final` states that no further file will arrive, unlike in the source of a lake.
    """
    matches = _match_file_names(list(paths), profiles)
    profiles_by_directory: dict[str, dict[str, Profile]] = defaultdict(dict)
    for path, candidates in matches.items():
        if candidates:
            profiles_by_directory[posixpath.dirname(path)][candidates[0].profile.name] = candidates[0].profile
    time_logs: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for path in [*matches] if profiles_by_directory else []:
        for directory, profile_name, is_time_log in _iter_companion_owners(path, profiles_by_directory):
            matches.pop(path, None)
            if is_time_log:
                time_logs[directory, profile_name][_split_pair_suffix(get_stem(path))[1]] = path
    exports = [Export(path) for path, candidates in matches.items() if not candidates]
    groups = _group_matches({path: candidates for path, candidates in matches.items() if candidates})
    postfix_counts = Counter((directory, profile_name, postfix) for directory, profile_name, _, postfix in groups)
    group_counts = Counter(key[:2] for key in groups)
    # A gyroscope file without a partner may belong to an accelerometer file whose name differs.
    unpaired_gyro_directories = {key[0] for key, (acc_paths, _) in groups.items() if not acc_paths}
    for (directory, profile_name, _, postfix), (acc_paths, gyro_paths) in groups.items():
        # A time log belongs to the only export with its copy number, or to the only export that was renamed.
        logs = time_logs[directory, profile_name]
        is_renamed = group_counts[directory, profile_name] == len(logs) == 1 and not _COPY_NUMBER.search(postfix)
        time_log = logs.get("" if is_renamed and postfix not in logs else postfix)
        time_log = time_log if postfix_counts[directory, profile_name, postfix] == 1 else None
        if len(acc_paths) == len(gyro_paths) == 1:
            exports.append(Export(acc_paths[0], gyro_paths[0], time_log))
        else:
            is_complete = is_final and not gyro_paths and directory not in unpaired_gyro_directories
            exports += [Export(path, None, time_log, is_complete) for path in acc_paths + gyro_paths]
    return sorted(exports, key=lambda export: export.path)


def _match_file_names(paths: Sequence[str], profiles: Sequence[Profile]) -> dict[str, list[_FileNameMatch]]:
    """Return the matches of each path, best first.

    phyphox and Sensor Logger generate the same names, so a profile is preferred where its `metadata_file` exists.
    """
    stems = {(posixpath.dirname(path), get_stem(path).casefold()) for path in paths}

    def compute_rank(path: str, profile: Profile) -> int:
        if not profile.metadata_file:
            return 1
        return 0 if (posixpath.dirname(path), profile.metadata_file.casefold()) in stems else 2

    return {
        path: sorted(_iter_name_matches(path, profiles), key=lambda match: compute_rank(path, match.profile))
        for path in paths
    }


def _group_matches(matches: dict[str, list[_FileNameMatch]]) -> dict[_GroupKey, tuple[list[str], list[str]]]:
    """Return the accelerometer and gyroscope paths of each group. A gyroscope file joins a group that exists."""
    groups: dict[_GroupKey, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for path, candidates in sorted(matches.items(), key=lambda item: item[1][0].is_gyro):
        keys = [match.get_group_key(path) for match in candidates]
        if candidates[0].is_gyro:
            groups[next((key for key in keys if key in groups), keys[0])][1].append(path)
        else:
            groups[keys[0]][0].append(path)
    return groups


def find_exports(paths: Sequence[Path], profiles: Sequence[Profile]) -> list[Export[Path]]:
    """Return the exports under each directory in `paths`, and the export that contains each file.

    An export appears once, even if `paths` lists several of its files. Companion files are omitted.
    """
    exports: list[Export[Path]] = []
    # A file's directory is listed only if the file's name matches a profile.
    matches = {path: match for path in paths if (match := _match_file_name(path.name, profiles))}
    export_by_file: dict[Path, Export[Path]] = {}
    for directory, time_log in {(path.parent, match.profile.time_log) for path, match in matches.items()}:
        siblings = [*directory.glob("*"), *(directory.glob(f"{time_log}*") if time_log else [])]
        for export in _group_paths(directory, siblings, profiles):
            # An export with a time log takes precedence.
            export_by_file |= {path: export for path in export.files if export.time_log or path not in export_by_file}
    app_directories = {path.parent for path in matches if path in export_by_file}
    for path in paths:
        if path.is_dir():
            exports += _group_paths(path, path.rglob("*"), profiles)
        elif path in export_by_file or path.parent not in app_directories or not path.exists():
            exports.append(export_by_file.get(path, Export(path)))
    return list(dict.fromkeys(exports))


def get_export_name(path: str, profiles: Sequence[Profile]) -> str:
    """Return the POSIX `path` without known suffixes, copy number or the part that the app generates.

    If the app generates the whole file name, return the directory.
    """
    match = _match_file_name(path, profiles)
    directory = posixpath.dirname(path)
    stem = match.prefix if match else _strip_known_suffixes(posixpath.basename(path))
    if match and match.profile.session_pattern:
        stem = match.profile.session_pattern.sub("", stem)
    return _COPY_NUMBER.sub("", posixpath.join(directory, stem) if stem else directory)


def has_generated_name(path: str, profile: Profile) -> bool:
    """Return whether the POSIX `path` matches one of the `file` patterns of `profile`."""
    return _match_file_name(path, [profile]) is not None


def is_gyro_file(path: str, profile: Profile) -> bool:
    """Return whether the POSIX `path` matches the `gyro.file` pattern of `profile`."""
    match = _match_file_name(path, [profile])
    return match is not None and match.is_gyro


def _group_paths(root: Path, paths: Iterable[Path], profiles: Sequence[Profile]) -> list[Export[Path]]:
    relative_paths = (path.relative_to(root).as_posix() for path in paths if path.is_file())
    exports = group_export_files(filter(is_candidate, relative_paths), profiles, is_final=True)
    return [export.map(root.joinpath) for export in exports]


def _strip_known_suffixes(name: str) -> str:
    """Strip a compression or zip suffix, then one of `DATA_SUFFIXES`. Other suffixes may distinguish two users."""
    stem, suffix = posixpath.splitext(name)
    if suffix.lower() in (*COMPRESSIONS, ".zip"):
        stem, suffix = posixpath.splitext(stem)
    # A copy number precedes the last suffix, as in `ann.txt (1).gz`, or all suffixes.
    suffix = _COPY_NUMBER.sub("", suffix)
    return stem if suffix.lower() in ("", *DATA_SUFFIXES) else _COPY_NUMBER.sub("", stem) + suffix


def get_stem(path: str) -> str:
    """Strip any suffix, for matching the names that an app generates, such as `Microphone.mp4`."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    is_zipped_table = suffix.lower() == ".zip" and stem.lower().endswith(TABLE_SUFFIXES)
    return posixpath.splitext(stem)[0] if suffix.lower() in COMPRESSIONS or is_zipped_table else stem


def _split_pair_suffix(stem: str) -> tuple[str, str]:
    base_stem = _PAIR_SUFFIX.sub("", stem)
    return base_stem, stem[len(base_stem) :]


def _match_file_name(path: str, profiles: Sequence[Profile]) -> _FileNameMatch | None:
    return next(_iter_name_matches(path, profiles), None)


def _iter_name_matches(path: str, profiles: Sequence[Profile]) -> Iterator[_FileNameMatch]:
    stem = get_stem(path)
    unnumbered_stem = _COPY_NUMBER.sub("", stem)
    base_stem, _ = _split_pair_suffix(unnumbered_stem)
    for profile in profiles:
        if not profile.acc.file:
            continue
        gyro_file = profile.gyro_file
        for pattern in filter(None, (profile.acc.file, gyro_file)):
            search = _compile_ignoring_case(pattern).search
            # In the name of a single file, a number may identify the user.
            if match := search(unnumbered_stem) or (search(base_stem) if gyro_file else None):
                yield _FileNameMatch(profile, pattern is gyro_file, stem[: match.start()], stem[match.end() :])
                break


@functools.cache
def _compile_ignoring_case(pattern: re.Pattern[str]) -> re.Pattern[str]:
    return re.compile(pattern.pattern, re.IGNORECASE)


def _iter_companion_owners(
    path: str, profiles_by_directory: dict[str, dict[str, Profile]]
) -> Iterator[tuple[str, str, bool]]:
    """Yield (directory, profile name, is time log) for each profile that lists `path` as a companion file."""
    directory = posixpath.dirname(path)
    stem = _COPY_NUMBER.sub("", get_stem(path)).casefold()
    parent, directory_name = posixpath.split(directory)
    scopes = ((directory, ""), (parent, f"{directory_name.casefold()}/"))
    for (export_directory, prefix), base_stem in itertools.product(scopes, {stem, _split_pair_suffix(stem)[0]}):
        name = prefix + base_stem
        for profile in profiles_by_directory.get(export_directory, {}).values():
            globs = (glob.casefold() for glob in profile.companions if glob.count("/") == name.count("/"))
            is_time_log = name == (profile.time_log or profile.gravity_file or "").casefold()
            if is_time_log or any(fnmatch.fnmatchcase(name, glob) for glob in globs):
                yield export_directory, profile.name, is_time_log
