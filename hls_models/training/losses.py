"""Loss functions. `logits` has shape (batch, classes), and `labels` has shape (batch,)."""

import torch
from torch import Tensor
from torch.nn import functional


def compute_focal_loss(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """Compute the mean cross-entropy, with each example weighted by `(1 - true class probability) ** gamma`."""
    cross_entropy = functional.cross_entropy(logits, labels, reduction="none")
    return ((1 - torch.exp(-cross_entropy)) ** gamma * cross_entropy).mean()


def compute_triplet_loss(embeddings: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Compute the batch-hard triplet loss: the mean of `max(0, hardest_positive - hardest_negative + margin)`.

    `embeddings` has shape (batch, features).
    """
    distances = torch.cdist(embeddings, embeddings)
    is_same_class = labels[:, None] == labels
    hardest_positive_distance = distances.masked_fill(~is_same_class, 0).amax(dim=1)
    hardest_negative_distance = distances.masked_fill(is_same_class, torch.inf).amin(dim=1)
    return torch.relu(hardest_positive_distance - hardest_negative_distance + margin).mean()


def compute_soft_f1_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute 1 minus the macro F1 of the classes in `labels`, with probabilities instead of predicted labels."""
    probabilities = logits.softmax(dim=1)
    targets = functional.one_hot(labels, logits.shape[1])
    f1 = 2 * (probabilities * targets).sum(dim=0) / (probabilities + targets).sum(dim=0).clamp(min=1e-6)
    return 1 - f1.sum() / targets.any(dim=0).sum()


def compute_hinge_loss(logits: Tensor, labels: Tensor, margin: float = 1.0) -> Tensor:
    """Compute the mean of `max(0, margin - true logit + largest other logit)`."""
    true_logits = logits.gather(1, labels[:, None])[:, 0]
    return torch.relu(margin - true_logits + logits.scatter(1, labels[:, None], -torch.inf).amax(dim=1)).mean()
