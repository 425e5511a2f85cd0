"""A motion simulator: an arm of two rigid links, attached to a shoulder that oscillates vertically with each step."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.spatial.transform import Rotation

from hls_models.core.series import GRAVITY, SAMPLE_RATE_HZ

_LINK_M = 0.28
_NOISE_STD = np.repeat([0.03, 0.005], 3)


@dataclass(frozen=True)
class Gait:
    """Kinematic parameters. Angles are in radians. One arm swing lasts two steps."""

    steps_per_s: float
    bounce_m: float  # Vertical offset at mid-swing: positive for walking, negative for running.
    swing: float
    elbow: float
    elbow_swing: float
    twist: float
    drift_std: float


_GAITS = {
    "rest": Gait(steps_per_s=1.8, bounce_m=0, swing=0, elbow=1.3, elbow_swing=0, twist=0, drift_std=0.15),
    "walking": Gait(
        steps_per_s=1.7, bounce_m=0.024, swing=0.25, elbow=0.35, elbow_swing=0.18, twist=0.25, drift_std=0.02
    ),
    "running": Gait(steps_per_s=2.7, bounce_m=-0.05, swing=0.4, elbow=1.5, elbow_swing=0.2, twist=0.3, drift_std=0.03),
}


def simulate_motion(script: Sequence[tuple[str, float]], seed: int) -> NDArray[np.float32]:
    """Simulate a wrist IMU for `script`, a sequence of (gait name, duration in seconds).

    Returns:
        Samples of shape (samples, 6), in SI units at 100 Hz.
    """
    rng = np.random.default_rng(seed)
    counts = [round(duration_s * SAMPLE_RATE_HZ) for _, duration_s in script]
    parameters = np.repeat([astuple(_GAITS[name]) for name, _ in script], counts, axis=0) * rng.uniform(0.95, 1.05, 7)
    for _ in range(2):  # Smooth the transitions between gaits.
        parameters = uniform_filter1d(parameters, SAMPLE_RATE_HZ, axis=0)
    steps_per_s, bounce_m, swing, elbow, elbow_swing, twist, drift_std = parameters.T

    def sample_drift() -> NDArray[np.float64]:
        drift = gaussian_filter1d(rng.normal(size=len(parameters)), SAMPLE_RATE_HZ * 0.6)
        return np.asarray(drift / drift.std())

    phase = np.cumsum(np.pi * steps_per_s * (1 + 0.01 * sample_drift())) / SAMPLE_RATE_HZ
    shoulder_flexion = swing * np.sin(phase) + drift_std * sample_drift()
    upper_arm = Rotation.from_euler("ZY", np.c_[twist * np.sin(phase) / 2, shoulder_flexion])
    elbow_flexion = elbow + elbow_swing * np.sin(phase - 0.4) + drift_std * sample_drift()
    pronation = twist * np.sin(phase + 0.7) + drift_std * sample_drift()
    forearm = upper_arm * Rotation.from_euler("YZ", np.c_[elbow_flexion, pronation])
    shoulder_m = np.outer(bounce_m * (np.cos(2 * phase) + 0.05 * np.cos(4 * phase)), [0, 0, 1])
    return compute_imu_samples(upper_arm, forearm, shoulder_m, rng)


def compute_imu_samples(
    upper_arm: Rotation, forearm: Rotation, shoulder_m: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float32]:
    """Return noisy wrist samples, (samples, 6), for the links' orientations and the shoulder's position at 100 Hz."""
    wrist = upper_arm.apply([0, 0, -_LINK_M]) + forearm.apply([0, 0, -_LINK_M]) + shoulder_m
    acceleration = np.pad(np.diff(wrist, 2, axis=0), ((1, 1), (0, 0)), mode="edge") * SAMPLE_RATE_HZ**2
    rotations = np.pad((forearm[:-1].inv() * forearm[1:]).as_rotvec(), ((0, 1), (0, 0)), mode="edge")
    samples = np.c_[forearm.inv().apply(acceleration + np.array([0, 0, GRAVITY])), rotations * SAMPLE_RATE_HZ]
    return np.asarray(samples + rng.normal(0, _NOISE_STD, samples.shape), dtype=np.float32)
