"""The unit of acceleration from gravity's magnitude, and that of a gyroscope from how gravity turns."""

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data_contracts.signals.recording import GRAVITY

type Vectors = NDArray[np.float64]  # (rows, 3).

_WINDOW_S = 0.25
_MIN_CORRELATION = 0.3
_PHYSICAL_TOLERANCE = 1.5  # A factor. g and m/s² are far apart, so a recording without rest also decides.
_COUNT_TOLERANCE = 1.15
_MIN_TURN_RADIANS = 0.01  # Per window. Less may be noise.
_GYRO_TOLERANCE = 5  # Linear acceleration biases the fit, but rad/s and deg/s differ by 57.
_DEGREE = math.pi / 180


@dataclass(frozen=True)
class Unit:
    """The `unit` and `scale` of a profile's sensor."""

    name: str
    scale: float = 1


@dataclass(frozen=True)
class RotationFit:
    """Gravity's turning, compared with the turning that the gyroscope's values predict."""

    radians_per_unit: float = 0  # The ratio of their magnitudes, or 0 if the sensor hardly turns.
    correlation: float = 0

    @property
    def is_conclusive(self) -> bool:
        return self.correlation > _MIN_CORRELATION


# By the magnitude of gravity. Of two that fit, the first is proposed.
_ACCELERATION_UNITS: dict[float, Unit] = {
    1: Unit("g"),
    GRAVITY: Unit("m/s2"),
    1000: Unit("g", 0.001),
    **{2**bits: Unit("g", 2**-bits) for bits in (6, 7, 8, 9, 11, 12, 13, 14)},
}


def measure_gravity(acc: Vectors, rate_hz: float) -> float:
    """Return the magnitude of the mean acceleration in the quietest quarter of the one-second windows."""
    acc = acc[np.isfinite(acc).all(axis=1)]
    if not len(acc):
        return math.nan
    windows = _split_windows(acc, min(max(round(rate_hz), 2), len(acc)))
    spreads = windows.var(axis=1).sum(axis=1)
    return float(np.median(np.linalg.norm(windows[spreads <= np.quantile(spreads, 0.25)].mean(axis=1), axis=1)))


def infer_acceleration_unit(gravity: float) -> Unit | None:
    """Return the unit in which gravity has the magnitude `gravity`, if it is a common one."""
    for magnitude, unit in _ACCELERATION_UNITS.items():
        tolerance = _PHYSICAL_TOLERANCE if unit.scale == 1 else _COUNT_TOLERANCE
        if magnitude / tolerance < gravity < magnitude * tolerance:
            return unit
    return None


def fit_rotation(acc: Vectors, gyro: Vectors, rate_hz: float) -> RotationFit:
    """Compare du/dt with -cross(gyro, u) between consecutive windows, where u is the direction of gravity."""
    is_finite = np.isfinite(acc).all(axis=1) & np.isfinite(gyro).all(axis=1)
    size = max(round(rate_hz * _WINDOW_S), 1)
    if np.count_nonzero(is_finite) < 8 * size:
        return RotationFit()
    acc_windows = _split_windows(acc[is_finite], size)
    mean_acc = acc_windows.mean(axis=1)
    magnitudes = np.linalg.norm(mean_acc, axis=1, keepdims=True).clip(1e-9)
    directions = mean_acc / magnitudes
    mean_gyro = _split_windows(gyro[is_finite], size).mean(axis=1)
    turns = -np.cross(mean_gyro - np.median(mean_gyro, axis=0), directions) * size / rate_hz
    # Linear acceleration also turns the direction, so windows in which it is large count less.
    errors = (
        acc_windows.std(axis=1).sum(axis=1, keepdims=True) + np.abs(magnitudes - np.median(magnitudes))
    ) / magnitudes
    weights = 1 / (0.1 + errors[1:] + errors[:-1])
    predicted = (turns[1:] + turns[:-1]) / 2 * weights
    observed = np.diff(directions, axis=0) * weights
    predicted_norm = np.linalg.norm(predicted)
    observed_norm = np.linalg.norm(observed)
    if not predicted_norm or observed_norm / np.linalg.norm(weights) < _MIN_TURN_RADIANS:
        return RotationFit()
    correlation = np.sum(predicted * observed) / predicted_norm / observed_norm
    return RotationFit(float(observed_norm / predicted_norm), float(correlation))


def infer_gyroscope_unit(fit: RotationFit, gyro: Vectors, is_named: bool) -> Unit | None:
    """Return rad/s or deg/s if `fit` is near one of them. Integers are counts, whose scale the fit only suggests.

    Vigorous motion weakens the correlation, so columns that are named as a gyroscope (`is_named`) need none.
    """
    if not (is_named or fit.is_conclusive) or np.array_equal(gyro, np.rint(gyro), equal_nan=True):
        return None
    for radians, unit in ((1, Unit("rad/s")), (_DEGREE, Unit("deg/s"))):
        if radians / _GYRO_TOLERANCE < fit.radians_per_unit < radians * _GYRO_TOLERANCE:
            return unit
    return None


def parse_gyroscope_unit(name: str) -> Unit | None:
    """Return the unit that the column `name` states."""
    if re.search("mdps|mdeg", name, re.IGNORECASE):
        return Unit("deg/s", 0.001)
    if re.search("deg|°|(?<!ra)d(?:ps|/s)", name, re.IGNORECASE):  # rad/s and radps also contain d/s and dps.
        return Unit("deg/s")
    return Unit("rad/s") if re.search(r"(?<![a-z])rad", name, re.IGNORECASE) else None


def _split_windows(values: Vectors, size: int) -> NDArray[np.float64]:
    return values[: len(values) // size * size].reshape(-1, size, 3)
