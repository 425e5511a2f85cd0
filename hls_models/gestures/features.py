"""Feature extraction: one matrix per sequence, from which each network selects columns."""

import itertools
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from hls_models.core.series import GRAVITY
from hls_models.gestures.signals import GRID_SIDE, SENSOR_COUNT, Signals

MAX_STEPS = 128  # The gesture is at the end of a sequence, so a longer sequence is truncated at the start.

_GROUP_WIDTHS = {
    "acc": 3,
    "d_acc": 3,
    "d2_acc": 3,
    "proxy": 3,  # Ordered yz, zx, xy, so that they rotate as a vector.
    "linear_acc": 3,
    "angular_velocity": 3,
    "angular_distance": 1,
    "thermal": 2 * SENSOR_COUNT,  # Ordered by feature, then by sensor.
    "tof": 7 * SENSOR_COUNT,
}
COLUMNS = {
    name: list(range(end_index - width, end_index))
    for (name, width), end_index in zip(
        _GROUP_WIDTHS.items(), itertools.accumulate(_GROUP_WIDTHS.values()), strict=True
    )
}
FEATURE_COUNT = sum(_GROUP_WIDTHS.values())

_GRAVITY_MEAN_S = 3
_MAX_DISTANCE = 255
_GRID_AXIS = np.linspace(-1, 1, GRID_SIDE)
_PIXEL_COORDINATES = np.stack([np.tile(_GRID_AXIS, GRID_SIDE), np.repeat(_GRID_AXIS, GRID_SIDE)], axis=1).astype(
    np.float32
)


class Sensors(IntEnum):
    """The sensor set that a sequence has or a network requires. Each set includes the previous sets."""

    ACCELERATION = 0
    IMU = 1
    ALL = 2

    @property
    def key(self) -> str:
        """The name in bundles and in `gesture_records.sensors`."""
        return ("acceleration", "imu", "all")[self]


def detect_sensors(features: NDArray[np.float32]) -> Sensors:
    """Return the largest sensor set that is present in more than half of the steps of `features`."""

    def has_feature(name: str) -> bool:
        return bool(np.isnan(features[:, COLUMNS[name]]).all(axis=1).mean() < 0.5)

    if not has_feature("angular_velocity"):
        return Sensors.ACCELERATION
    return Sensors.ALL if has_feature("thermal") and has_feature("tof") else Sensors.IMU


def extract_features(signals: Signals, rate_hz: float) -> NDArray[np.float32]:
    """Return a matrix of shape (steps, features) for the last `MAX_STEPS` steps, with NaN for absent sensors."""
    rows = slice(-MAX_STEPS, None)
    acc = signals.acc[rows].astype(float)
    d_acc = _compute_difference(acc)
    groups = {"acc": acc, "d_acc": d_acc, "d2_acc": _compute_difference(d_acc), "proxy": np.cross(acc, d_acc)}
    gyro = None if signals.gyro is None else signals.gyro[rows].astype(float)
    if signals.rotation is not None:
        attitude = Rotation.from_quat(signals.rotation[rows], scalar_first=True)
        groups["linear_acc"] = acc - attitude.apply([0, 0, GRAVITY], inverse=True)
        if gyro is None:
            increments = (attitude[:-1].inv() * attitude[1:]).as_rotvec()
            gyro = np.r_[increments, increments[-1:]] * rate_hz
    elif gyro is not None:
        groups["linear_acc"] = acc - _estimate_gravity(acc, gyro, rate_hz)
    if gyro is not None:
        groups |= {"angular_velocity": gyro, "angular_distance": np.linalg.norm(gyro, axis=1)[:, None] / rate_hz}
    if signals.thermal is not None:
        groups["thermal"] = np.c_[signals.thermal[rows], _compute_difference(signals.thermal[rows])]
    if signals.tof is not None:
        groups["tof"] = _extract_tof_features(signals.tof[rows].reshape(len(acc), SENSOR_COUNT, -1).astype(np.float32))
    features = np.full((len(acc), FEATURE_COUNT), np.nan, np.float32)
    for name, values in groups.items():
        features[:, COLUMNS[name]] = values
    return features


def _compute_difference(values: NDArray[Any]) -> NDArray[Any]:
    return np.diff(values, axis=0, prepend=values[:1])


def _estimate_gravity(acc: NDArray[np.float64], gyro: NDArray[np.float64], rate_hz: float) -> NDArray[np.float64]:
    """Estimate gravity as the moving average of `acc` in the world frame obtained by integrating `gyro`."""
    attitude = Rotation.from_rotvec(np.r_[np.zeros((1, 3)), gyro[:-1] + gyro[1:]] / (2 * rate_hz)).as_matrix()
    for level in range(len(acc).bit_length()):  # A parallel prefix product.
        attitude[2**level :] = attitude[: -(2**level)] @ attitude[2**level :]
    world_acc = np.einsum("tij,tj->ti", attitude, acc)
    mean_acc = uniform_filter1d(world_acc, max(round(_GRAVITY_MEAN_S * rate_hz), 1), axis=0)
    up = mean_acc / np.linalg.norm(mean_acc, axis=1, keepdims=True).clip(1e-6)
    return np.asarray(GRAVITY * np.einsum("tji,tj->ti", attitude, up))


def _extract_tof_features(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Compute statistics of each sensor's pixels that have an echo. Without an echo, the distance is the maximum."""
    has_echo = pixels >= 0
    count = has_echo.sum(axis=2, dtype=np.float32).clip(1)
    proximity = np.where(has_echo, _MAX_DISTANCE - pixels, 0)
    total = proximity.sum(axis=2)
    mean = _MAX_DISTANCE - total / count
    std = np.sqrt(((proximity**2).sum(axis=2) / count - (total / count) ** 2).clip(0))
    minimum = _MAX_DISTANCE - proximity.max(axis=2)
    maximum = np.where(has_echo.any(axis=2), np.fmax.reduce(pixels, axis=2), _MAX_DISTANCE)
    x, y = np.moveaxis(proximity @ _PIXEL_COORDINATES, 2, 0) / total.clip(1)
    is_missing = np.asarray(np.isnan(pixels).all(axis=2))
    mean[is_missing] = np.nan
    values = np.stack([mean, std, maximum, minimum, _compute_difference(mean), x, y], axis=1)
    return np.where(is_missing[:, None], np.nan, values).reshape(len(pixels), -1)
