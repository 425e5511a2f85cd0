"""F1 scores for class labels."""

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.intp]


def compute_class_f1(true: Labels, predicted: Labels, class_count: int) -> NDArray[np.float64]:
    """Return the F1 score of each class; NaN for a class that occurs in neither `true` nor `predicted`."""
    true_positives = np.bincount(true[true == predicted], minlength=class_count)
    totals = np.bincount(true, minlength=class_count) + np.bincount(predicted, minlength=class_count)
    return np.asarray(2 * true_positives / np.where(totals, totals, np.nan))


def compute_macro_f1(true: Labels, predicted: Labels, classes: Labels | None = None) -> float:
    """Return the mean F1 score of `classes`; by default, of the classes that occur in `true` or `predicted`."""
    scores = compute_class_f1(true, predicted, int(max(true.max(), predicted.max())) + 1)
    return float(np.nanmean(scores if classes is None else scores[classes]))
