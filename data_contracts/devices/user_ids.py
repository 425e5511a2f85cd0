"""Normalization of user ids, and detection of ids that probably name the same user."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

from data_contracts.errors import OptionError

# What browsers, Windows Explorer, macOS Finder, GNOME Files and Google Drive add to the name of a copy.
_COPY_MARKER = re.compile(r"^copy of |(\s*\((\d+|copy( \d+)?)\)|[ _-]+copy( ?\d+)?)+$")
_DECIMAL_NUMBER = re.compile(r"(\d+)[.,](\d*?)0*")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


def normalize_user_id(user_id: str) -> str:
    """Return `user_id` in the stored form, Unicode NFC. macOS decomposes accented characters in file names."""
    return unicodedata.normalize("NFC", user_id)


def group_similar_user_ids(user_ids: Iterable[str]) -> list[tuple[str, ...]]:
    """Return the sorted groups of two or more ids that differ only by case, a copy suffix or number formatting."""
    groups: dict[str, list[str]] = defaultdict(list)
    for user_id in sorted(set(user_ids)):
        groups[_compute_similarity_key(user_id)].append(user_id)
    return [tuple(group) for group in groups.values() if len(group) > 1]


def check_timezone_user_ids(timezone_user_ids: Collection[str], user_ids: Iterable[str]) -> None:
    """Raise `OptionError` if one of `user_ids` is not in `timezone_user_ids`, but a similar id is."""
    if not timezone_user_ids:
        return
    id_by_key = {_compute_similarity_key(user_id): user_id for user_id in timezone_user_ids}
    near_matches = [
        f"{id_by_key[key]!r} but not {user_id!r}"
        for user_id in sorted(set(user_ids).difference(timezone_user_ids))
        if (key := _compute_similarity_key(user_id)) in id_by_key
    ]
    if near_matches:
        raise OptionError(
            f"user_timezones has {'; '.join(near_matches)}. For one user, correct the id there or in the file's path. "
            "For two users, list both ids in the --user-timezones file."
        )


def _compute_similarity_key(user_id: str) -> str:
    key = _COPY_MARKER.sub("", unicodedata.normalize("NFKC", user_id).casefold().strip()).strip()
    if number := _DECIMAL_NUMBER.fullmatch(key):
        return f"{_LEADING_ZEROS.sub('', number[1])}.{number[2]}".rstrip(".")
    return _LEADING_ZEROS.sub("", key)
