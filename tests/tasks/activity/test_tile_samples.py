import numpy as np
import pytest

from data_contracts.signals.recording import Recording
from tasks.activity.tile_samples import merge_tile_samples


@pytest.mark.parametrize(("second_start_s", "expected_shape"), [(2, (1000, 6)), (10, (1500, 3))])
def test_tile_has_a_gyroscope_only_if_every_contributing_part_has_one(second_start_s, expected_shape):
    first = Recording(10 * np.arange(1000), np.full((1000, 6), 1, np.float32))
    second = Recording(1000 * second_start_s + 10 * np.arange(500), np.full((500, 3), 2, np.float32))
    samples = merge_tile_samples([first, second]).samples
    assert samples.shape == expected_shape
    assert (samples[:1000] == 1).all()
    assert (samples[1000:] == 2).all()
