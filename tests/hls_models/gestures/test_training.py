from dataclasses import replace

import numpy as np
import pytest

from hls_models.evaluation.classification import compute_macro_f1
from hls_models.gestures.presets import PRESETS
from hls_models.gestures.training.folds import assign_folds
from hls_models.gestures.training.hill_climbing import fit_ensemble_weights
from hls_models.gestures.training.train import validate_ensemble

SUBJECTS = np.arange(600) // 60
FOLDS = SUBJECTS % 2


def test_assign_folds_groups_subjects_and_stratifies_a_rare_class():
    subjects = np.repeat(np.arange(10), 6)
    labels = np.where((subjects < 5) & (np.arange(60) % 6 == 0), 2, np.arange(60) % 2)
    folds = assign_folds(labels, subjects, 5, seed=0)
    assert len(set(zip(subjects, folds, strict=True))) == 10
    assert (np.bincount(folds).tolist(), sorted(folds[labels == 2])) == ([12] * 5, [0, 1, 2, 3, 4])


def test_fit_ensemble_weights_combines_members_with_independent_errors():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    signal = np.array([0.5, 0.5, -0.5])[:, None, None] * np.eye(3)[labels]
    probabilities = (rng.random((3, 600, 3)) + signal).astype(np.float32)
    weights = fit_ensemble_weights(probabilities, labels, SUBJECTS, compute_macro_f1)
    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.1)
    scores = validate_ensemble(probabilities, labels, SUBJECTS, FOLDS, compute_macro_f1)
    assert scores.ensemble > scores.best_member + 0.05


def test_validate_ensemble_excludes_the_scored_fold_from_weight_fitting():
    labels = np.random.default_rng(0).integers(3, size=600)
    # Each member is correct in one fold only, so weights fitted on the scored fold would score 1.
    predicted = [np.where(fold == FOLDS, labels, (labels + 1) % 3) for fold in (0, 1)]
    probabilities = np.eye(3, dtype=np.float32)[np.stack(predicted)]
    assert validate_ensemble(probabilities, labels, SUBJECTS, FOLDS, compute_macro_f1).ensemble == 0


def test_full_preset_has_twenty_members_with_distinct_configurations_and_seeds():
    members = PRESETS["full"].members
    assert len({replace(member, seed=0) for member in members}) == 20
    assert len({member.seed for member in members}) == 20
