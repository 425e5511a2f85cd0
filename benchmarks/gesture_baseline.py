"""Gradient boosting on window statistics, with the same corrected clips and features as the networks."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import kurtosis, skew
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.gesture_data import Clips
from hls_models.evaluation.classification import Labels, compute_macro_f1
from hls_models.gestures.batching import PackedSequences
from hls_models.gestures.presets import Member

_PARAMETER_GRID = [
    {"max_leaf_nodes": leaf_count, "max_features": fraction, "min_samples_leaf": min_samples}
    for leaf_count, (fraction, min_samples) in itertools.product((6, 16, 40), ((0.05, 50), (0.2, 20)))
]


def compute_statistics(clips: Clips, *, any_wrist: bool = False) -> NDArray[np.float64]:
    """Compute each channel's moments, percentiles, mean absolute difference and band powers, and all correlations."""
    member = Member("se-transformer", "imu", any_wrist, augmentation_strength=0)
    packed = PackedSequences.from_sequences(clips.features)
    features, _ = packed.build_augmented_batch(np.arange(len(clips.labels)), member, np.random.default_rng(0))
    values = features.numpy()[:, :, member.branch_columns[0]].astype(float)
    mean = values.mean(axis=1)
    std = values.std(axis=1)
    scaled = (values - mean[:, None]) / std[:, None].clip(1e-6)
    power = np.abs(np.fft.rfft(scaled, axis=1)[:, 1:]) ** 2
    bands = np.add.reduceat(power, [0, 2, 4, 7, 11, 17, 28], axis=1)
    correlations = np.einsum("nti,ntj->nij", scaled, scaled)[:, *np.triu_indices(values.shape[2], 1)]
    columns = [mean, std, skew(values, axis=1), kurtosis(values, axis=1), np.abs(np.diff(values, axis=1)).mean(axis=1)]
    columns += [*np.percentile(values, [0, 10, 50, 90, 100], axis=1), power.argmax(axis=1), *bands.swapaxes(0, 1)]
    return np.concatenate([*columns, correlations], axis=1)


@dataclass(frozen=True)
class BoostingConfig:
    settings: dict[str, Any]
    any_wrist: bool = False  # The augmentation with the largest effect on the networks.

    def fit_classifier(self, clips: Clips, rows: NDArray[np.bool_] | slice) -> Any:
        fixed = {"max_iter": 150, "max_bins": 63, "l2_regularization": 1, "early_stopping": False, "random_state": 0}
        table = compute_statistics(clips, any_wrist=self.any_wrist)
        return HistGradientBoostingClassifier(**fixed, **self.settings).fit(table[rows], clips.labels[rows])

    def cross_validate(self, clips: Clips, folds: Labels) -> float:
        predicted = np.zeros_like(clips.labels)
        table = compute_statistics(clips)
        for fold in np.unique(folds):
            predicted[folds == fold] = self.fit_classifier(clips, folds != fold).predict(table[folds == fold])
        return compute_macro_f1(clips.labels, predicted)


def tune_boosting(clips: Clips) -> BoostingConfig:
    """Select the configuration by two-fold cross-validation over subjects."""
    score_config = functools.partial(BoostingConfig.cross_validate, clips=clips, folds=clips.to_training_set(2).folds)
    best_config = max(map(BoostingConfig, _PARAMETER_GRID), key=score_config)
    return max(best_config, BoostingConfig(best_config.settings, any_wrist=True), key=score_config)
