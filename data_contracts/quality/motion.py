"""Classification of each second of a sensor: motion, and the signatures of sensor faults."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from data_contracts.signals.clock_repair import SensorSignal
from data_contracts.signals.intervals import IntervalArray, build_run_mask, find_runs, remove_short_runs, select_runs
from data_contracts.signals.recording import GRAVITY
from data_contracts.signals.statistics import SecondStatistics

# Thresholds on `SecondStatistics.std`, in m/s² or rad/s.
MOTIONLESS_ACC_STD = 0.1
MOVING_ACC_STD = 0.5
HIGH_MOTION_ACC_STD = 2.0
MOVING_GYRO_STD = 0.2
MIN_HIGH_MOTION_ANGULAR_SPEED = 0.15

_PLAUSIBLE_ACC_RMS_RANGE = (0.3 * GRAVITY, 16 * GRAVITY)
_MIN_MOTION_WINDOWS = 3  # An impact on a stationary device need not move every axis.
# `step_power / variance` is 2 for white noise, and much lower for the motion of a limb.
_MIN_NOISE_ROUGHNESS = 1.7
_NOISE_AVERAGE_WINDOWS = 15
_MAX_NOISE_STD = 0.2  # In m/s² or rad/s. Impacts that are sampled at a low rate are as rough, but stronger.
_NOISE_VARIANCE_RATIO_RANGE = (0.1, 4)
_MIN_VIBRATION_HZ = 6
_MIN_VIBRATION_WINDOWS = 30
_MIN_VIBRATION_WINDOWS_WITHOUT_GYRO = 120  # A sprint on a bicycle shakes the wrist for about 40 s.
# Between consecutive windows, in units of the standard error of the mean.
_MAX_VIBRATION_STD_CHANGE = 0.75
_MAX_VIBRATION_MEAN_CHANGE = 1.75
_MAX_COPY_ERROR = 0.01


@dataclass(frozen=True, eq=False)
class Sensor:
    """A sensor's samples with their statistics."""

    signal: SensorSignal
    statistics: SecondStatistics

    def convert_to_intervals(self, mask: NDArray[np.bool_], margin: int = 1) -> IntervalArray:
        """Return the time of the windows in `mask`, and of `margin` on each side, in which a fault may begin or end."""
        runs = find_runs(mask)
        runs[runs == len(mask)] += 1  # The last window stands for the remaining rows too.
        rows = (runs + np.array([-margin, margin])) * self.statistics.window_rows
        return self.signal.clock.interpolate_times_ms(rows).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class SensorSet:
    """The sensors of a recording. Each mask has a value per window of the sensor that it is about."""

    acc: Sensor
    gyro: Sensor | None

    @property
    def present(self) -> list[Sensor]:
        return [self.acc, self.gyro] if self.gyro else [self.acc]

    def get_acc_std(self, sensor: Sensor) -> NDArray[np.floating]:
        """Return the accelerometer's standard deviation at each window of `sensor`."""
        return _align_windows(self.acc.statistics.std, self.acc, sensor)

    def detect_motion(self, sensor: Sensor) -> NDArray[np.bool_]:
        is_moving = self.get_acc_std(sensor) > MOVING_ACC_STD
        if self.gyro:
            is_moving |= _align_windows(self.gyro.statistics.std, self.gyro, sensor) > MOVING_GYRO_STD
        return is_moving

    def detect_sustained_motion(self, sensor: Sensor) -> NDArray[np.bool_]:
        return remove_short_runs(self.detect_motion(sensor), _MIN_MOTION_WINDOWS)

    def detect_implausible_acceleration(self) -> NDArray[np.bool_]:
        rms = self.acc.statistics.rms
        return np.asarray(rms != rms.clip(*_PLAUSIBLE_ACC_RMS_RANGE))

    @cached_property
    def is_vibration(self) -> NDArray[np.bool_]:
        """Strong acceleration that is too fast and too steady for a limb, and that does not turn the device."""
        acc = self.acc.statistics
        is_candidate = acc.std > HIGH_MOTION_ACC_STD
        if self.gyro:
            is_candidate &= _align_windows(self.gyro.statistics.std, self.gyro, self.acc) < MOVING_GYRO_STD
        # A sinusoid has the roughness (2 sin(π f / rate))².
        phase = min(np.pi * _MIN_VIBRATION_HZ / self.acc.signal.clock.rate_hz, np.pi / 2)
        min_roughness = min((2 * np.sin(phase)) ** 2, _MIN_NOISE_ROUGHNESS)
        # The roughness of a single window is a noisy estimate, so the strict test is on whole runs.
        is_candidate &= acc.step_power.sum(axis=0) > 0.6 * min_roughness * acc.variance.sum(axis=0)
        min_windows = _MIN_VIBRATION_WINDOWS if self.gyro else _MIN_VIBRATION_WINDOWS_WITHOUT_GYRO
        runs = find_runs(remove_short_runs(is_candidate, min_windows))
        is_steady = [_is_steady_vibration(acc, slice(*run), min_roughness) for run in runs]
        return build_run_mask(runs[np.array(is_steady, np.bool_)], len(is_candidate))

    def detect_dead_axes(self, sensor: Sensor) -> NDArray[np.bool_]:
        """Flag each axis, with shape (3, windows), where it is constant or has only noise during strong motion."""
        statistics = sensor.statistics
        is_vibration = _align_windows(self.is_vibration, self.acc, sensor) > 0
        indices = np.flatnonzero((self.get_acc_std(sensor) > HIGH_MOTION_ACC_STD) & ~is_vibration)
        is_dead = statistics.is_constant.copy()
        if len(indices) < _NOISE_AVERAGE_WINDOWS:
            return is_dead
        variances = statistics.variance[:, indices]
        is_weak = variances < _MAX_NOISE_STD**2
        roughness = np.where(is_weak, statistics.step_power[:, indices] / (variances + 1e-12), 0).clip(max=3)
        for axis, variance in enumerate(statistics.variance):
            average = np.convolve(roughness[axis], np.ones(_NOISE_AVERAGE_WINDOWS), "same") / _NOISE_AVERAGE_WINDOWS
            if len(seed_indices := indices[average > _MIN_NOISE_ROUGHNESS]):
                # The fault lasts for as long as the axis keeps the variance of that noise.
                ratio = variance / np.median(variance[seed_indices])
                is_seed = np.isin(np.arange(len(variance)), seed_indices)
                is_dead[axis] |= select_runs(ratio == ratio.clip(*_NOISE_VARIANCE_RATIO_RANGE), is_seed)
        return is_dead

    def detect_copied_gyroscope(self, gyro: Sensor) -> NDArray[np.bool_]:
        """Flag the windows of `gyro` whose mean and variance are those of the accelerometer, apart from a scale."""
        acc = self.acc.statistics
        copy = gyro.statistics
        if len(copy.time_ms) != len(acc.time_ms):
            return np.zeros(len(copy.time_ms), np.bool_)
        scale = copy.rms / (acc.rms + 1e-12)
        error = np.abs(copy.mean - scale * acc.mean).max(axis=0) + np.abs(copy.std - scale * acc.std)
        return np.asarray(error < _MAX_COPY_ERROR * copy.rms)


def _is_steady_vibration(acc: SecondStatistics, windows: slice, min_roughness: float) -> bool:
    """Return whether `windows` are rough, and their level and mean change by no more than white noise's would."""
    std = acc.std[windows]
    std_change = np.median(np.abs(np.diff(np.log(std))))
    mean_change = np.median(np.linalg.norm(np.diff(acc.mean[:, windows]), axis=0)) / np.median(std)
    return bool(
        acc.step_power[:, windows].sum() > min_roughness * acc.variance[:, windows].sum()
        and std_change * acc.window_rows**0.5 < _MAX_VIBRATION_STD_CHANGE
        and mean_change * acc.window_rows**0.5 < _MAX_VIBRATION_MEAN_CHANGE
    )


def _align_windows(values: NDArray[np.generic], source: Sensor, target: Sensor) -> NDArray[np.floating]:
    """Interpolate `values`, one per window of `source`, at the windows of `target`."""
    numbers = values.astype(np.float32, copy=False)
    if source is target:
        return numbers
    return np.asarray(np.interp(target.statistics.time_ms, source.statistics.time_ms, numbers), np.float32)
