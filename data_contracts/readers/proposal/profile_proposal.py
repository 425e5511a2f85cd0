"""The text of a proposed profile. What the file does not decide is a comment, so that no guess takes effect."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from data_contracts.io.input_file import InputFile
from data_contracts.readers.proposal import unit_inference
from data_contracts.readers.proposal.clock_inference import ClockEstimate, find_clock
from data_contracts.readers.proposal.sensor_inference import (
    AccelerometerEstimate,
    Triplet,
    find_accelerometer,
    find_gyroscope,
    has_gyroscope_name,
    list_triplets,
)
from data_contracts.readers.proposal.table_sample import read_table_sample
from data_contracts.readers.proposal.unit_inference import Unit, Vectors

_ASSUMED_RATE_HZ = 100  # Sizes the windows of a table that states no rate.
_RATE_IN_TITLE = re.compile(r"(?P<rate_hz>\d+(?:\.\d+)?)\s*Hz")
_ACC_IN_FILE_NAME = re.compile(r"acc[a-z]*", re.IGNORECASE)
_GYRO_IN_FILE_NAME = re.compile(r"gyr[a-z]*", re.IGNORECASE)


@dataclass
class ProfileProposal:
    """The lines of a profile file, and the values that the user must supply."""

    lines: list[str] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)

    def add_unresolved(self, description: str, *commented_lines: str) -> None:
        """Record what could not be inferred, with the lines that the user can complete."""
        self.unresolved.append(description)
        self.lines += [f"# {line}" for line in (description, *commented_lines)]


def propose_profile(file: InputFile, name: str) -> ProfileProposal:
    """Propose the profile `name` for `file` and, if one lies beside it, its partner file.

    Raises:
        RefusedError: If no profile could read the file.
    """
    acc_file, gyro_file = _find_file_pair(file)
    sample = read_table_sample(acc_file)
    clock = find_clock(sample)
    proposal = ProfileProposal([f"name = {_format_value(name)}"])
    if not sample.has_header:
        proposal.lines.append(f"headerless_columns = {_format_value(sample.rows.columns)}")
    rate_hz = _add_clock(proposal, clock) if clock else _add_rate(proposal, sample.title)
    triplets = list_triplets(sample, clock.column if clock else None)
    acc = find_accelerometer(sample, triplets, rate_hz or _ASSUMED_RATE_HZ)
    if gyro_file and clock and (gyro := _read_gyro_file(gyro_file, clock)):
        _add_accelerometer(proposal, acc, _build_file_pattern(acc_file, _ACC_IN_FILE_NAME))
        gyro_clock, columns, values = gyro
        if gyro_clock.column != clock.column:
            proposal.lines.append(f"gyro_clock = {_format_clock(gyro_clock.column, gyro_clock.formats[0])}")
        _add_gyroscope(proposal, columns, values, acc, rate_hz, _build_file_pattern(gyro_file, _GYRO_IN_FILE_NAME))
        return proposal
    _add_accelerometer(proposal, acc)
    if columns := find_gyroscope(sample, triplets, acc, rate_hz or _ASSUMED_RATE_HZ):
        _add_gyroscope(proposal, columns, sample.parse_numbers(columns), acc, rate_hz)
    else:
        proposal.lines.append("# No gyroscope was found.")
    return proposal


def _add_clock(proposal: ProfileProposal, clock: ClockEstimate) -> float:
    lines = [f"clock = {_format_clock(clock.column, clock_format)}" for clock_format in clock.formats]
    if len(lines) > 1:
        proposal.add_unresolved("The order of day and month is ambiguous. Uncomment one clock.", *lines)
    else:
        proposal.lines.append(f"{lines[0]}  # {clock.rate_hz:.4g} rows per second.")
    return clock.rate_hz


def _add_rate(proposal: ProfileProposal, title: str) -> float | None:
    rates_hz = {*map(float, _RATE_IN_TITLE.findall(title))}
    if len(rates_hz) == 1 and all(rates_hz):
        proposal.lines.append(f"title_patterns = ['{_RATE_IN_TITLE.pattern}']  # No time column was found.")
        return rates_hz.pop()
    proposal.add_unresolved("No time column was found, and no sampling rate is stated. Set rate_hz.", "rate_hz = ?")
    return None


def _add_accelerometer(proposal: ProfileProposal, acc: AccelerometerEstimate, file_pattern: str | None = None) -> None:
    keys: dict[str, object] = {"file": file_pattern, "columns": acc.columns, "gravity": acc.gravity_columns}
    if not (unit := unit_inference.infer_acceleration_unit(acc.gravity)):
        description = f"Gravity measures {acc.gravity:.4g}, which is no common unit. Check acc.scale."
        proposal.add_unresolved(description, _format_sensor("acc", keys, Unit("g", float(f"{1 / acc.gravity:.3g}"))))
        return
    if acc.gravity_columns and unit == Unit("g"):
        keys["signs"] = (-1, -1, -1)
        proposal.lines.append("# Separate gravity in g is the layout of Apple's Core Motion, whose signs are inverted.")
    proposal.lines.append(f"{_format_sensor('acc', keys, unit)}  # Gravity measures {acc.gravity:.4g}.")


def _add_gyroscope(
    proposal: ProfileProposal,
    columns: Triplet,
    values: Vectors,
    acc: AccelerometerEstimate,
    rate_hz: float | None,
    file_pattern: str | None = None,
) -> None:
    keys = {"file": file_pattern, "columns": columns}
    fit = unit_inference.fit_rotation(acc.values, values, rate_hz or _ASSUMED_RATE_HZ)
    if unit := unit_inference.parse_gyroscope_unit(columns[0]):
        proposal.lines.append(f"{_format_sensor('gyro', keys, unit)}  # The column names state the unit.")
    elif unit := unit_inference.infer_gyroscope_unit(fit, values, bool(file_pattern) or has_gyroscope_name(columns)):
        proposal.lines.append(f"{_format_sensor('gyro', keys, unit)}  # The unit agrees with how gravity turns.")
    else:
        scale = float(f"{math.degrees(fit.radians_per_unit):.2g}") if fit.is_conclusive and rate_hz else None
        proposal.add_unresolved(
            "The gyroscope's unit is unknown, so only the accelerometer is read until gyro is set. "
            + (f"Gravity's turning suggests about {scale} deg/s per count." if scale else "See the device's manual."),
            _format_sensor("gyro", keys, Unit("deg/s", scale or 1)),
        )


def _find_file_pair(file: InputFile) -> tuple[InputFile, InputFile | None]:
    """Return the accelerometer and gyroscope files whose names otherwise equal that of `file`, or `file` alone."""

    def find_sibling(pattern: re.Pattern[str]) -> InputFile | None:
        return next((item for item in file.list_siblings() if pattern.sub("/", item.name, 1) in templates), None)

    templates = {pattern.sub("/", file.name, 1) for pattern in (_ACC_IN_FILE_NAME, _GYRO_IN_FILE_NAME)} - {file.name}
    if templates and (acc_file := find_sibling(_ACC_IN_FILE_NAME)) and (gyro_file := find_sibling(_GYRO_IN_FILE_NAME)):
        return acc_file, gyro_file
    return file, None


def _read_gyro_file(file: InputFile, acc_clock: ClockEstimate) -> tuple[ClockEstimate, Triplet, Vectors] | None:
    """Return the clock and columns of a gyroscope file, and its values at the accelerometer's times."""
    sample = read_table_sample(file)
    if not (clock := find_clock(sample)) or not (triplets := list_triplets(sample, clock.column)):
        return None
    rows = np.flatnonzero(np.isfinite(clock.time_ms))
    rows = rows[np.argsort(clock.time_ms[rows])]
    values = sample.parse_numbers(triplets[0])[rows]
    nearest_rows = np.searchsorted(clock.time_ms[rows], acc_clock.time_ms).clip(max=len(rows) - 1)
    return clock, triplets[0], values[nearest_rows]


def _build_file_pattern(file: InputFile, sensor_pattern: re.Pattern[str]) -> str:
    return f"[ _-]?(?<![a-z]){sensor_pattern.findall(file.name)[0]}(?![a-z])"


def _format_clock(column: str, clock_format: str) -> str:
    return f"{{ {_format_value(column)} = {_format_value(clock_format)} }}"


def _format_sensor(name: str, keys: Mapping[str, object], unit: Unit) -> str:
    values = {**keys, "unit": unit.name, "scale": None if unit.scale == 1 else unit.scale}
    return f"{name} = {{ {', '.join(f'{key} = {_format_value(value)}' for key, value in values.items() if value)} }}"


def _format_value(value: object) -> str:
    """Format a string, a number or a sequence of them, whose JSON is also TOML."""
    return json.dumps(value, ensure_ascii=False)
