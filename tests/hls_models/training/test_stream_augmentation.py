import numpy as np
import pytest
import torch

from hls_models import Series
from hls_models.core.bundle import Preprocessing
from hls_models.execution.filtering import apply_lowpass
from hls_models.labelled import Labelled
from hls_models.training.dataset import ClassBalance
from hls_models.training.recipes.stream import build_dataset
from hls_models.training.recipes.stream_augmentation import Augmentation, sample_windows
from tests.support.models import DEVICES

PREPROCESSING = Preprocessing((), 8.0)
NO_AUGMENTATION = {name: (1, 1) if isinstance(value, tuple) else 0 for name, value in vars(Augmentation()).items()}


def sample_constant_tone(frequency_hz, channel_count, device="cpu", **options):
    tone = np.sin(2 * np.pi * frequency_hz * np.arange(2000) / 100)
    samples = np.outer(tone, np.ones(channel_count)).astype(np.float32)
    dataset = build_dataset([Labelled("a", "a", [Series(samples, 0)], [])], ["x"], ClassBalance(), device)
    torch.manual_seed(0)
    return samples, sample_windows(dataset, 200, 10, PREPROCESSING, Augmentation(**options))[0].cpu()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("frequency_hz", [1, 4, 8])
def test_sample_windows_filters_like_inference_when_augmentation_is_off(frequency_hz, device):
    samples, windows = sample_constant_tone(frequency_hz, 6, device, **NO_AUGMENTATION)
    assert windows.std().item() == pytest.approx(apply_lowpass(samples, PREPROCESSING).std(), rel=0.1)


@pytest.mark.parametrize(("channel_count", "expected_fraction"), [(3, 1), (6, 0.3)])
def test_sample_windows_gives_exact_zeros_for_a_missing_gyroscope(channel_count, expected_fraction):
    _, windows = sample_constant_tone(1, channel_count)
    assert (windows[:, 3:] == 0).all(dim=(1, 2)).float().mean().item() == pytest.approx(expected_fraction, abs=0.1)
