import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hls_models.gestures.signals import Signals


@pytest.fixture(scope="session")
def build_random_signals():
    def build_signals(step_count, seed=0):
        rng = np.random.default_rng(seed)
        attitude = Rotation.from_rotvec(rng.normal(0, 0.2, (step_count, 3)).cumsum(axis=0))
        tof = np.where(rng.random((step_count, 5, 8, 8)) < 0.5, -1, rng.uniform(0, 254, (step_count, 5, 8, 8)))
        acc = rng.normal(3, 4, (step_count, 3))
        return Signals(acc, attitude.as_quat(scalar_first=True), None, rng.normal(27, 2, (step_count, 5)), tof)

    return build_signals
