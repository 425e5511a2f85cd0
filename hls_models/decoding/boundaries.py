"""The TRL steps that move record boundaries: Snap uses the posterior, and the paper's Refine uses motion energy."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import NDArray

from hls_models.core.policy import Policy
from hls_models.core.records import Record
from hls_models.core.series import Series, find_stretch_index


def snap_boundaries(
    record: Record, fused: Sequence[Series], motion: Sequence[Series], classes: Sequence[str], policy: Policy
) -> Record:
    """Move each boundary to the change point of the unsmoothed posterior of the record's class.

    Smoothing and Viterbi detect records reliably, but blur their boundaries. The result is interpolated between the
    two posterior steps at the change point.
    """
    if not policy.snap_radius_s or not record.confidence:
        return record
    column = classes.index(record.activity) + 1

    def snap_boundary(boundary_ms: int, direction: int) -> int:
        stretch_index = find_stretch_index(boundary_ms, motion)
        posterior = fused[stretch_index]
        stretch = motion[stretch_index]
        offsets_ms = (boundary_ms + side * 1000 * policy.snap_radius_s - posterior.start_ms for side in (-1, 1))
        rows = slice(*(min(max(math.ceil(ms / posterior.step_ms), 0), len(posterior)) for ms in offsets_ms))
        steps = range(len(posterior))[rows][::direction]  # Ordered from the outside of the record to its inside.
        activation = (posterior.values[rows, column][::direction] / record.confidence).clip(0, 1)
        change_index = int(np.concatenate([[0], (activation - 0.5).cumsum()]).argmin())
        if not 0 < change_index < len(steps):
            return boundary_ms
        step = steps[change_index] + direction * float(0.5 - activation[change_index] - activation[change_index - 1])
        return min(max(posterior.start_ms + round(step * posterior.step_ms), stretch.start_ms), stretch.last_ms)

    start_ms = snap_boundary(record.start_ms, 1)
    end_ms = snap_boundary(record.end_ms, -1)
    return replace(record, start_ms=start_ms, end_ms=end_ms) if start_ms < end_ms else record


def refine_boundaries(record: Record, motion: Sequence[Series], policy: Policy) -> Record:
    """Move the start to the steepest change, and the end to the steepest fall, of energy within `refine_radius_s`."""
    start_ms = _find_steepest_slope(record.start_ms, motion, policy, is_start=True)
    end_ms = _find_steepest_slope(record.end_ms, motion, policy, is_start=False)
    return replace(record, start_ms=start_ms, end_ms=end_ms) if start_ms < end_ms else record


def _find_steepest_slope(boundary_ms: int, motion: Sequence[Series], policy: Policy, *, is_start: bool) -> int:
    stretch = motion[find_stretch_index(boundary_ms, motion)]
    radius_ms = round(policy.refine_radius_s * 1000)
    offset_ms = boundary_ms - stretch.start_ms
    start_index = max(-((radius_ms - offset_ms) // stretch.step_ms), 0)
    end_index = min((offset_ms + radius_ms) // stretch.step_ms + 1, len(stretch))
    if end_index - start_index <= policy.refine_min_samples:
        return boundary_ms
    slope = np.gradient(_compute_energy(stretch, start_index, end_index, policy.energy_mean_samples))
    steepest_index = np.abs(slope).argmax() if is_start else slope.argmin()
    refined_ms = stretch.start_ms + (start_index + int(steepest_index)) * stretch.step_ms
    return refined_ms if abs(refined_ms - boundary_ms) < radius_ms else boundary_ms


def _compute_energy(magnitude: Series, start_index: int, end_index: int, width: int) -> NDArray[np.float64]:
    """Compute rows `start_index:end_index` of the moving average of `magnitude` over `width` samples."""
    margin = min(start_index, width)
    context = magnitude.values[start_index - margin : end_index + width, 0].astype(np.float64)
    smoothed = scipy.ndimage.uniform_filter1d(context, width, mode="nearest")
    return np.asarray(smoothed[margin : margin + end_index - start_index])
