"""The competition's metric, which reduces to macro F1 if no gesture is marked as a target."""

import numpy as np
from numpy.typing import NDArray

from hls_models.evaluation.classification import Labels, compute_class_f1, compute_macro_f1

__all__ = ["compute_binary_f1", "compute_class_f1", "compute_merged_macro_f1", "compute_score"]


def compute_binary_f1(true: Labels, predicted: Labels, is_target: NDArray[np.bool_]) -> float:
    """Return the F1 score of target against non-target; 0 if no label is a target, as in the competition."""
    binary_labels = is_target.astype(np.intp)
    return float(np.nan_to_num(compute_class_f1(binary_labels[true], binary_labels[predicted], 2)[1]))


def compute_merged_macro_f1(true: Labels, predicted: Labels, is_target: NDArray[np.bool_] | None) -> float:
    """Return the macro F1 score with all non-target classes merged into one class."""
    if is_target is None:
        return compute_macro_f1(true, predicted)
    merged_labels = np.where(is_target, np.arange(len(is_target)), len(is_target))
    return compute_macro_f1(merged_labels[true], merged_labels[predicted])


def compute_score(true: Labels, predicted: Labels, is_target: NDArray[np.bool_] | None) -> float:
    """Return the mean of the binary and merged macro F1 scores, or the macro F1 score if `is_target` is None."""
    macro_f1 = compute_merged_macro_f1(true, predicted, is_target)
    return macro_f1 if is_target is None else (compute_binary_f1(true, predicted, is_target) + macro_f1) / 2
