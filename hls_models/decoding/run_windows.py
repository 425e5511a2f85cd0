"""The windows in which TRL finds the runs of a long stretch, and the joining of a run that spans two.

Off-wrist and Smooth have a finite reach, which the context covers. Viterbi has none, but its surviving paths merge
as soon as one state leads by more than the cost of a transition, which takes seconds. The later steps work on the
whole list of runs, and read only the rows around each boundary.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hls_models.core.policy import Policy
from hls_models.core.records import Record
from hls_models.core.series import Series
from hls_models.core.windows import Window, iter_windows

RUN_WINDOW_MS = 12 * 3_600_000

_VITERBI_CONTEXT_MS = 900_000


def iter_run_windows(
    posterior: Series, motion: Series, policy: Policy, window_ms: int = RUN_WINDOW_MS
) -> Iterator[Window]:
    """Yield the windows of one stretch that contain a row of `posterior`. `window_ms` is in whole seconds."""
    smoothing_ms = (policy.mean_steps + policy.median_steps) * posterior.step_ms
    # Whole seconds, because Off-wrist measures each second from the start of the stretch.
    context_ms = _VITERBI_CONTEXT_MS + 1000 * math.ceil(policy.still_min_s + smoothing_ms / 1000)
    for window in iter_windows(motion, window_ms, context_ms):
        rows = window.find_rows(posterior)
        if rows.start < rows.stop:
            yield window


def join_runs(windows: Iterable[tuple[NDArray[np.intp], Sequence[Record]]]) -> list[Record]:
    """Concatenate the runs of one stretch, given the state sequence and the runs of each window."""
    joined: list[Record] = []
    last_state = 0
    last_step_count = 0
    for path, runs in windows:
        step_counts = np.diff([0, *(np.flatnonzero(np.diff(path)) + 1), len(path)]).tolist()
        if last_state and path[0] == last_state:
            step_counts[0] += last_step_count
            weight = last_step_count / step_counts[0]
            confidence = weight * joined[-1].confidence + (1 - weight) * runs[0].confidence
            joined[-1] = replace(joined[-1], end_ms=runs[0].end_ms, confidence=confidence)
            joined += runs[1:]
        else:
            joined += runs
        last_state = path[-1]
        last_step_count = step_counts[-1]
    return joined
