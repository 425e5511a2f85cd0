"""Adaptation of a `stream` bundle to new recordings, without the data that it was trained on.

The trunk is frozen, so the bundle's rehearsal memory stays valid. The heads learn the new labels, and are trained at
the same time to reproduce their previous posteriors on the memory.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from hls_models.core.bundle import Bundle, Weights
from hls_models.core.errors import ModelError
from hls_models.core.records import OTHER_EXERCISE
from hls_models.labelled import Labelled, list_classes
from hls_models.networks.stream.inference import load_network
from hls_models.networks.stream.network import REHEARSAL_PREFIX, StreamNetwork
from hls_models.networks.weights import export_weights
from hls_models.training.dataset import ClassBalance
from hls_models.training.job import Session
from hls_models.training.loop import Schedule, optimize_network
from hls_models.training.recipes.stream import build_dataset, compute_label_loss
from hls_models.training.recipes.stream_augmentation import Augmentation, sample_crops
from hls_models.training.recipes.stream_rehearsal import AMBIGUOUS, WINDOW_S, RehearsalMemory

_HELD_OUT_FRACTION = 0.15  # Of the memory, on which retention is measured.


@dataclass(frozen=True)
class AdaptationRecipe:
    """The hyperparameters of adaptation."""

    step_count: int = 1200
    batch_size: int = 6  # Crops of the new recordings.
    rehearsal_batch_size: int = 14
    rehearsal_weight: float = 1.5
    other_exercise_weight: float = 0.1  # Relative, in rehearsal. A new sport takes its time from that class.
    crop_s: int = 80
    learning_rate: float = 1.5e-3
    warmup_fraction: float = 0.05
    label_smoothing: float = 0.02
    new_window_count: int = 300  # Added to the memory, so that a later adaptation retains the new classes.
    # A few people show little of a sport's range, so its tempo, vigor and trajectories vary more than in training.
    augmentation: Augmentation = field(
        default_factory=lambda: Augmentation(
            time_scale=(0.7, 1.6), amplitude_scale=(0.6, 2.0), gyro_scale=(0.6, 1.6), warp_std=0.5
        )
    )


@dataclass(frozen=True)
class Retention:
    """An old class's F1 over the seconds of the held-out rehearsal windows."""

    f1_before: float
    f1_after: float


def check_adaptable(bundle: Bundle) -> None:
    """Raise `ModelError` unless `bundle` has a rehearsal memory."""
    if not any(key.startswith(REHEARSAL_PREFIX) for key in bundle.weights):
        raise ModelError(
            f"The model {bundle.model_id} (architecture={bundle.architecture!r}) has no rehearsal memory, so it would "
            "forget its classes. Start from the shipped model, or from a stream model that this version trained."
        )


def adapt_weights(
    base: Bundle,
    recordings: Sequence[Labelled],
    classes: Sequence[str],
    recipe: AdaptationRecipe,
    seed: int,
    session: Session,
) -> tuple[Weights, Mapping[str, Retention]]:
    """Return the weights for `classes`, which start with those of `base`, and the retention of each old class."""
    check_adaptable(base)
    teacher = load_network(base, session.device)
    memory = RehearsalMemory.from_weights(base.weights)
    held_out_count = round(_HELD_OUT_FRACTION * len(memory))
    rehearsed_features = memory.features[held_out_count:].to(session.device)
    annotated_count = max(len(list_classes(recordings)), 1)  # With 0, a corpus of only background has no weight.
    # Only the annotated classes are present, so their fractions are scaled up to total half of the windows.
    balance = ClassBalance(background=annotated_count / (len(classes) + annotated_count), other_exercise=0.05)
    dataset = build_dataset(recordings, classes, balance, session.device)

    other_column = base.classes.index(OTHER_EXERCISE) + 1

    def compute_batch_loss(heads: nn.ModuleList, _rng: object) -> Tensor:
        heads.eval()  # The normalization statistics stay those of the original training data.
        samples, labels = sample_crops(
            dataset, recipe.batch_size, recipe.crop_s, base.preprocessing, recipe.augmentation
        )
        shape = (recipe.crop_s // WINDOW_S, recipe.rehearsal_batch_size)
        rehearsed = torch.cat(rehearsed_features[torch.randint(len(rehearsed_features), shape)].unbind(), dim=2)
        with torch.no_grad():
            features = torch.cat([teacher.compute_features(samples), rehearsed])
            targets = torch.stack([head(rehearsed) for head in teacher.heads]).softmax(dim=2)
        logits = torch.stack([head(features) for head in heads])
        label_loss = compute_label_loss(logits[:, : len(samples)], labels, dataset.allowed, recipe.label_smoothing)
        log_posteriors = logits[:, len(samples) :].log_softmax(dim=2)[:, :, : targets.shape[2]]
        second_weights = 1 - (1 - recipe.other_exercise_weight) * targets[:, :, other_column, None]
        return label_loss - recipe.rehearsal_weight * (second_weights * targets * log_posteriors).sum(dim=2).mean()

    network = copy.deepcopy(teacher)
    network.heads = optimize_network(
        lambda: _extend_heads(teacher, len(classes) - len(base.classes), other_column),
        compute_batch_loss,
        Schedule(recipe.step_count, recipe.learning_rate, 0.0, recipe.warmup_fraction),
        session,
        seed=seed,
        checkpoint_key=(recipe, base.model_id, dataset.digest),
        label="Adapt",
    )
    scores = [_compute_class_f1(candidate, memory[:held_out_count], base.classes) for candidate in (teacher, network)]
    retention = {name: Retention(f1_before, scores[1][name]) for name, f1_before in scores[0].items()}
    window_count = min(recipe.new_window_count, len(memory))
    new_memory = RehearsalMemory.from_dataset(dataset, network, window_count, base.preprocessing, recipe.augmentation)
    return export_weights(network) | memory.merge(new_memory).to_weights(), retention


def _extend_heads(network: StreamNetwork, new_class_count: int, template_column: int) -> nn.ModuleList:
    """Copy the heads, with one more output per new class: a less probable copy of `template_column`."""
    heads = copy.deepcopy(network.heads)
    for head in heads:
        classify = head.get_submodule("classify")
        weight = classify.get_parameter("weight")
        bias = classify.get_parameter("bias")
        columns = [*range(len(bias)), *[template_column] * new_class_count]
        classify.weight = nn.Parameter(weight[columns])
        classify.bias = nn.Parameter(torch.cat([bias, bias[columns[len(bias) :]] - 2]))
    return heads.requires_grad_(True)


def _compute_class_f1(network: StreamNetwork, memory: RehearsalMemory, classes: Sequence[str]) -> dict[str, float]:
    """Compute the F1 of each of `classes` that occurs in `memory`, from the mean posterior of the heads."""
    if not len(memory):
        return {}
    features = memory.features.to(next(network.parameters()).device)
    columns = torch.stack([head(features).softmax(dim=1) for head in network.heads]).mean(dim=0).argmax(dim=1).cpu()
    is_labeled = memory.labels != AMBIGUOUS
    predicted = columns[is_labeled].numpy()
    true = memory.labels[is_labeled].numpy()
    return {
        name: float(
            2 * np.sum((predicted == column) & (true == column)) / np.sum([predicted == column, true == column])
        )
        for column, name in enumerate(classes, start=1)
        if column in true
    }
