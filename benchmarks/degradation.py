"""Recordings as another device, wearer or situation would give them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.signal import resample_poly
from scipy.spatial.transform import Rotation

from hls_models.core.series import GRAVITY, SAMPLE_RATE_HZ, Series
from hls_models.labelled import Labelled

_LOOP_SAMPLES = 600 * SAMPLE_RATE_HZ


def drop_gyroscope(recording: Labelled) -> Labelled:
    return _map_samples(recording, lambda samples: samples[:, :3])


def degrade_accelerometer(recording: Labelled) -> Labelled:
    """Keep only the accelerometer, clipped at 2 g and sampled at 25 Hz without an anti-aliasing filter."""
    return _map_samples(
        recording, lambda samples: resample_poly(samples[::4, :3].clip(-2 * GRAVITY, 2 * GRAVITY), 4, 1, padtype="line")
    )


def rotate_and_mirror(recording: Labelled) -> Labelled:
    """Apply a random rotation and a reflection, which negates acceleration only: angular velocity is a pseudovector."""
    rotation = Rotation.random(rng=len(recording.stretches[0])).as_matrix()
    return _map_samples(recording, lambda samples: samples @ block_diag(-rotation, rotation).T)


def loop_clip(recording: Labelled) -> Labelled:
    """Repeat the middle three fifths of a clip for ten minutes."""
    samples = max(recording.stretches, key=len).values
    middle = samples[len(samples) // 5 : -len(samples) // 5]
    return replace(recording, stretches=[Series(np.resize(middle, (_LOOP_SAMPLES, middle.shape[1])), 0)], truth=[])


def simulate_ride(seed: int) -> Labelled:
    """Simulate ten minutes of a still arm in a vehicle, or of a 1 Hz sway if `seed` is odd."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(_LOOP_SAMPLES)[:, None] / SAMPLE_RATE_HZ
    frequencies_hz = np.ones(6) if seed % 2 else rng.uniform(1, 2.5, 6)
    amplitudes = np.r_[rng.uniform(0.1, 1 if seed % 2 else 0.3, 3), rng.uniform(0, 0.3 if seed % 2 else 0.1, 3)]
    samples = amplitudes * np.sin(2 * np.pi * (frequencies_hz * time_s + rng.random(6)))
    samples += rng.normal(0, np.repeat([0.05, 0.01], 3), samples.shape)
    samples[:, :3] += Rotation.random(rng=rng).apply([0, 0, GRAVITY])
    return Labelled(str(seed), str(seed), [Series(samples.astype(np.float32), 0)], [])


def _map_samples(recording: Labelled, transform: Callable[[NDArray[np.float32]], NDArray[np.floating]]) -> Labelled:
    stretches = [
        replace(stretch, values=transform(stretch.values).astype(np.float32)) for stretch in recording.stretches
    ]
    return replace(recording, stretches=stretches)
