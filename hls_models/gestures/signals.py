"""The raw signals of a sequence, and their normalization to an upright device on a right hand."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

SENSOR_COUNT = 5
GRID_SIDE = 8


@dataclass(frozen=True, eq=False)
class Signals:
    """Arrays with one row per step. An absent sensor type is None, and a failed sensor of the five is NaN."""

    acc: NDArray[Any]  # (steps, 3), in m/s² with gravity.
    rotation: NDArray[Any] | None = None  # (steps, 4): unit quaternions, scalar first, from the device to the world.
    gyro: NDArray[Any] | None = None  # (steps, 3), in rad/s.
    thermal: NDArray[Any] | None = None  # (steps, 5), in °C.
    tof: NDArray[Any] | None = None  # (steps, 5, 8, 8), from 0 to 254; -1 is no echo.

    def mirror_hand(self) -> Self:
        """Reflect the x axis, which maps a left hand to a right hand."""
        tof = _permute_sensors(self.tof, [0, 1, 4, 3, 2])
        if tof is not None:
            tof[:, [0, 1, 3]] = tof[:, [0, 1, 3], :, ::-1]
            tof[:, [2, 4]] = tof[:, [2, 4], ::-1]
        return replace(
            self,
            acc=_apply_signs(self.acc, [-1, 1, 1]),
            rotation=_apply_signs(self.rotation, [1, 1, -1, -1]),
            gyro=_apply_signs(self.gyro, [1, -1, -1]),
            thermal=_permute_sensors(self.thermal, [0, 1, 4, 3, 2]),
            tof=tof,
        )

    def rotate_upside_down(self) -> Self:
        """Rotate by 180° about z, which corrects a device that was worn upside down."""
        return replace(
            self,
            acc=_apply_signs(self.acc, [-1, -1, 1]),
            rotation=_apply_signs(self.rotation, [1, -1, -1, 1]),
            gyro=_apply_signs(self.gyro, [-1, -1, 1]),
            thermal=_permute_sensors(self.thermal, [0, 3, 4, 1, 2]),
            tof=_permute_sensors(self.tof, [0, 3, 4, 1, 2]),
        )


def _apply_signs(values: NDArray[Any] | None, signs: list[int]) -> Any:
    return None if values is None else values * np.array(signs, values.dtype)


def _permute_sensors(values: NDArray[Any] | None, order: list[int]) -> NDArray[Any] | None:
    return None if values is None else values[:, order]
