"""Gravity auto-calibration (van Hees et al., 2014): at rest, acceleration has a norm of 1 g in every orientation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data_contracts.signals.recording import GRAVITY
from data_contracts.signals.statistics import SecondStatistics

_EPOCH_WINDOWS = 10
_MAX_STILL_STD_G = 0.013
_MAX_NORM_ERROR_G = 0.3  # A larger error is a fault, not a calibration error.
_MIN_AXIS_EXTENT_G = 0.3  # Each axis needs still epochs beyond this value, with both signs.
_ORIENTATION_BIN_G = 0.2
_MIN_SINGULAR_VALUE = 0.2  # Of the Jacobian at the distinct orientations. Below it, a parameter is undetermined.
_MAX_ERROR_AFTER_G = 0.01
_ITERATION_COUNT = 20


@dataclass(frozen=True, eq=False)
class Calibration:
    """A calibrated value is `value * gain + offset`. Both have shape (3, 1), and `offset` is in m/s²."""

    gain: NDArray[np.float32]
    offset: NDArray[np.float32]
    error_mg: float  # The mean absolute deviation of the still epochs from 1 g.

    def apply_to(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Calibrate `values`, which has shape (3, rows)."""
        return values * self.gain + self.offset


def find_still_means_g(acc: SecondStatistics, is_valid: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the mean of each still epoch of 10 s, with shape (epochs, 3), apart from filler and invalid windows."""
    end_index = len(is_valid) // _EPOCH_WINDOWS * _EPOCH_WINDOWS
    means = acc.mean[:, :end_index].reshape(3, -1, _EPOCH_WINDOWS)
    variances = acc.variance[:, :end_index].reshape(3, -1, _EPOCH_WINDOWS).mean(axis=2) + means.var(axis=2)
    is_measured = (is_valid & ~acc.is_constant.all(axis=0))[:end_index].reshape(-1, _EPOCH_WINDOWS).all(axis=1)
    is_still = (variances < (_MAX_STILL_STD_G * GRAVITY) ** 2).all(axis=0)
    means_g = means[:, is_still & is_measured].mean(axis=2, dtype=np.float64).T / GRAVITY
    return np.asarray(means_g[np.abs(np.linalg.norm(means_g, axis=1) - 1) < _MAX_NORM_ERROR_G])


def compute_error_mg(means_g: NDArray[np.float64]) -> float:
    """Return the mean absolute deviation of the norms of `means_g` from 1 g."""
    return 1000 * float(np.abs(np.linalg.norm(means_g, axis=1) - 1).mean())


def fit_calibration(means_g: NDArray[np.float64]) -> Calibration | None:
    """Fit gain and offset per axis. Return None unless `means_g` covers the sphere and the fit is good."""
    if not _covers_sphere(means_g):
        return None
    gain = np.ones(3)
    offset = np.zeros(3)
    for _ in range(_ITERATION_COUNT):  # Gauss-Newton, with Huber weights against slow movements.
        points = means_g * gain + offset
        norms = np.linalg.norm(points, axis=1)
        weights = np.sqrt(_MAX_ERROR_AFTER_G / np.abs(norms - 1).clip(_MAX_ERROR_AFTER_G))
        directions = points / norms[:, None]
        jacobian = np.c_[directions * means_g, directions]
        update = np.linalg.lstsq(jacobian * weights[:, None], (1 - norms) * weights)[0]
        gain += update[:3]
        offset += update[3:]
    error_mg = compute_error_mg(means_g * gain + offset)
    is_plausible = np.abs(np.r_[gain - 1, offset]).max() < _MAX_NORM_ERROR_G
    if not (is_plausible and error_mg < min(1000 * _MAX_ERROR_AFTER_G, compute_error_mg(means_g))):
        return None
    return Calibration(gain[:, None].astype(np.float32), (offset[:, None] * GRAVITY).astype(np.float32), error_mg)


def _covers_sphere(means_g: NDArray[np.float64]) -> bool:
    if not ((means_g > _MIN_AXIS_EXTENT_G).any(axis=0) & (means_g < -_MIN_AXIS_EXTENT_G).any(axis=0)).all():
        return False
    # Two opposite orientations pass the test above, but do not determine six parameters.
    orientations = means_g[np.unique(np.rint(means_g / _ORIENTATION_BIN_G), axis=0, return_index=True)[1]]
    singular_values = np.linalg.svd(np.c_[orientations**2, orientations], compute_uv=False)
    return len(singular_values) == 6 and bool(singular_values[-1] > _MIN_SINGULAR_VALUE)
