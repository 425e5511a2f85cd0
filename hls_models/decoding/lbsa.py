"""Local-Boundary Scale Arbitration: weights long windows in steady motion, and short windows near a label change."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy
from numpy.typing import NDArray

from hls_models.core.policy import Policy
from hls_models.core.series import Series


def fuse_scales(posteriors: Mapping[str, Sequence[Series]], policy: Policy) -> list[Series]:
    """Fuse the scales of a recording into one posterior per stretch, on the grid of the shortest selected scale.

    `posteriors` maps each scale name, shortest first, to one series of shape (steps, classes + 1) per stretch.
    If a stretch is too short for a scale, that series is empty and the remaining scales are used.
    """
    policy.check_scales(list(posteriors))
    scale_mask = [not policy.scales or scale in policy.scales for scale in posteriors]
    return [_fuse_stretch(stretch, scale_mask, policy) for stretch in zip(*posteriors.values(), strict=True)]


def _fuse_stretch(posteriors: Sequence[Series], scale_mask: Sequence[bool], policy: Policy) -> Series:
    indices = [index for index, posterior in enumerate(posteriors) if scale_mask[index] and len(posterior)]
    if not indices:
        return posteriors[scale_mask.index(True)]
    grid = posteriors[indices[0]]
    mask = _compute_boundary_mask(grid, policy)[:, None]
    weights = (1 - mask) * np.take(policy.stable_weights, indices) + mask * np.take(policy.boundary_weights, indices)
    weights /= weights.sum(axis=1, keepdims=True)
    aligned = (_align_posterior(posteriors[index], grid) for index in indices)
    weighted = [weight[:, None] * values for weight, values in zip(weights.T, aligned, strict=True)]
    return Series(np.sum(weighted, axis=0).astype(np.float32), grid.start_ms, grid.step_ms)


def _align_posterior(posterior: Series, grid: Series) -> NDArray[np.float64]:
    grid_ms = grid.time_ms
    posterior_ms = posterior.time_ms
    if np.array_equal(grid_ms, posterior_ms):
        return posterior.values.astype(np.float64)
    return np.stack([np.interp(grid_ms, posterior_ms, column) for column in posterior.values.T], 1)


def _compute_boundary_mask(posterior: Series, policy: Policy) -> NDArray[np.float64]:
    labels = posterior.values.argmax(axis=1)
    changes = (np.diff(labels, prepend=labels[0]) != 0).astype(np.float64)
    dilated_changes = scipy.ndimage.maximum_filter1d(changes, 2 * policy.change_radius_steps + 1, mode="constant")
    return np.asarray(scipy.ndimage.uniform_filter1d(dilated_changes, policy.mask_mean_steps, mode="nearest"))
