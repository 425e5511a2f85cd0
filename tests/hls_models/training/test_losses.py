import math

import pytest
import torch

from hls_models.training.losses import compute_hinge_loss, compute_soft_f1_loss


def test_losses_match_a_worked_example():
    logits = torch.tensor([[3.0, 1, 0], [1, 1, 2]]).clamp(min=1e-9).log()
    labels = torch.tensor([0, 1])
    assert compute_soft_f1_loss(logits, labels).item() == pytest.approx(1 - (1.5 / 2 + 0.5 / 1.5) / 2)
    assert compute_hinge_loss(logits, labels).item() == pytest.approx((0 + 1 + math.log(2)) / 2)
