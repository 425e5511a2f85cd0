"""Faults in part of a recording. The time that they affect is excluded, and a defective gyroscope is dropped."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from data_contracts.devices.profiles import Limits
from data_contracts.quality.motion import Sensor, SensorSet
from data_contracts.signals.intervals import (
    IntervalArray,
    find_overlaps,
    flag_contained_times,
    remove_short_runs,
    select_runs,
    subtract_intervals,
    sum_durations_ms,
    unite_intervals,
)
from data_contracts.signals.recording import MAX_INTERPOLATED_GAP_MS

# A fault in more than this fraction of the windows is one of the whole file. It stays, and a contract reports it.
_MAX_IMPLAUSIBLE_FRACTION = 0.5
_MAX_DEAD_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class Exclusions:
    """The parts of a recording that are not used."""

    intervals_by_cause: Mapping[str, IntervalArray]
    gyro_defect: str | None = None  # Why the gyroscope was dropped, if it was.

    @cached_property
    def intervals_ms(self) -> IntervalArray:
        """The union over all causes."""
        return unite_intervals(*self.intervals_by_cause.values())

    def flag_valid_windows(self, sensor: Sensor) -> NDArray[np.bool_]:
        return ~flag_contained_times(self.intervals_ms, sensor.statistics.time_ms)


def find_exclusions(sensors: SensorSet, limits: Limits) -> Exclusions:
    """Find the faults of `sensors`. If the result has a `gyro_defect`, it is for the accelerometer alone."""
    intervals = _find_accelerometer_faults(sensors, limits)
    if not sensors.gyro:
        return Exclusions(intervals)
    acc_exclusions = Exclusions(intervals)
    gyro_intervals = _find_gyroscope_faults(sensors, sensors.gyro, limits)
    gyro_intervals = {
        cause: subtract_intervals(unite_intervals(cause_intervals), acc_exclusions.intervals_ms)
        for cause, cause_intervals in gyro_intervals.items()
    }
    if _compute_gyro_loss(sensors, acc_exclusions, unite_intervals(*gyro_intervals.values())) <= limits.unpaired_share:
        return Exclusions(intervals | gyro_intervals)
    cause = max(gyro_intervals, key=lambda cause: sum_durations_ms(gyro_intervals[cause]))
    return Exclusions(_find_accelerometer_faults(SensorSet(sensors.acc, None), limits), cause)


def _find_accelerometer_faults(sensors: SensorSet, limits: Limits) -> dict[str, IntervalArray]:
    acc = sensors.acc
    zero_rows = acc.statistics.zero_rows
    is_zero = select_runs(zero_rows > 0, zero_rows > acc.statistics.window_rows / 2)
    is_implausible = remove_short_runs(sensors.detect_implausible_acceleration() & ~is_zero, limits.impossible_s + 1)
    is_implausible &= is_implausible.sum() <= _MAX_IMPLAUSIBLE_FRACTION * (~is_zero).sum()
    is_dead = _find_dead_windows(sensors, acc, limits) & ~is_zero
    is_dead &= is_dead.sum() <= _MAX_DEAD_FRACTION * (~is_zero).sum()
    intervals = {
        "the accelerometer has no numbers": acc.signal.dropouts_ms,
        "the clock jumped": acc.signal.clock_jumps_ms,
        "the accelerometer has only zeros": acc.convert_to_intervals(is_zero, margin=0),
        "the acceleration is implausible": acc.convert_to_intervals(is_implausible),
        "an accelerometer axis is stuck or has only noise": acc.convert_to_intervals(is_dead),
        "the device vibrates": acc.convert_to_intervals(sensors.is_vibration & ~sensors.is_vibration.all()),
    }
    return {cause: unite_intervals(cause_intervals) for cause, cause_intervals in intervals.items()}


def _find_gyroscope_faults(sensors: SensorSet, gyro: Sensor, limits: Limits) -> dict[str, IntervalArray]:
    absent_ms = subtract_intervals(
        sensors.acc.signal.clock.runs_ms, unite_intervals(gyro.signal.clock.runs_ms, max_gap_ms=MAX_INTERPOLATED_GAP_MS)
    )
    absent_ms = unite_intervals(absent_ms, max_gap_ms=MAX_INTERPOLATED_GAP_MS)
    is_copy = remove_short_runs(sensors.detect_copied_gyroscope(gyro), limits.stuck_s + 1)
    return {
        "the gyroscope has no samples": absent_ms[np.diff(absent_ms)[:, 0] > MAX_INTERPOLATED_GAP_MS],
        "the gyroscope repeats the accelerometer": gyro.convert_to_intervals(is_copy),
        "a gyroscope axis is stuck or has only noise": gyro.convert_to_intervals(
            _find_dead_windows(sensors, gyro, limits)
        ),
    }


def _find_dead_windows(sensors: SensorSet, sensor: Sensor, limits: Limits) -> NDArray[np.bool_]:
    """Flag the time in which an axis is dead for more than `limits.stuck_s` of motion, with the rest in between."""
    motion_indices = np.flatnonzero(sensors.detect_sustained_motion(sensor))
    is_dead = np.zeros(len(sensor.statistics.time_ms), np.bool_)
    for is_axis_dead in sensors.detect_dead_axes(sensor):
        is_confirmed = np.zeros_like(is_dead)
        is_confirmed[motion_indices] = remove_short_runs(is_axis_dead[motion_indices], limits.stuck_s + 1)
        is_dead |= select_runs(is_axis_dead, is_confirmed)
    return is_dead


def _compute_gyro_loss(sensors: SensorSet, acc_exclusions: Exclusions, faults_ms: IntervalArray) -> float:
    """Return the fraction of the valid time, or of its motion if that is more, that the gyroscope cannot serve."""
    acc = sensors.acc
    valid_ms = subtract_intervals(acc.signal.clock.runs_ms, acc_exclusions.intervals_ms)
    paired_ms = find_overlaps(subtract_intervals(valid_ms, faults_ms), sensors.present[-1].signal.clock.runs_ms)
    is_moving = sensors.detect_sustained_motion(acc) & acc_exclusions.flag_valid_windows(acc)
    lost_motion = flag_contained_times(faults_ms, acc.statistics.time_ms[is_moving])
    time_loss = 1 - sum_durations_ms(paired_ms) / sum_durations_ms(valid_ms) if len(valid_ms) else 0
    return max(time_loss, float(lost_motion.sum()) / max(len(lost_motion), 1))
