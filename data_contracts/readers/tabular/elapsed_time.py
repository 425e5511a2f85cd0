"""The start of an elapsed-time clock: from the app's time log, or else the export's path."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from data_contracts.devices.export_grouping import get_export_name
from data_contracts.devices.profiles import Profile
from data_contracts.errors import RefusedError, TableFormatError
from data_contracts.io.input_file import InputFile
from data_contracts.io.spreadsheet import NoHeaderError, parse_csv_sheet
from data_contracts.io.text import decode_chunks
from data_contracts.timing.timestamp_parsing import TimezoneLookup, parse_timestamp_ms

_TIMESTAMP_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)([T _-]?)([0-2]\d)[-_.:]?([0-5]\d)"
    r"(?:[-_.:]?([0-5]\d)(\.\d{1,6})?)?+(?!\d)(.*)"
)
_UTC_OFFSET = re.compile(r"[ _]?(?:(?:Z|UTC|GMT)?([+-][01]\d)(?:[-_:]?(00|30|45))?|Z|UTC|GMT)(?![^\W_]|:)")
_AM_OR_PM = re.compile(r"[ _]?[AP]\.?M(?![^\W_])", re.IGNORECASE)


@dataclass(frozen=True)
class ClockAnchors:
    """The elapsed time and the Unix time at each start of a clock that does not advance while paused."""

    elapsed_ms: Sequence[float]
    unix_ms: Sequence[float]

    def to_unix_ms(self, elapsed_ms: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert each of `elapsed_ms` with the latest anchor that precedes it."""
        anchor_indices = np.searchsorted(self.elapsed_ms[1:], elapsed_ms, side="right")
        return np.asarray(elapsed_ms + np.subtract(self.unix_ms, self.elapsed_ms)[anchor_indices])


def find_start_in_path(path: str, profile: Profile, get_timezone: TimezoneLookup) -> int | None:
    """Return the Unix ms of the timestamp in the name of the export at `path` or of its directory, if there is one."""
    if not (start_text := _find_timestamp_in_path(path, profile)):
        return None
    try:
        return parse_timestamp_ms(start_text, get_timezone)
    except ValueError as error:
        raise RefusedError(f"Clock: the start {error}") from error


def _find_timestamp_in_path(path: str, profile: Profile) -> str | None:
    """Search the names of the export and its parent. A timestamp in another ancestor probably dates a backup."""
    archive, _, member = re.sub(r"(?i)\.zip/", "\0", path).partition("\0")
    names = archive.split("/")[-2:] + member.split("/") if member else get_export_name(path, [profile]).split("/")[-2:]
    for name in reversed(names):
        if match := _TIMESTAMP_IN_NAME.search(name):
            year, month, day, separator, hour, minute, second, fraction, remainder = match.groups("")
            zone = _UTC_OFFSET.match(remainder)
            # Outside strict ISO 8601, 0800-0900 may be a time range or a time with an offset.
            if _AM_OR_PM.match(remainder) or (zone and separator != "T" and remainder.startswith("-")):
                raise RefusedError(f"Clock: the time in {name!r} is ambiguous. Write it as 2026-03-01T08-00-00-0500.")
            offset = "" if not zone else f"{zone[1]}{zone[2] or ''}" if zone[1] else "Z"
            return f"{year}-{month}-{day}T{hour}:{minute}:{second or '00'}{fraction}{offset}"
    return None


def read_time_log(file: InputFile) -> ClockAnchors | None:
    """Read the START events of phyphox's `meta/time.csv`, whose times are in seconds."""
    text = "".join(decode_chunks([file.read_start()]))
    try:
        rows = parse_csv_sheet(text, file.name, ["event", "experiment_time", "system_time"])
        anchors = [
            (1000 * float(row["experiment_time"].replace(",", ".")), _parse_system_time_ms(row["system_time"]))
            for row in rows
            if row["event"].upper() == "START"
        ]
    except NoHeaderError:
        return None
    except (TableFormatError, ValueError) as error:
        raise RefusedError(f"Clock: cannot read {file.name} ({error}). Export it again.") from error
    if not all(math.isfinite(time_ms) for anchor in anchors for time_ms in anchor):
        raise RefusedError(f"Clock: {file.name} contains a time that is not a finite number. Export it again.")
    return ClockAnchors(*zip(*sorted(anchors), strict=True)) if anchors else None


def _parse_system_time_ms(seconds: str) -> float:
    number = seconds.replace(",", ".")
    if math.isfinite(float(number)) and int(Decimal(number).as_tuple().exponent) > 0:
        raise ValueError(f"system_time={seconds} is rounded")
    return 1000 * float(number)
