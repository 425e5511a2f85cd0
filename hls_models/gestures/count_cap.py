"""The count cap, which is valid only if a protocol limits how often each subject performs each gesture."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hls_models.evaluation.classification import Labels


def apply_count_cap(probabilities: NDArray[np.float32], subjects: Sequence[str], cap: int) -> Labels:
    """Return a label for each row of `probabilities`, (sequences, classes).

    A subject's `cap` most confident predictions of a gesture are retained, and the rest get their second-best class.
    """
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    counts = Counter[tuple[str, int]]()
    labels = ranked[:, 0].copy()
    for index in np.argsort(-probabilities.max(axis=1), kind="stable"):
        counts[key := (subjects[index], int(ranked[index, 0]))] += 1
        if counts[key] > cap:
            labels[index] = ranked[index, 1]
    return labels
