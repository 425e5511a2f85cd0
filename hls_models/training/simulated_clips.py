"""Simulated training clips of motion that corpora lack: unfamiliar exercise, chores and vehicles.

A network that has seen only its own classes gives any vigorous motion the nearest class's name. These clips surround
the real classes with random rhythmic arm motion, which is labelled `other_exercise` or background by its extent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from hls_models.core.records import OTHER_EXERCISE, Record
from hls_models.core.series import GRAVITY, SAMPLE_RATE_HZ, SAMPLE_STEP_MS, Series
from hls_models.labelled import Labelled
from hls_models.simulation import compute_imu_samples, simulate_motion

_CORPUS = "(simulated)"
_CLIPS_PER_STEP = 0.3
_MAX_CLIP_COUNT = 4000
_DURATION_S = 30
_LENGTH = _DURATION_S * SAMPLE_RATE_HZ
_JOINT_COUNT = 5  # Three at the shoulder, elbow flexion and pronation.
_HARMONIC_COUNT = 9
_HARMONIC_CUTOFF_HZ = 4.0
_GAIT_CLASSES = ("walking", "running")

Bounds = tuple[float, float]


@dataclass(frozen=True)
class MotionFamily:
    """A distribution of rhythmic motions. A pair is the range of a log-uniform parameter."""

    activity: str | None  # None is background.
    rate_hz: Bounds
    extent_rad: Bounds  # The norm of the joints' amplitudes.
    body_acc: Bounds  # The amplitude of the trunk's oscillation, in m/s².
    irregularity: Bounds = (0.03, 0.25)  # The relative variation of the rate and the extent.
    circle_probability: float = 0.0  # Of a full shoulder rotation in each cycle.
    jumps_per_cycle: int = 0
    impact_acc: Bounds = (0.1, 8.0)  # One impact per cycle, in m/s².
    vibration_acc: Bounds = (0.02, 0.6)


_STROKES = MotionFamily(OTHER_EXERCISE, (0.3, 0.85), (0.8, 2.0), (0.3, 5.0), (0.04, 0.3), circle_probability=0.4)
_LIFTS = MotionFamily(OTHER_EXERCISE, (0.2, 0.7), (0.6, 1.6), (0.05, 3.0), impact_acc=(0.05, 3.0))
_FAST_SWINGS = MotionFamily(OTHER_EXERCISE, (0.7, 1.3), (0.8, 1.6), (0.1, 3.0))
_JUMPING_JACKS = MotionFamily(OTHER_EXERCISE, (0.7, 1.2), (0.7, 1.6), (0.1, 1.0), jumps_per_cycle=2)
_SKIPS = MotionFamily(OTHER_EXERCISE, (1.5, 3.0), (0.15, 0.6), (0.1, 1.0), (0.01, 0.1), jumps_per_cycle=1)
_CHORES = MotionFamily(None, (0.5, 1.5), (0.08, 0.5), (0.02, 0.4), (0.1, 0.6), impact_acc=(0.05, 3.0))
_SCRUBS = MotionFamily(None, (1.5, 5.0), (0.02, 0.2), (0.02, 0.4), (0.03, 0.5), impact_acc=(0.1, 20.0))
_SWAYS = MotionFamily(None, (0.3, 1.4), (0.005, 0.3), (0.02, 1.0), (0.002, 0.1), 0, 0, (0.001, 0.05), (0.005, 0.1))
_VEHICLES = MotionFamily(None, (0.8, 3.0), (0.001, 0.02), (0.05, 0.5), (0.005, 0.6), 0, 0, (0.001, 0.1), (0.01, 1.0))

_EXERCISE_FAMILIES = (_STROKES, _LIFTS, _STROKES, _SKIPS, _STROKES, _LIFTS, _FAST_SWINGS, _JUMPING_JACKS, _STROKES)
_BACKGROUND_FAMILIES = (_CHORES, _VEHICLES, _SCRUBS, _SWAYS)


def simulate_clips(
    step_count: int, classes: Sequence[str], seed: int, *, has_background: bool = True
) -> list[Labelled]:
    """Simulate clips for a model with `classes`, in proportion to the `step_count` of its training.

    Walking and running are simulated too if they are in `classes`, so that a clip's being simulated does not imply
    its label. Set `has_background` to False if a class is a posture, which a simulated vehicle ride would contradict.
    """
    sources: list[MotionFamily | str] = [*_EXERCISE_FAMILIES, *(name for name in _GAIT_CLASSES if name in classes)]
    if has_background:
        sources += _BACKGROUND_FAMILIES
    count = min(math.ceil(_CLIPS_PER_STEP * step_count), _MAX_CLIP_COUNT)
    return [_simulate_clip(sources[index % len(sources)], seed, index) for index in range(count)]


def _simulate_clip(source: MotionFamily | str, seed: int, index: int) -> Labelled:
    rng = np.random.default_rng([seed, index])
    activity: str | None
    if isinstance(source, str):
        activity = source
        samples = simulate_motion([(source, _DURATION_S)], int(rng.integers(2**32)))
        samples[:, :3] += _sample_vibration(MotionFamily.vibration_acc, rng)
    else:
        activity = source.activity
        samples = _simulate_family(source, rng)
    return Labelled(
        name=f"{_CORPUS} {index}",
        subject=_CORPUS,
        stretches=[Series(samples, 0)],
        truth=[Record(activity, 0, _LENGTH * SAMPLE_STEP_MS)] if activity else [],
        corpus=_CORPUS,
    )


def _simulate_family(family: MotionFamily, rng: np.random.Generator) -> NDArray[np.float32]:
    rate_hz = _sample_log_uniform(family.rate_hz, rng)
    irregularity = _sample_log_uniform(family.irregularity, rng)
    rates_hz = rate_hz * np.exp(irregularity * _sample_noise(0.3 * rate_hz, 1, rng) / 2)
    steady_phase = 2 * np.pi * rates_hz.cumsum(axis=0) / SAMPLE_RATE_HZ
    # Warping the phase turns a uniform cycle into a fast stroke and a pause.
    max_warp = min(0.95, 0.5 / rate_hz)
    phase = steady_phase + rng.uniform(0, max_warp) * np.sin(steady_phase + rng.uniform(0, 2 * np.pi))

    extent_rad = _sample_log_uniform(family.extent_rad, rng)
    amplitudes = extent_rad * np.sqrt(rng.dirichlet([0.7, 0.7, 0.7, 0.7, 1.2]))
    envelope = np.exp(irregularity * _sample_noise(0.3 * rate_hz, _JOINT_COUNT, rng) / 2)
    angles = amplitudes * envelope * _sample_waveforms(phase, rate_hz, _JOINT_COUNT, rng)
    angles += irregularity * min(3 * extent_rad, 0.7) * _sample_noise(0.3, _JOINT_COUNT, rng)
    angles += min(extent_rad, 1) * _sample_log_uniform((0.004, 0.06), rng) * _sample_noise(2.0, _JOINT_COUNT, rng)
    twist_count = int(rng.integers(2, 4))  # The forearm twists several times in a cycle.
    twists = _sample_waveforms(twist_count * phase, twist_count * rate_hz, 1, rng)
    angles[:, 4:] += extent_rad * rng.uniform(0, 0.3) * envelope[:, :1] * twists
    angles[:, 3] += rng.uniform(0.2, 1.6)
    if rng.random() < family.circle_probability:
        angles[:, 1] = phase[:, 0] + angles[:, 1] / 4
    upper_arm = Rotation.from_quat(rng.normal(size=4)) * Rotation.from_euler("ZYX", angles[:, :3])
    forearm = upper_arm * Rotation.from_euler("YZ", angles[:, 3:])
    samples = compute_imu_samples(upper_arm, forearm, np.zeros((_LENGTH, 3)), rng)

    body_acc = _sample_log_uniform(family.body_acc, rng) * envelope[:, :3] * _sample_waveforms(phase, rate_hz, 3, rng)
    body_acc *= np.sqrt(rng.dirichlet([0.5, 0.5, 1]))
    if family.jumps_per_cycle:
        contact = np.maximum(np.cos(family.jumps_per_cycle * steady_phase[:, 0]) + rng.uniform(0, 0.8), 0)
        body_acc[:, 2] += rng.uniform(0.5, 1) * GRAVITY * (contact / contact.mean() - 1)
    samples[:, :3] += forearm.inv().apply(body_acc) + _sample_vibration(family.vibration_acc, rng)
    impact_time_s = (phase + rng.uniform(0, 2 * np.pi)) % (2 * np.pi) / (2 * np.pi * rate_hz)
    impact = np.exp(-impact_time_s / rng.uniform(0.03, 0.15)) * np.sin(2 * np.pi * rng.uniform(3, 10) * impact_time_s)
    samples += _sample_log_uniform(family.impact_acc, rng) * impact * rng.normal(size=6) * np.repeat([1, 0.2], 3)
    return samples


def _sample_waveforms(
    phase: NDArray[np.float64], rate_hz: float, count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Map `phase`, (samples, 1), to `count` periodic functions whose harmonics decay by a random power law."""
    harmonics = np.arange(1, _HARMONIC_COUNT + 1)[:, None]
    gains = harmonics ** -rng.uniform(1.0, 2.8) / (1 + (harmonics * rate_hz / _HARMONIC_CUTOFF_HZ) ** 2)
    coefficients = (
        gains * rng.random((_HARMONIC_COUNT, count)) * np.exp(2j * np.pi * rng.random((_HARMONIC_COUNT, count)))
    )
    coefficients[0] = np.exp(1j * rng.normal(0, rng.uniform(0, 2), count)) * rng.choice([-1, 1], count)
    return np.asarray((np.exp(1j * phase * harmonics.T) @ coefficients).real)


def _sample_vibration(bounds: Bounds, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return an acceleration, (samples, 3), in a random frequency band."""
    noise = _sample_noise(_sample_log_uniform((1, 10), rng), 3, rng, damping=rng.uniform(0.08, 0.8))
    return _sample_log_uniform(bounds, rng) * rng.uniform(0.3, 1, 3) * noise


def _sample_noise(
    frequency_hz: float, count: int, rng: np.random.Generator, damping: float = 0.9
) -> NDArray[np.float64]:
    """Return `count` columns of unit-variance noise, filtered twice by a resonator at `frequency_hz`."""
    angle = 2 * np.pi * frequency_hz / SAMPLE_RATE_HZ
    radius = np.exp(-damping * angle)
    denominator = [1, -2 * radius * np.cos(angle * np.sqrt(1 - damping**2)), radius**2]
    noise = lfilter([1], denominator, lfilter([1], denominator, rng.normal(size=(count, _LENGTH))))
    return np.asarray(noise.T / np.sqrt(np.square(noise).mean()))


def _sample_log_uniform(bounds: Bounds, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(bounds[0]), np.log(bounds[1]))))
