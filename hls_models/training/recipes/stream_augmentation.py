"""Training crops, augmented to resemble other people and other devices. All operations run on the dataset's device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from hls_models.core.bundle import Preprocessing
from hls_models.core.series import GRAVITY
from hls_models.networks.stream.network import RATE_HZ
from hls_models.training.dataset import WindowDataset

# Clipping and aliasing precede the network's low-pass filter, so they are simulated at twice the network's rate.
_SENSOR_RATE_HZ = 2 * RATE_HZ
_PACKET_SAMPLES = (2, 60)


@dataclass(frozen=True)
class Augmentation:
    """Augmentation parameters. A pair is the range of a log-uniform factor."""

    spliced_fraction: float = 0.2  # Of the windows. Corpora contain few short bouts, and splicing adds them.
    # The wearer
    time_scale: tuple[float, float] = (0.72, 1.3)
    amplitude_scale: tuple[float, float] = (0.35, 1.5)  # The lower bound simulates restricted arm swing.
    amplitude_probability: float = 0.6
    gyro_scale: tuple[float, float] = (0.5, 1.4)  # Applied in addition to `amplitude_scale`.
    warp_std: float = 0.2  # Of a random matrix added to the identity, which simulates a different arm trajectory.
    interference: float = 0.25  # The largest relative amplitude at which another crop's motion is added.
    tilt_std_rad: float = 0.12
    # The device
    no_gyroscope_probability: float = 0.3
    acc_gain_std: float = 0.02
    acc_bias_std: float = 0.25
    gyro_bias_std: float = 0.02
    acc_noise_std: float = 0.12
    gyro_noise_std: float = 0.02
    clipping_probability: float = 0.4  # At 2 g or 4 g, and independently at 250 °/s or 500 °/s.
    aliasing_probability: float = 0.25
    sharpening: float = 1.0  # Simulates differences between devices' low-pass filters.
    packet_loss_probability: float = 0.1


def sample_crops(
    dataset: WindowDataset, count: int, duration_s: int, preprocessing: Preprocessing, options: Augmentation
) -> tuple[Tensor, Tensor]:
    """Return augmented, filtered samples at 20 Hz, (count, 6, time), and their labels, (count, time).

    Each crop joins two independent windows, which doubles the diversity of a batch at no cost.
    """
    samples, labels = sample_windows(dataset, 2 * count, duration_s // 2, preprocessing, options)
    with dataset.samples.device:
        samples, labels = _splice_windows(samples, labels, options)
        samples = torch.cat(samples.chunk(2), dim=2)
        labels = torch.cat(labels.chunk(2), dim=1)
        length = labels.shape[1]
        rotated = (torch.arange(length) + torch.randint(length, (count, 1))) % length
        return samples.gather(2, rotated[:, None].expand_as(samples)), labels.gather(1, rotated)


def sample_windows(
    dataset: WindowDataset, count: int, duration_s: int, preprocessing: Preprocessing, options: Augmentation
) -> tuple[Tensor, Tensor]:
    """Like `sample_crops`, but each window comes from one stretch and has one simulated wearer and device."""
    with dataset.samples.device:
        offsets_s = torch.arange(duration_s * _SENSOR_RATE_HZ) / _SENSOR_RATE_HZ - duration_s / 2
        time_scales = _sample_log_uniform(options.time_scale, count, 1)
        windows, labels = dataset.extract_windows(dataset.sample_centers(count), offsets_s * time_scales)
        sensors = windows.transpose(1, 2).contiguous().view(count, 2, 3, -1)
        has_gyroscope = sensors[:, 1].abs().amax(dim=(1, 2)) > 0
        has_gyroscope &= torch.rand(count) >= options.no_gyroscope_probability
        sensors = _augment_device(_augment_wearer(sensors, options), options)
        sensors[:, 1] *= has_gyroscope[:, None, None]
        samples = _simulate_packet_loss(_filter_and_decimate(sensors.flatten(1, 2), preprocessing, options), options)
        return samples, labels[:, ::2]


def _augment_wearer(sensors: Tensor, options: Augmentation) -> Tensor:
    """Scale, warp and perturb the motion in `sensors`, (count, 2, 3, time), and leave gravity's magnitude intact."""
    count, _, _, length = sensors.shape
    mean_acc = functional.avg_pool1d(sensors[:, 0], _SENSOR_RATE_HZ // 4)
    mean_acc = functional.avg_pool1d(mean_acc, 9, 1, 4, count_include_pad=False)
    gravity = GRAVITY * functional.interpolate(_normalize_vectors(mean_acc), length, mode="linear")
    motion = sensors.clone()
    motion[:, 0] -= gravity
    # The interference follows the crop's own amplitude, second by second, so it does not change the labels.
    seconds = motion.view(count, 2, 3, -1, _SENSOR_RATE_HZ)
    amplitudes = seconds.square().mean(dim=(2, 4), keepdim=True).sqrt() + 1e-3
    gains = options.interference * torch.rand(count, 1, 1, 1, 1) * amplitudes / amplitudes.roll(1, 0)
    seconds += gains * seconds.roll(1, 0)

    is_scaled = torch.rand(count, 1, 1, 1) < options.amplitude_probability
    warps = torch.eye(3) + options.warp_std * torch.randn(count, 2, 3, 3) * torch.rand(count, 1, 1, 1)
    warps *= torch.where(is_scaled, _sample_log_uniform(options.amplitude_scale, count, 1, 1, 1), 1)
    warps[:, 1] *= _sample_log_uniform(options.gyro_scale, count, 1, 1)
    sensors = warps @ motion
    sensors[:, 0] += gravity
    angles = options.tilt_std_rad * torch.randn(count, 1, 3, 3).triu(1)
    skew = angles - angles.mT
    return (torch.eye(3) + skew + skew @ skew / 2) @ sensors  # A rotation, to the second order.


def _augment_device(sensors: Tensor, options: Augmentation) -> Tensor:
    """Add calibration errors, noise, clipping and aliasing to `sensors`, (count, 2, 3, time), in place."""
    count = len(sensors)
    sensors[:, 0] *= 1 + options.acc_gain_std * torch.randn(count, 3, 1)
    for sensor, bias_std, noise_std, narrow_range in (
        (sensors[:, 0], options.acc_bias_std, options.acc_noise_std, 2 * GRAVITY),
        (sensors[:, 1], options.gyro_bias_std, options.gyro_noise_std, math.radians(250)),
    ):
        sensor.add_(bias_std * torch.randn(count, 3, 1))
        sensor.addcmul_(torch.randn_like(sensor), noise_std * torch.rand(count, 1, 1) ** 2)
        draws = torch.rand(count, 1, 1) / options.clipping_probability
        limits = narrow_range * torch.where(draws < 0.65, 1, torch.where(draws < 1, 2, math.inf))
        sensor.clamp_(-limits, limits)
    is_aliased = torch.rand(count, 1, 1, 1) < options.aliasing_probability
    midpoints = (sensors[..., :-2:2] + sensors[..., 2::2]) / 2
    sensors[..., 1:-1:2] = torch.where(is_aliased, midpoints, sensors[..., 1:-1:2])
    return sensors


def _filter_and_decimate(samples: Tensor, preprocessing: Preprocessing, options: Augmentation) -> Tensor:
    """Apply the frequency response of `apply_lowpass`, with a random treble gain, and halve the rate."""
    count, _, length = samples.shape
    frequencies_hz = torch.arange(length // 4 + 1) * _SENSOR_RATE_HZ / length
    response = 1 / (1 + (frequencies_hz / preprocessing.lowpass_hz) ** (2 * preprocessing.lowpass_order))
    treble_gains = options.sharpening * (1.7 * torch.rand(count, 1, 1) - 0.7)
    response = response * (1 + treble_gains * torch.sin(math.pi * frequencies_hz / RATE_HZ) ** 2)
    decimated: Tensor = torch.fft.irfft(torch.fft.rfft(samples)[..., : len(frequencies_hz)] * response / 2)
    return decimated


def _simulate_packet_loss(samples: Tensor, options: Augmentation) -> Tensor:
    """Drop random packets from `samples`, (count, 6, time), and interpolate the gaps linearly, as the reader does."""
    count, _, length = samples.shape
    indices = torch.arange(length)
    packet_sizes = _sample_log_uniform(_PACKET_SAMPLES, count, 1).long()
    loss_rates = (0.05 + 0.25 * torch.rand(count, 1)) * (torch.rand(count, 1) < options.packet_loss_probability)
    is_lost = (torch.rand(count, length) < loss_rates).gather(1, indices // packet_sizes)
    previous = torch.where(is_lost, 0, indices).cummax(dim=1).values[:, None]
    following = torch.where(is_lost, length - 1, indices).flip(1).cummin(dim=1).values.flip(1)[:, None]
    left = samples.gather(2, previous.expand_as(samples))
    right = samples.gather(2, following.expand_as(samples))
    return left.lerp_(right, (indices - previous) / (following - previous).clamp(min=1))


def _splice_windows(samples: Tensor, labels: Tensor, options: Augmentation) -> tuple[Tensor, Tensor]:
    """Replace a random interval of some windows with that of the next window."""
    count, length = labels.shape
    bounds = (length * (1.5 * torch.rand(2, count, 1) - 0.25)).sort(dim=0).values
    indices = torch.arange(length)
    is_replaced = (bounds[0] <= indices) & (indices < bounds[1]) & (torch.rand(count, 1) < options.spliced_fraction)
    spliced_samples = torch.where(is_replaced[:, None], samples.roll(-1, 0), samples)
    return spliced_samples, torch.where(is_replaced, labels.roll(-1, 0), labels)


def _normalize_vectors(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(dim=1, keepdim=True) + 1e-6).rsqrt()


def _sample_log_uniform(bounds: tuple[float, float], *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(math.log(bounds[0]), math.log(bounds[1])).exp()
