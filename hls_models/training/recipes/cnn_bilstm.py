"""The paper's training recipe: one network per scale, selected from three seeds by validation F1."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hls_models.core.bundle import Preprocessing, Scale
from hls_models.core.series import SAMPLE_RATE_HZ
from hls_models.evaluation.classification import compute_macro_f1
from hls_models.networks.cnn_bilstm.network import CnnBiLstm
from hls_models.networks.weights import export_weights
from hls_models.training.dataset import ClassBalance, WindowDataset
from hls_models.training.job import FitResult, Job
from hls_models.training.loop import Schedule, optimize_network
from hls_models.training.losses import compute_focal_loss, compute_triplet_loss
from hls_models.training.simulated_clips import simulate_clips

_CANDIDATES_PER_WINDOW = 8


@dataclass(frozen=True)
class CnnBiLstmRecipe:
    """The training hyperparameters of the `cnn-bilstm` architecture."""

    scales: tuple[Scale, ...] = (Scale("3s", 300, 100), Scale("5s", 500, 100), Scale("8s", 800, 100))
    seed_count: int = 3
    epoch_count: int = 20  # Not specified by the paper. An epoch is one window per recorded second.
    batch_size: int = 256
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    label_smoothing: float = 0.1
    focal_weight: float = 0.2
    focal_gamma: float = 2.0
    triplet_weight: float = 0.1
    triplet_margin: float = 1.0
    mixup_alpha: float = 0.3
    amplitude_scale: tuple[float, float] = (0.8, 1.2)
    time_scale: tuple[float, float] = (0.9, 1.1)
    snr_db: float = 20.0
    max_validation_windows: int = 8192


def fit_weights(job: Job[CnnBiLstmRecipe]) -> FitResult:
    """Train one network per scale. Without validation recordings, only one seed is trained."""
    recipe = job.recipe
    preprocessing = Preprocessing(recipe.scales, job.lowpass_hz)
    step_count = job.step_count or max(round(recipe.epoch_count * job.hours * 3600 / recipe.batch_size), 1)
    class_fraction = 1 / (len(job.classes) + 1)
    build_dataset = functools.partial(
        WindowDataset.from_recordings,
        classes=job.classes,
        balance=ClassBalance(class_fraction, class_fraction),
        device=job.session.device,
        lowpass_hz=job.lowpass_hz,
    )
    clips = simulate_clips(step_count, job.classes, job.seed, has_background=not job.reads_axes)
    dataset = build_dataset([*job.recordings, *clips])
    validation = build_dataset(job.validation_recordings) if job.validation_recordings else None
    seeds = [job.seed * recipe.seed_count + index for index in range(recipe.seed_count if validation else 1)]
    weights: dict[str, NDArray[Any]] = {}
    for scale in recipe.scales:
        networks = [
            optimize_network(
                functools.partial(_build_network, dataset),
                functools.partial(_compute_batch_loss, dataset, scale, recipe),
                Schedule(step_count, recipe.learning_rate, recipe.weight_decay),
                job.session,
                seed=seed,
                checkpoint_key=(recipe, scale, dataset.digest),
                label=f"{job.label} {scale.name}, seed {seed}",
            )
            for seed in seeds
        ]
        scores = [_compute_window_f1(network, validation, scale, recipe) if validation else 0 for network in networks]
        weights |= export_weights(networks[np.argmax(scores)], prefix=f"{scale.name}.")
    return FitResult(weights, preprocessing)


def _build_network(dataset: WindowDataset) -> CnnBiLstm:
    network = CnnBiLstm(dataset.class_count)
    std, network.mean = torch.std_mean(dataset.samples.float(), dim=0)
    network.std = std.clamp(min=1e-3)
    return network


def _compute_batch_loss(
    dataset: WindowDataset, scale: Scale, recipe: CnnBiLstmRecipe, network: CnnBiLstm, rng: np.random.Generator
) -> Tensor:
    # These losses take one class per window, so centers with an ambiguous label are not used.
    candidates = dataset.sample_centers(_CANDIDATES_PER_WINDOW * recipe.batch_size)
    centers = candidates[dataset.labels[candidates] < dataset.class_count][: recipe.batch_size]
    time_scales = torch.empty(len(centers), 1, device=centers.device).uniform_(*recipe.time_scale)
    windows, _ = dataset.extract_windows(centers, _get_window_offsets_s(scale, dataset) * time_scales)
    labels = dataset.labels[centers].long()
    gains = windows.new_tensor(rng.uniform(*recipe.amplitude_scale, (len(centers), 1, 1)))
    signal = network.standardize_samples(windows) * gains
    signal += torch.randn_like(signal) * signal.square().mean(dim=1, keepdim=True).sqrt() / 10 ** (recipe.snr_db / 20)

    mixup_weight = rng.beta(recipe.mixup_alpha, recipe.mixup_alpha)
    mixup_weight = max(mixup_weight, 1 - mixup_weight)  # The triplet loss requires `labels` to be the dominant labels.
    embeddings = network.compute_embeddings(mixup_weight * signal + (1 - mixup_weight) * signal.roll(1, dims=0))
    logits = network.head(embeddings)

    def compute_class_loss(targets: Tensor) -> Tensor:
        cross_entropy = functional.cross_entropy(logits, targets, label_smoothing=recipe.label_smoothing)
        return cross_entropy + recipe.focal_weight * compute_focal_loss(logits, targets, recipe.focal_gamma)

    triplet_loss = compute_triplet_loss(embeddings, labels, recipe.triplet_margin)
    class_loss = mixup_weight * compute_class_loss(labels) + (1 - mixup_weight) * compute_class_loss(labels.roll(1))
    return class_loss + recipe.triplet_weight * triplet_loss


def _compute_window_f1(network: CnnBiLstm, dataset: WindowDataset, scale: Scale, recipe: CnnBiLstmRecipe) -> float:
    """Compute the macro F1 of the true classes on evenly spaced windows."""
    window_count = min(recipe.max_validation_windows, len(dataset.labels) // SAMPLE_RATE_HZ + 1)
    centers = torch.arange(window_count, device=dataset.labels.device) * len(dataset.labels) // window_count
    centers = centers[dataset.labels[centers] < dataset.class_count]
    offsets_s = _get_window_offsets_s(scale, dataset)
    batches = (dataset.extract_windows(batch, offsets_s)[0] for batch in torch.split(centers, recipe.batch_size))
    predicted = torch.cat([network(batch).argmax(1) for batch in batches])
    true = dataset.labels[centers].cpu().numpy().astype(np.intp)
    return compute_macro_f1(true, predicted.cpu().numpy(), classes=np.unique(true))


def _get_window_offsets_s(scale: Scale, dataset: WindowDataset) -> Tensor:
    offsets = torch.arange(scale.window_samples, device=dataset.samples.device) - scale.window_samples // 2
    return offsets / SAMPLE_RATE_HZ
