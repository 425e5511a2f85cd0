"""The training recipe of `stream`: all heads are trained jointly on long augmented crops."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from hls_models.core.bundle import Preprocessing, Scale
from hls_models.core.series import ACC_CHANNEL_COUNT, CHANNEL_COUNT, SAMPLE_RATE_HZ
from hls_models.labelled import Labelled, list_classes_without_gyroscope
from hls_models.networks.stream.network import RATE_HZ, StreamConfig, StreamNetwork
from hls_models.networks.weights import export_weights
from hls_models.training.dataset import ClassBalance, WindowDataset
from hls_models.training.job import FitResult, Job
from hls_models.training.loop import Schedule, optimize_network
from hls_models.training.recipes.stream_augmentation import Augmentation, sample_crops
from hls_models.training.recipes.stream_rehearsal import MAX_WINDOW_COUNT, RehearsalMemory
from hls_models.training.simulated_clips import simulate_clips

_DATASET_RATE_HZ = 50
_DATASET_LOWPASS_HZ = 22.0


@dataclass(frozen=True)
class StreamRecipe:
    """The training hyperparameters of the `stream` architecture."""

    steps_per_hour: int = 500
    min_steps: int = 2000
    max_steps: int = 9000
    batch_size: int = 16
    crop_s: int = 80
    width: int = StreamConfig.width
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    warmup_fraction: float = 0.1
    label_smoothing: float = 0.02
    balance: ClassBalance = field(default_factory=ClassBalance)
    augmentation: Augmentation = field(default_factory=Augmentation)


def fit_weights(job: Job[StreamRecipe]) -> FitResult:
    """Train one network with a head per scale."""
    recipe = job.recipe
    # A network that has seen a class only without a gyroscope would take any gyroscope for evidence against it.
    reads_gyroscope = not list_classes_without_gyroscope(job.recordings)
    config = StreamConfig(job.reads_axes, recipe.width, reads_gyroscope=reads_gyroscope, reads_rhythm=True)
    scales = tuple(Scale(f"{window_s}s", window_s * SAMPLE_RATE_HZ, SAMPLE_RATE_HZ) for window_s in config.windows_s)
    preprocessing = Preprocessing(scales, job.lowpass_hz)
    default_step_count = min(max(round(recipe.steps_per_hour * job.hours), recipe.min_steps), recipe.max_steps)
    step_count = job.step_count or default_step_count
    clips = simulate_clips(step_count, job.classes, job.seed, has_background=not job.reads_axes)
    dataset = build_dataset([*job.recordings, *clips], job.classes, recipe.balance, job.session.device)

    def compute_batch_loss(network: StreamNetwork, _rng: object) -> Tensor:
        samples, labels = sample_crops(dataset, recipe.batch_size, recipe.crop_s, preprocessing, recipe.augmentation)
        return compute_label_loss(torch.stack(network(samples)), labels, dataset.allowed, recipe.label_smoothing)

    network = optimize_network(
        functools.partial(StreamNetwork, dataset.class_count, config),
        compute_batch_loss,
        Schedule(step_count, recipe.learning_rate, recipe.weight_decay, recipe.warmup_fraction),
        job.session,
        seed=job.seed,
        checkpoint_key=(recipe, config, dataset.digest),
        label=job.label,
    )
    window_count = min(step_count, MAX_WINDOW_COUNT)
    memory = RehearsalMemory.from_dataset(dataset, network, window_count, preprocessing, recipe.augmentation)
    weights = export_weights(network) | memory.to_weights()
    return FitResult(weights, preprocessing, config.to_json(), (ACC_CHANNEL_COUNT, CHANNEL_COUNT))


def build_dataset(
    recordings: Sequence[Labelled], classes: Sequence[str], balance: ClassBalance, device: str
) -> WindowDataset:
    """Build the input of `sample_crops`, which keeps the frequencies that clipping and aliasing act on."""
    return WindowDataset.from_recordings(
        recordings, classes, balance, device, lowpass_hz=_DATASET_LOWPASS_HZ, rate_hz=_DATASET_RATE_HZ
    )


def compute_label_loss(logits: Tensor, labels: Tensor, allowed: Tensor, label_smoothing: float) -> Tensor:
    """Compute the mean negative log-probability of the set of classes that each sample's label allows.

    Every sample of a second contributes, which encodes boundaries to a fraction of a second.

    Args:
        logits: Shape (heads, batch, classes, seconds).
        labels: Shape (batch, samples at 20 Hz), of row indices of `allowed`.
        allowed: Shape (labels, classes).
        label_smoothing: The weight of a uniform target.
    """
    log_posteriors = logits.log_softmax(dim=2)
    label_losses = -(allowed @ log_posteriors.exp() + 1e-12).log().mean(dim=0)
    sample_losses = label_losses.gather(1, labels.reshape(len(labels), -1, RATE_HZ).mT)
    return torch.lerp(sample_losses.mean(), -log_posteriors.mean(), label_smoothing)
