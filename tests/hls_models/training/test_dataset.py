from dataclasses import replace

import numpy as np
import pytest
import torch

from hls_models import Record, Series
from hls_models.labelled import Labelled
from hls_models.training.dataset import ClassBalance, WindowDataset
from hls_models.training.recipes.stream import compute_label_loss


def build_dataset(recordings, classes=("x",)):
    return WindowDataset.from_recordings(recordings, classes, ClassBalance(0.5, 0), "cpu", lowpass_hz=40)


def build_constant_recording(level, duration_s, truth=(), **fields):
    return Labelled("a", "a", [Series(np.full((duration_s * 100, 3), level, np.float32), 0)], truth, **fields)


def test_extract_windows_wraps_within_a_stretch_and_pads_a_missing_gyroscope():
    stretches = [Series(np.full((300, width), level, np.float32), level * 10_000) for level, width in ((1, 6), (2, 3))]
    dataset = build_dataset([Labelled("a", "a", stretches, [Record("x", 12_000, 21_000)])])
    samples, labels = dataset.extract_windows(torch.tensor([250, 350]), torch.tensor([-1.0, 0, 1]))
    np.testing.assert_allclose(samples[:, :, 0], [[1, 1, 1], [2, 2, 2]], atol=1e-3)
    np.testing.assert_allclose(samples[:, :, 5], [[1, 1, 1], [0, 0, 0]], atol=1e-3)
    assert labels.tolist() == [[0, 1, 0], [0, 1, 0]]


def test_sample_centers_balances_classes_and_corpora_and_skips_unknown_time():
    recordings = [
        build_constant_recording(0, 10, [Record("x", 0, 10_000)]),
        build_constant_recording(1, 20, corpus="small"),
        build_constant_recording(2, 320, corpus="large"),
        build_constant_recording(3, 100, unknown=[Record("unknown", 0, 100_000)]),
    ]
    dataset = build_dataset(recordings)
    torch.manual_seed(0)
    levels = dataset.samples[dataset.sample_centers(20_000), 0].round().long()
    assert (levels.bincount(minlength=4) / 20_000).tolist() == pytest.approx([0.5, 0.1, 0.4, 0], abs=0.015)


@pytest.mark.parametrize(
    ("fields", "probability"),
    [({}, 0.2), ({"unannotated_classes": ["x", "absent"]}, 0.5), ({"unknown": [Record("unknown", 0, 1000)]}, 1)],
)
def test_label_loss_sums_the_probability_of_the_allowed_classes(fields, probability):
    dataset = build_dataset([replace(build_constant_recording(0, 2), **fields)], ("x", "y"))
    logits = torch.tensor([0.2, 0.3, 0.5]).log().reshape(1, 1, 3, 1)
    loss = compute_label_loss(logits, dataset.labels[None, :100:5].long(), dataset.allowed, label_smoothing=0)
    assert loss.item() == pytest.approx(-np.log(probability), abs=1e-5)
