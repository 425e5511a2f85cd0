"""Simulated training clips for the step network: smooth gait, gait with a still arm, and rest."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from benchmarks.counting_data import NON_WALKING, Clip
from hls_models import Series
from hls_models.core.series import GRAVITY, SAMPLE_RATE_HZ
from hls_models.simulation import simulate_motion

_DURATION_S = 30
_CLIP_COUNTS = {"walking": 24, "running": 6, "rest": 10}
_STILL_ARM_CLIP_COUNT = 24


def simulate_clips(rng: np.random.Generator) -> Iterator[Clip]:
    for gait, clip_count in _CLIP_COUNTS.items():
        for seed in rng.integers(1000, 2**31, clip_count):
            values = simulate_motion([(gait, _DURATION_S)], int(seed))
            yield Clip("simulated", NON_WALKING if gait == "rest" else gait, Series(values, start_ms=0))
    for cadence_hz in np.linspace(1.4, 2.1, _STILL_ARM_CLIP_COUNT):
        series = Series(_simulate_still_arm(cadence_hz, rng), start_ms=0)
        yield Clip("simulated", "walking", series, round(cadence_hz * _DURATION_S))


def _simulate_still_arm(cadence_hz: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Simulate a wrist that only follows the trunk: it oscillates vertically and forward at the cadence."""
    phase = 2 * np.pi * cadence_hz * np.arange(_DURATION_S * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    amplitude = rng.uniform(1, 2.5)
    values = rng.normal(0, rng.uniform(0.02, 0.6), (len(phase), 3))
    values[:, 0] += amplitude * rng.uniform(0, 0.5) * np.cos(phase)
    values[:, 2] += GRAVITY + amplitude * (np.sin(phase) + rng.uniform(0, 0.4) * np.sin(2 * phase))
    return values.astype(np.float32)
