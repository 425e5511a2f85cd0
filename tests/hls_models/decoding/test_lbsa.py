import numpy as np

from hls_models import Policy, Series
from hls_models.decoding.lbsa import fuse_scales


def build_one_hot_posterior(labels, start_ms):
    return Series(np.eye(4, dtype=np.float32)[np.array(labels, dtype=int)], start_ms, 1000)


def build_posteriors(short_scale_labels, has_long_scale=True):
    """Assign classes 2 and 3 to the longer scales, so that those fused columns equal the scales' weights."""
    step_count = len(short_scale_labels)
    return {
        "3s": [build_one_hot_posterior(short_scale_labels, 1500)],
        "5s": [build_one_hot_posterior([2] * (step_count - 2), 2500)],
        "8s": [build_one_hot_posterior([3] * (step_count - 5) if has_long_scale else [], 4000)],
    }


def test_fuse_scales_uses_boundary_weights_near_a_label_change():
    (fused,) = fuse_scales(build_posteriors([0] * 10 + [1] * 10), Policy())
    mask = np.array([0] * 6 + [1, 2, 3, 3, 3, 3, 3, 2, 1] + [0] * 5) / 3
    np.testing.assert_allclose(fused.values[:, :2].sum(axis=1), 0.20 + 0.30 * mask, atol=1e-6)
    np.testing.assert_allclose(fused.values[:, 3], 0.45 - 0.22 * mask, atol=1e-6)


def test_fuse_scales_renormalizes_weights_when_a_scale_is_empty():
    (fused,) = fuse_scales(build_posteriors([0] * 7, has_long_scale=False), Policy())
    np.testing.assert_allclose(fused.values, [[0.20 / 0.55, 0, 0.35 / 0.55, 0]] * 7, atol=1e-6)


def test_fuse_scales_uses_the_grid_of_the_shortest_selected_scale():
    (fused,) = fuse_scales(build_posteriors([0, 1] * 5), Policy(scales=("5s", "8s")))
    assert (fused.start_ms, len(fused)) == (2500, 8)
    np.testing.assert_allclose(fused.values[0], [0, 0, 0.35 / 0.8, 0.45 / 0.8], atol=1e-6)


def test_fuse_scales_interpolates_longer_scales_with_edge_replication():
    posteriors = {"3s": [build_one_hot_posterior([0] * 7, 1500)], "8s": [build_one_hot_posterior([2, 3], 4000)]}
    (fused,) = fuse_scales(posteriors, Policy(stable_weights=(1, 1), boundary_weights=(1, 1)))
    np.testing.assert_allclose(fused.values[:, 3], [0, 0, 0, 0.25, 0.5, 0.5, 0.5])
