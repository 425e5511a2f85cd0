"""Hill climbing, which fits the members' weights to their out-of-fold probabilities."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hls_models.evaluation.classification import Labels

ScoreFunction = Callable[[Labels, Labels], float]  # Takes the true and the predicted labels.

_ITERATION_COUNT = 12
_BOOTSTRAP_SAMPLE_COUNT = 16


def fit_ensemble_weights(
    probabilities: NDArray[np.float32], labels: Labels, subjects: Labels, score_function: ScoreFunction
) -> NDArray[np.float64]:
    """Return member weights that sum to 1, for `probabilities` of shape (members, sequences, classes).

    A single search overfits, so the weights are averaged over bootstrap samples of the subjects.
    """
    rng = np.random.default_rng(0)
    subject_rows = [np.flatnonzero(subjects == subject) for subject in np.unique(subjects)]
    weights = []
    for _ in range(_BOOTSTRAP_SAMPLE_COUNT):
        rows = np.concatenate([subject_rows[i] for i in rng.integers(len(subject_rows), size=len(subject_rows))])
        weights.append(_run_hill_climbing(probabilities[:, rows], labels[rows], score_function))
    return np.asarray(np.mean(weights, axis=0))


def _run_hill_climbing(
    probabilities: NDArray[np.float32], labels: Labels, score_function: ScoreFunction
) -> NDArray[np.float64]:
    """Add members greedily with replacement, and return the weights at the best iteration."""
    total = np.zeros_like(probabilities[0])
    selected_members = []
    scores = []
    for _ in range(_ITERATION_COUNT):
        candidate_scores = [score_function(labels, (total + candidate).argmax(axis=1)) for candidate in probabilities]
        selected_members.append(int(np.argmax(candidate_scores)))
        scores.append(max(candidate_scores))
        total += probabilities[selected_members[-1]]
    best_count = int(np.argmax(scores)) + 1
    return np.bincount(selected_members[:best_count], minlength=len(probabilities)) / best_count
