"""A sample stream from arrays in memory."""

import numpy as np
from numpy.typing import ArrayLike

from data_contracts.devices.profiles import get_builtin_profile
from data_contracts.errors import RefusedError
from data_contracts.readers.format_reader import SampleStream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorName, SensorSamples


def open_array_stream(time_ms: ArrayLike, samples: ArrayLike) -> SampleStream:
    """Wrap Unix `time_ms`, shape (n,), and `samples` in SI units, shape (n, 3) or (n, 6)."""
    times = np.asarray(time_ms)
    values = np.asarray(samples, dtype=np.float32)
    if times.dtype.kind == "M":
        raise RefusedError(
            f"time_ms has dtype={times.dtype}, which has no time zone; expected Unix milliseconds. "
            "If the values are UTC, pass time_ms.astype('datetime64[ms]').astype('int64')."
        )
    if times.dtype.kind not in "iuf":
        raise RefusedError(f"time_ms has dtype={times.dtype}; expected Unix milliseconds as numbers.")
    if times.ndim != 1 or values.shape not in ((len(times), 3), (len(times), 6)):
        raise RefusedError(
            f"The arrays' shapes are {times.shape} and {values.shape}; expected (n,) and either (n, 3) or (n, 6)."
        )
    is_padding = times == 0
    is_timed = np.isfinite(times) & ~is_padding
    counts = RowCounts(len(times), unreadable=int((~np.isfinite(times)).sum()), padding=int(is_padding.sum()))
    timed_ms = times[is_timed].astype(np.float64)
    channels = values.T.compress(is_timed, axis=1)
    sensors: dict[SensorName, SensorSamples] = {"acc": SensorSamples(timed_ms, channels[:3])}
    if len(channels) == 6:
        sensors["gyro"] = SensorSamples(timed_ms, channels[3:])
    return SampleStream(get_builtin_profile("si"), [SampleBlock(sensors, counts)])
