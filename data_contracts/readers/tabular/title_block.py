"""The values that the lines above a table state: its rate, start, date format and UTC offset."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time

from data_contracts.devices.profiles import Profile
from data_contracts.errors import RefusedError
from data_contracts.io.delimited import parse_number, split_fields
from data_contracts.timing.timestamp_parsing import TimezoneLookup, find_utc_offset_ms
from data_contracts.timing.timezones import parse_utc_offset_minutes

# ActiLife states the date format in .NET's notation.
_STRFTIME_CODES = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"}
_MAX_LINE_LENGTH = 2000  # Bounds the time that a profile's regular expressions take.


@dataclass(frozen=True)
class TitleValues:
    """The parsed groups of a profile's `title_patterns`. None means that the file does not state the value."""

    rate_hz: float | None = None
    start_wall_ms: float | None = None
    utc_offset_ms: float | None = None
    date_format: str | None = None  # In strftime notation.

    def find_start_ms(self, get_timezone: TimezoneLookup) -> float | None:
        """Return the Unix time of the start, if it is stated."""
        if self.start_wall_ms is None:
            return None
        if self.utc_offset_ms is None:
            return self.start_wall_ms - find_utc_offset_ms(self.start_wall_ms, get_timezone)
        return self.start_wall_ms - self.utc_offset_ms

    def check_date_order(self, first_time: str) -> None:
        """Raise `RefusedError` if `first_time` has the start's date with day and month swapped."""
        if self.start_wall_ms is None or not self.date_format:
            return
        start = datetime.fromtimestamp(self.start_wall_ms / 1000, UTC)
        numbers = [*map(int, re.findall(r"\d{1,4}", first_time)[:2])]
        swapped_numbers = {"%m": [start.day, start.month], "%d": [start.month, start.day]}.get(self.date_format[:2])
        if start.day != start.month and numbers == swapped_numbers:
            raise RefusedError(
                f"Clock: the first timestamp, {first_time}, has day and month in another order than the title's "
                "date format. A spreadsheet may have rewritten it. Export the file again."
            )


def normalize_lines(lines: Sequence[str], separator: str) -> str:
    """Join the stripped fields of each line by tabs, so that a pattern matches however a spreadsheet saved them."""
    rows = (split_fields(line[:_MAX_LINE_LENGTH].replace("\0", "").replace("\u2212", "-"), separator) for line in lines)
    return "".join("\t".join(field.strip() for field in fields).rstrip() + "\n" for fields in rows)


def parse_title(text: str, profile: Profile) -> TitleValues:
    """Apply the `title_patterns` of `profile` to the output of `normalize_lines`."""
    matches = filter(None, (pattern.search(text) for pattern in profile.title_patterns))
    groups = {name: value for match in matches for name, value in match.groupdict().items() if value}
    try:
        return _parse_groups(groups)
    except (ValueError, re.PatternError) as error:
        raise RefusedError(f"Clock: the title lines state {groups}, which cannot be parsed: {error}.") from error


def _parse_groups(groups: dict[str, str]) -> TitleValues:
    rate_hz = _parse_positive_number(groups["rate_hz"]) if "rate_hz" in groups else None
    if "start_unix_s" in groups:
        return TitleValues(rate_hz, 1000 * _parse_positive_number(groups["start_unix_s"]), utc_offset_ms=0)
    date_format = re.sub(
        "|".join(_STRFTIME_CODES), lambda code: _STRFTIME_CODES[code[0]], groups.get("date_format", "")
    )
    start_wall_ms = None
    if "start_date" in groups and "start_time" in groups:
        start_date = datetime.strptime(groups["start_date"], date_format or "%Y-%m-%d").replace(tzinfo=UTC)
        start_time = time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", groups["start_time"]).replace("_", "."))
        start_wall_ms = datetime.combine(start_date, start_time, UTC).timestamp() * 1000
    utc_offset_ms = None
    if "utc_offset" in groups:
        if (minutes := parse_utc_offset_minutes(groups["utc_offset"])) is None:
            raise ValueError("utc_offset is not an offset such as GMT +01:00")
        utc_offset_ms = 60_000 * minutes
    return TitleValues(rate_hz, start_wall_ms, utc_offset_ms, date_format or None)


def _parse_positive_number(text: str) -> float:
    number = parse_number(text)
    if number is None or not 0 < number < 1e11:
        raise ValueError(f"{text} is out of range")
    return number
