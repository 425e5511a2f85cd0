"""The output of a format reader: blocks of SI samples per sensor, in file order."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

type SensorName = Literal["acc", "gyro"]


@dataclass(frozen=True, eq=False)
class SensorSamples:
    """Rows of one sensor, with the timestamps that the device wrote."""

    time_ms: NDArray[np.float64]  # (rows,), finite.
    values: NDArray[np.float32]  # (3, rows), in m/s² or rad/s. NaN where a row has a timestamp but no number.


@dataclass(frozen=True)
class RowCounts:
    """A parser's counters. A row of a binary format is one sample time."""

    total: int = 0  # Includes the unreadable, padding and truncated rows.
    unreadable: int = 0  # Without a usable timestamp, or in a record with a wrong checksum.
    padding: int = 0
    truncated: int = 0  # Lost from the end of the file, as far as the format shows.
    unwrapped_values: int = 0  # Negative ADC counts that were stored as unsigned integers.
    repeated_headers: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True, eq=False)
class SampleBlock:
    """A part of a file. It may have any number of rows, and any subset of the file's sensors."""

    sensors: Mapping[SensorName, SensorSamples]
    counts: RowCounts
