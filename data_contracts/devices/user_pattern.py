"""Derivation of `user_id` from a file's path."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from data_contracts.devices.export_grouping import get_export_name
from data_contracts.devices.profiles import Profile
from data_contracts.devices.user_ids import normalize_user_id
from data_contracts.errors import OptionError, RefusedError


@dataclass(frozen=True)
class UserRule:
    """A validated value of `--user-pattern`."""

    pattern: str = "stem"  # "stem", "folder", or a regular expression.

    def __post_init__(self) -> None:
        if self.pattern in ("stem", "folder"):
            return
        try:
            has_group = re.compile(self.pattern).groups > 0
        except re.error as error:
            raise OptionError(f"--user-pattern {self.pattern!r} is not a regular expression: {error}.") from error
        if not has_group:
            raise OptionError(
                f"--user-pattern is {self.pattern!r}. Use stem, folder, or a regular expression with a group "
                "for the user id, such as '^(?P<user>[^_]+)_'."
            )

    def parse_user_id(self, relative_path: str, profiles: Sequence[Profile] = (), source_name: str = "") -> str:
        """Return the user id in `relative_path`, or raise `RefusedError`.

        `relative_path` is a POSIX path below the source directory. That directory's name, `source_name`, is the
        stem of an export that lies directly in it and has fixed file names.
        """
        path = PurePosixPath(normalize_user_id(relative_path))
        if self.pattern == "stem":
            stem = get_export_name(str(path), profiles).rpartition("/")[2]
            user_id = stem or normalize_user_id(source_name)
        elif self.pattern == "folder":
            user_id = path.parts[0] if len(path.parts) > 1 else ""
        else:
            match = re.search(self.pattern, str(path))
            user_id = (match and match[match.re.groupindex.get("user", 1)]) or ""
        if not user_id:
            raise RefusedError(
                f"The path names no user under --user-pattern {self.pattern}. Move the file, or change the pattern."
            )
        return user_id

    def parse_standalone_user_id(self, path: str, profiles: Sequence[Profile] = ()) -> str:
        """Return the user id in the shortest trailing part of `path` that has one, for a file without a source."""
        parts = Path(os.path.abspath(path)).parts  # noqa: PTH100 - `resolve` would use the name of a link's target
        for start_index in range(len(parts) - 1, 1, -1):
            with suppress(RefusedError):
                return self.parse_user_id("/".join(parts[start_index:]), profiles)
        return self.parse_user_id("/".join(parts[1:]), profiles)


def check_unambiguous_users(relative_paths: Iterable[str], profiles: Sequence[Profile]) -> None:
    """Raise `OptionError` if an export is in a subdirectory. Call this when `--user-pattern` is not set."""
    if ambiguous_paths := [path for path in relative_paths if "/" in path and "/" in get_export_name(path, profiles)]:
        examples = [
            f"  {path}: user {UserRule('stem').parse_user_id(path, profiles)!r} by stem, "
            f"or {UserRule('folder').parse_user_id(path)!r} by folder"
            for path in ambiguous_paths[:3]
        ]
        raise OptionError(
            "\n".join(
                ["The source has subdirectories, so the user id can be derived from a path in two ways:", *examples]
            )
            + "\nSet --user-pattern stem, --user-pattern folder or --user-pattern REGEX."
        )
