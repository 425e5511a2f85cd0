"""The clock column of a table sample, and its format, from the size and step of its values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data_contracts.io.text import normalize_column_name
from data_contracts.readers.proposal.table_sample import TableSample
from data_contracts.timing.timestamp_parsing import get_ticks_per_second, parse_clock_column

_TIME_NAME = re.compile(r"time|zeit|stamp|epoch|elapsed|clock|millis|micros|nanos|seconds|^ts?(?![a-z])|^[mun]?s$")
_UNIT_IN_NAME = re.compile(r"[_(\[]([munμ]?s)[)\]]?$")
_RATE_RANGE_HZ = (3, 3000)  # A factor of 1000, so that at most one unit fits.
_UNIX_RANGE_S = (946_684_800, 4_102_444_800)  # 2000 to 2100.
_DATE_FORMATS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y")
_TEXT_FORMATS = ("iso8601", "elapsed_hms", *(f"{date} %H:%M:%S%.f" for date in _DATE_FORMATS))


@dataclass(frozen=True, eq=False)
class ClockEstimate:
    """A column that advances as a clock does."""

    column: str
    formats: list[str]  # Several if the sample fits each of them.
    time_ms: NDArray[np.float64]  # In the first format.

    @property
    def rate_hz(self) -> float:
        return 1000 / _estimate_step(self.time_ms)


def find_clock(sample: TableSample) -> ClockEstimate | None:
    """Return the best clock of `sample`: one with an unambiguous format, and then one that gives the date."""
    return min(
        _iter_clocks(sample),
        key=lambda clock: (len(clock.formats), clock.formats[0].startswith("elapsed")),
        default=None,
    )


def _iter_clocks(sample: TableSample) -> Iterator[ClockEstimate]:
    for index, column in enumerate(sample.rows.columns):
        ticks = sample.parse_numbers([column])[:, 0]
        if np.isfinite(ticks).any():
            # Any counter advances steadily, so an elapsed time must be identified by its name or position.
            is_named = _TIME_NAME.search(normalize_column_name(column)) if sample.has_header else index == 0
            clock_format = _infer_numeric_format(column, ticks)
            if clock_format and (is_named or clock_format.startswith("unix")):
                yield ClockEstimate(column, [clock_format], ticks * 1000 / get_ticks_per_second(clock_format))
        elif ":" in str(sample.rows[column].first(ignore_nulls=True)):
            times = {name: parse_clock_column(sample.rows[column], name)["ms"].to_numpy() for name in _TEXT_FORMATS}
            formats = [name for name, time_ms in times.items() if _is_plausible_step(_estimate_step(time_ms) / 1000)]
            if formats:
                yield ClockEstimate(column, formats, times[formats[0]])


def _infer_numeric_format(column: str, ticks: NDArray[np.float64]) -> str | None:
    step = _estimate_step(ticks)
    if match := _UNIT_IN_NAME.search(normalize_column_name(column)):
        units = [match[1].replace("μ", "u")] if step > 0 else []
    else:
        units = [
            unit for unit in ("s", "ms", "us", "ns") if _is_plausible_step(step / get_ticks_per_second(f"unix_{unit}"))
        ]
    if not units:
        return None
    if _UNIX_RANGE_S[0] < np.nanmedian(ticks) / get_ticks_per_second(f"unix_{units[0]}") < _UNIX_RANGE_S[1]:
        return f"unix_{units[0]}"
    is_row_number = not match and step == 1
    return None if is_row_number else f"elapsed_{units[0]}"


def _estimate_step(ticks: NDArray[np.float64]) -> float:
    """Return the mean step per row, or NaN unless most `ticks` exist and advance. Rows may share a timestamp."""
    finite_ticks = ticks[np.isfinite(ticks)]
    stride = int(np.clip(len(finite_ticks) // 10, 1, 500))
    steps = np.diff(finite_ticks[::stride])
    if len(finite_ticks) < 0.9 * len(ticks) or not len(steps) or np.mean(steps > 0) < 0.8:
        return np.nan
    return float(np.median(steps)) / stride


def _is_plausible_step(step_s: float) -> bool:
    return 1 / _RATE_RANGE_HZ[1] < step_s <= 1 / _RATE_RANGE_HZ[0]
