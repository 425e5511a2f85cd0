"""Stratified group folds: each subject is in one fold, and classes are balanced as far as possible."""

import numpy as np

from hls_models.evaluation.classification import Labels


def assign_folds(labels: Labels, subjects: Labels, fold_count: int, seed: int) -> Labels:
    """Return each sequence's fold. Subjects are assigned, largest first, to the fold with the least class overlap."""
    subject_fractions = np.zeros((subjects.max() + 1, labels.max() + 1))
    np.add.at(subject_fractions, (subjects, labels), 1 / np.bincount(labels)[labels])
    fold_fractions = np.zeros((fold_count, subject_fractions.shape[1]))
    subject_folds = np.zeros(len(subject_fractions), np.intp)
    shuffled = np.random.default_rng(seed).permutation(len(subject_fractions))
    for subject in sorted(shuffled, key=lambda subject: -subject_fractions[subject].sum().round(6)):
        subject_folds[subject] = np.lexsort((fold_fractions.sum(axis=1), fold_fractions @ subject_fractions[subject]))[
            0
        ]
        fold_fractions[subject_folds[subject]] += subject_fractions[subject]
    return subject_folds[subjects]
