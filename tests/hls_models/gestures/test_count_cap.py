import numpy as np

from hls_models.gestures.count_cap import apply_count_cap


def test_apply_count_cap_reassigns_least_confident_predictions_per_subject():
    probabilities = np.array([[0.9, 0.1, 0], [0.5, 0.2, 0.3], [0.8, 0.2, 0], [0.4, 0.3, 0.3]], np.float32)
    assert apply_count_cap(probabilities, ["ann", "ann", "ann", "bob"], 2).tolist() == [0, 2, 0, 0]
