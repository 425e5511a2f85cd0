"""`defaults.json`: the options that a lake persists, so that omitting one later changes no result."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

from data_contracts.devices.profiles import Profile
from data_contracts.timing.timezones import Zones
from tasks.lake.layout import Lake
from tasks.lake.metric_thresholds import MetricThresholds
from tasks.lake.transaction import Transaction
from tasks.storage.filesystem import format_json, read_json
from tasks.storage.hashing import compute_content_id

_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\|\\\\")


@dataclass(frozen=True)
class SavedOptions:
    """The content of `defaults.json`. The keys of each mapping come from `compute_source_key`.

    Attributes:
        user_patterns: None marks a source to which `format_1_user_pattern` does not apply.
        profiles: An empty tuple selects the built-in profiles.
        timezones: The `timezone` option of each source, for its timestamps without an offset.
        clock_timezones: The `clock_timezone` option of each source. None selects the zone of the wearer.
        zones: The zones of local dates, for the whole lake.
        upside_down: Subjects of gestures.
        format_1_user_pattern: Format 1 applied one pattern to every source. The sources that it ingested keep it.
    """

    user_patterns: Mapping[str, str | None] = field(default_factory=dict)
    profiles: Mapping[str, tuple[Profile, ...]] = field(default_factory=dict)
    timezones: Mapping[str, str] = field(default_factory=dict)
    zones: Zones = field(default_factory=Zones)
    upside_down: tuple[str, ...] = ()
    format_1_user_pattern: str | None = None
    clock_timezones: Mapping[str, str | None] = field(default_factory=dict)
    thresholds: MetricThresholds = field(default_factory=MetricThresholds)

    def remove_user(self, user_id: str) -> SavedOptions:
        """Return a copy without the time zones and the orientation of `user_id`."""
        by_user = {other_id: history for other_id, history in self.zones.by_user.items() if other_id != user_id}
        return replace(
            self,
            zones=replace(self.zones, by_user=by_user),
            upside_down=tuple(subject for subject in self.upside_down if subject != user_id),
        )


def compute_source_key(uri: str) -> str:
    """Hash each component of an absolute path or URL.

    The key starts with the key of each parent directory. It contains no name, so erasing a user can keep it.
    """
    posix_uri = PureWindowsPath(uri).as_posix() if _WINDOWS_PATH.match(uri) else uri
    prefixes = itertools.accumulate(posix_uri.rstrip("/").split("/"))
    return "".join(f"{compute_content_id(prefix)[:8]}/" for prefix in prefixes)


def read_saved_options(lake: Lake) -> SavedOptions:
    """Read `defaults.json` of any format version. A lake without the file has no saved options."""
    return read_json(lake.saved_options_path, _from_json) if lake.saved_options_path.exists() else SavedOptions()


def write_saved_options(transaction: Transaction, options: SavedOptions) -> None:
    """Write `defaults.json`, unless its content would not change."""
    path = transaction.lake.saved_options_path
    # Compare bytes, not parsed options: a format 1 file has a plain source path, which may name an erased user.
    stored_content = path.read_bytes() if path.exists() else format_json(_to_json(SavedOptions()))
    if stored_content != format_json(_to_json(options)):
        transaction.write_json(path, _to_json(options))


def _to_json(options: SavedOptions) -> dict[str, Any]:
    return {
        "user_patterns": options.user_patterns,
        "profiles": {key: [profile.to_json() for profile in profiles] for key, profiles in options.profiles.items()},
        "timezones": options.timezones,
        "zones": options.zones.to_json(),
        "upside_down": options.upside_down,
        "format_1_user_pattern": options.format_1_user_pattern,
        "clock_timezones": options.clock_timezones,
        "cut_points_mg": options.thresholds.cut_points_mg,
        "valid_day_hours": options.thresholds.valid_day_hours,
    }


def _from_json(stored: Mapping[str, Any]) -> SavedOptions:
    if "pattern_source" in stored:
        stored = _upgrade_format_1(stored)
    stored = _to_json(SavedOptions()) | dict(stored)  # An earlier format lacks the later keys.
    return SavedOptions(
        user_patterns=dict(stored["user_patterns"]),
        profiles={key: tuple(map(Profile.model_validate, profiles)) for key, profiles in stored["profiles"].items()},
        timezones=dict(stored["timezones"]),
        zones=Zones.from_json(stored["zones"]),
        upside_down=tuple(stored["upside_down"]),
        format_1_user_pattern=stored["format_1_user_pattern"],
        clock_timezones=dict(stored["clock_timezones"]),
        thresholds=MetricThresholds(tuple(stored["cut_points_mg"]), stored["valid_day_hours"]),
    )


def _upgrade_format_1(stored: Mapping[str, Any]) -> dict[str, Any]:
    pattern = stored["user_pattern"]
    source = stored["pattern_source"]  # None after a user with the name of one of its directories was erased.
    user_patterns = {compute_source_key(source): pattern} if source else {}
    return {**stored, "user_patterns": user_patterns, "timezones": {}, "format_1_user_pattern": pattern}
