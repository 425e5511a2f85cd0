"""Two-stage training of one network. The second stage oversamples the hard examples of the first."""

import functools
import hashlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hls_models.core.series import GRAVITY
from hls_models.gestures.batching import Indices, PackedSequences
from hls_models.gestures.features import COLUMNS
from hls_models.gestures.inference import compute_probabilities
from hls_models.gestures.networks import GestureNetwork
from hls_models.gestures.presets import Member
from hls_models.training.job import Session
from hls_models.training.loop import Schedule, optimize_network
from hls_models.training.losses import compute_hinge_loss, compute_soft_f1_loss


@dataclass(frozen=True)
class GestureRecipe:
    """The training hyperparameters that are the same for all members."""

    batch_size: int = 64
    weight_decay: float = 0.05
    cycle_count: int = 2
    ema_decay: float = 0.9993
    f1_weight: float = 1.0
    hinge_weight: float = 1.0
    second_stage_fraction: float = 0.25  # Of the steps.
    hard_example_weight: float = 2.0  # A sampling weight is 1 + hard_example_weight * (1 - true class probability).


@dataclass(frozen=True, eq=False)
class GestureJob:
    """The data and hyperparameters for training one member on one cross-validation split."""

    member: Member
    packed: PackedSequences
    labels: Indices  # Of all sequences in `packed`.
    class_count: int
    training_indices: Indices
    validation_indices: Indices
    step_count: int
    learning_rate: float
    seed: int
    recipe: GestureRecipe


def fit_network(job: GestureJob, session: Session) -> GestureNetwork:
    """Train a network on `job.training_indices`, and return it frozen in evaluation mode."""
    recipe = job.recipe
    second_stage_steps = round(job.step_count * recipe.second_stage_fraction)
    arrays = (job.packed.rows, job.packed.edges, job.labels, job.training_indices)
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    checkpoint_key = (job.member, recipe, job.step_count, digest)
    run_stage: Callable[..., GestureNetwork] = functools.partial(
        optimize_network, session=session, checkpoint_key=checkpoint_key
    )
    build_schedule = functools.partial(
        Schedule, learning_rate=job.learning_rate, weight_decay=recipe.weight_decay, ema_decay=recipe.ema_decay
    )
    uniform_weights = np.ones(len(job.training_indices))
    network = run_stage(
        functools.partial(_build_network, job),
        functools.partial(_compute_batch_loss, job, uniform_weights),
        build_schedule(job.step_count - second_stage_steps, cycle_count=recipe.cycle_count),
        seed=2 * job.seed,
        label="First stage",
    )
    if not second_stage_steps:
        return network
    probabilities = compute_probabilities(network, job.packed, job.training_indices, session.runtime)
    error_probabilities = 1 - probabilities[np.arange(len(probabilities)), job.labels[job.training_indices]]
    return run_stage(
        lambda: network.requires_grad_(True),
        functools.partial(_compute_batch_loss, job, uniform_weights + recipe.hard_example_weight * error_probabilities),
        build_schedule(second_stage_steps),
        seed=2 * job.seed + 1,
        label="Second stage",
    )


def _build_network(job: GestureJob) -> GestureNetwork:
    network = GestureNetwork(job.member, job.class_count)
    is_training = np.isin(np.arange(len(job.labels)), job.training_indices)
    rows = job.packed.rows[np.repeat(is_training, job.packed.lengths)][::7]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An absent sensor's columns are all NaN.
        median = np.nanmedian(rows, axis=0)
        # The median absolute deviation prevents high-amplitude activities from dominating the scale.
        scale = np.maximum(np.nanmedian(np.abs(rows - median), axis=0), np.nanstd(rows, axis=0) / 20)
    scale[COLUMNS["acc"]] = GRAVITY / 2
    network.centre[: len(median)] = torch.from_numpy(np.nan_to_num(median))
    network.spread[: len(median)] = torch.from_numpy(np.where(scale > 1e-4, scale, 1))
    return network


def _compute_batch_loss(
    job: GestureJob, sampling_weights: NDArray[np.float64], network: GestureNetwork, rng: np.random.Generator
) -> Tensor:
    device = network.centre.device
    indices = rng.choice(job.training_indices, job.recipe.batch_size, p=sampling_weights / sampling_weights.sum())
    logits = network(*(tensor.to(device) for tensor in job.packed.build_augmented_batch(indices, job.member, rng)))
    labels = torch.from_numpy(job.labels[indices]).to(device)
    cross_entropy = torch.nn.functional.cross_entropy(logits, labels)
    return (
        job.recipe.f1_weight * compute_soft_f1_loss(logits, labels)
        + job.recipe.hinge_weight * compute_hinge_loss(logits, labels)
        + job.member.cross_entropy * cross_entropy
    )
