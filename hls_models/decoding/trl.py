"""The Temporal Record Layer, which decodes a fused posterior into records with one function per step.

Fragments and Snap are not in the paper, and `PAPER_POLICY` disables them. With that policy, results differ from the
paper only at gaps and off the wrist: each stretch is smoothed and decoded separately, a boundary stays within its
stretch, and a stationary device is classified as background.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from enum import StrEnum

import numpy as np
import scipy
from numpy.typing import NDArray

from hls_models.core.policy import Policy
from hls_models.core.records import Record
from hls_models.core.series import Series, find_stretch_index
from hls_models.core.windows import Window
from hls_models.decoding.boundaries import refine_boundaries, snap_boundaries
from hls_models.decoding.run_windows import RUN_WINDOW_MS, iter_run_windows, join_runs
from hls_models.decoding.viterbi import find_best_path
from hls_models.execution.thread_pool import get_thread_pool

RecordingLookup = Callable[[int], Hashable]  # Maps a time in ms to the id of the stitched recording that contains it.

_GAP_TOLERANCE_MS = 2500  # A run that ends within this distance of a gap counts as interrupted by the gap.
_MAX_PENDING_WINDOWS = 2


class Step(StrEnum):
    """The steps in execution order. The values are the names in the docs and reports."""

    OFF_WRIST = "Off-wrist"
    SMOOTH = "Smooth"
    VITERBI = "Viterbi"
    RUNS = "Runs"
    FRAGMENTS = "Fragments"
    MERGE = "Merge"
    SNAP = "Snap"
    REFINE = "Refine"
    OVERLAPS = "Overlaps"
    DURATION = "Duration"
    TOP_K = "Top-K"
    CONFIDENCE = "Confidence"


# The steps after Runs map records to records. Each value lists the policy fields that no earlier step reads.
RECORD_STEP_FIELDS = {
    Step.FRAGMENTS: ("min_run_s", "merge_gap_s", "merge_gap_s_by_class"),
    Step.MERGE: ("merge_duration_power",),
    Step.SNAP: ("snap_radius_s",),
    Step.REFINE: ("refine_radius_s", "refine_min_samples", "energy_mean_samples"),
    Step.OVERLAPS: (),
    Step.DURATION: ("min_duration_s", "min_duration_s_by_class"),
    Step.TOP_K: ("top_k",),
    Step.CONFIDENCE: ("min_confidence",),
}


def decode_records(
    fused: Sequence[Series],
    motion: Sequence[Series],
    classes: Sequence[str],
    policy: Policy,
    get_recording_id: RecordingLookup = lambda _: None,
) -> list[Record]:
    """Apply every step, and return the records in time order.

    `fused` and `motion` may be paged (`hls_models.core.paging`), so a step reads their values only by row slices.

    Args:
        fused: The fused posterior of each stretch, (steps, classes + 1). Column 0 is background.
        motion: The acceleration magnitude of each stretch in m/s², (samples, 1).
        classes: The names of posterior columns 1 and above.
        policy: The parameters of the steps.
        get_recording_id: Groups the records for Top-K if the stretches come from several recordings.
    """
    runs = find_runs(fused, motion, classes, policy)
    return apply_record_steps(runs, fused, motion, classes, policy, get_recording_id)


def find_runs(
    fused: Sequence[Series],
    motion: Sequence[Series],
    classes: Sequence[str],
    policy: Policy,
    window_ms: int = RUN_WINDOW_MS,
) -> list[Record]:
    """Apply the steps up to and including Runs to each stretch, with a few windows of `window_ms` in memory."""

    def decode_window(window: Window, masked: Series, stretch: Series) -> tuple[NDArray[np.intp], list[Record]]:
        smoothed = smooth(masked, policy)
        path = viterbi(smoothed, policy)[window.find_rows(smoothed)]
        return path, extract_runs(path, window.crop_series(smoothed), stretch, classes, policy)

    def decode_stretch(posterior: Series, stretch: Series) -> Iterator[tuple[NDArray[np.intp], list[Record]]]:
        # Only this thread reads, because a paged series is not thread-safe. It continues while the pool decodes.
        pending: deque[Future[tuple[NDArray[np.intp], list[Record]]]] = deque()
        for window in iter_run_windows(posterior, stretch, policy, window_ms):
            masked = silence_off_wrist(window.read_with_context(posterior), window.read_with_context(stretch), policy)
            pending.append(get_thread_pool("cpu").submit(decode_window, window, masked, stretch))
            if len(pending) > _MAX_PENDING_WINDOWS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)

    return [run for pair in zip(fused, motion, strict=True) for run in join_runs(decode_stretch(*pair))]


def apply_record_steps(
    runs: Sequence[Record],
    fused: Sequence[Series],
    motion: Sequence[Series],
    classes: Sequence[str],
    policy: Policy,
    get_recording_id: RecordingLookup = lambda _: None,
) -> list[Record]:
    """Apply the steps after Runs to the output of `find_runs`."""
    records = list(runs)
    for apply_step in build_record_steps(fused, motion, classes, policy, get_recording_id).values():
        records = apply_step(records)
    return records


def build_record_steps(
    fused: Sequence[Series],
    motion: Sequence[Series],
    classes: Sequence[str],
    policy: Policy,
    get_recording_id: RecordingLookup,
) -> dict[Step, Callable[[Sequence[Record]], list[Record]]]:
    """Return the function of each step after Runs, in execution order."""
    return {
        Step.FRAGMENTS: lambda records: drop_fragments(records, motion, policy),
        Step.MERGE: lambda records: merge_records(records, policy),
        Step.SNAP: lambda records: [snap_boundaries(record, fused, motion, classes, policy) for record in records],
        Step.REFINE: lambda records: [refine_boundaries(record, motion, policy) for record in records],
        Step.OVERLAPS: resolve_overlaps,
        Step.DURATION: lambda records: filter_by_duration(records, policy),
        Step.TOP_K: lambda records: select_top_k(records, policy, get_recording_id),
        Step.CONFIDENCE: lambda records: filter_by_confidence(records, policy),
    }


def silence_off_wrist(posterior: Series, magnitude: Series, policy: Policy) -> Series:
    """Set long stationary intervals to background. The training data has no unworn devices, so networks err there."""
    intensity = compute_intensity(magnitude)
    interval_ids, _ = scipy.ndimage.label(intensity.values[:, 0] < policy.still_spread)
    is_long = np.bincount(interval_ids)[interval_ids] >= min(policy.still_min_s, len(intensity))
    is_off_wrist = ((interval_ids > 0) & is_long).take((posterior.time_ms - magnitude.start_ms) // 1000, mode="clip")
    values = posterior.values.copy()
    values[is_off_wrist] = np.eye(1, values.shape[1])
    return replace(posterior, values=values)


def compute_intensity(magnitude: Series) -> Series:
    """Compute the standard deviation of `magnitude` within each whole second, (seconds, 1), in m/s²."""
    rate_hz = 1000 // magnitude.step_ms
    windows = magnitude.values[: len(magnitude) // rate_hz * rate_hz].reshape(-1, rate_hz)
    return Series(windows.std(axis=1, keepdims=True), magnitude.start_ms + 500, 1000)


def smooth(posterior: Series, policy: Policy) -> Series:
    """Apply a moving average and then a moving median to each class."""
    mean = scipy.ndimage.uniform_filter1d(posterior.values, policy.mean_steps, axis=0, mode="nearest")
    # scipy's median filter is several times faster in one dimension, so the padded classes are concatenated.
    radius = policy.median_steps // 2
    padded = np.pad(mean.T, ((0, 0), (radius, radius)))
    median = scipy.ndimage.median_filter(padded.ravel(), policy.median_steps).reshape(padded.shape)
    # Rounding errors in the moving average can produce values outside [0, 1].
    return replace(posterior, values=median[:, radius : radius + len(mean)].T.clip(0, 1))


def _compute_log_transitions(state_count: int, policy: Policy) -> NDArray[np.float64]:
    """Return log-probabilities of shape (source state, target state). State 0 is background."""
    weights = np.full((state_count, state_count), policy.switch_weight)
    weights[0, :] = policy.enter_weight
    weights[:, 0] = policy.leave_weight
    np.fill_diagonal(weights, policy.stay_weight)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(weights / weights.sum(axis=1, keepdims=True)))


def viterbi(posterior: Series, policy: Policy) -> NDArray[np.intp]:
    """Return the most probable state sequence, (steps,)."""
    emissions = np.log(posterior.values.astype(np.float64) + policy.emission_floor)
    return find_best_path(emissions, _compute_log_transitions(emissions.shape[1], policy))


def extract_runs(
    path: NDArray[np.intp], smoothed: Series, stretch: Series, classes: Sequence[str], policy: Policy
) -> list[Record]:
    """Convert each run of one non-background state in `path` to a record, padded by `run_margin_s`."""
    margin_ms = round(policy.run_margin_s * 1000)
    time_ms = smoothed.time_ms
    edges = [0, *(np.flatnonzero(np.diff(path)) + 1), len(path)]
    return [
        Record(
            activity=classes[path[start_index] - 1],
            start_ms=max(int(time_ms[start_index]) - margin_ms, stretch.start_ms),
            end_ms=min(int(time_ms[end_index - 1]) + margin_ms, stretch.last_ms),
            confidence=float(smoothed.values[start_index:end_index, path[start_index]].mean(dtype=np.float64)),
        )
        for start_index, end_index in itertools.pairwise(edges)
        if path[start_index] != 0
    ]


def drop_fragments(records: Sequence[Record], motion: Sequence[Series], policy: Policy) -> list[Record]:
    """Drop runs shorter than `min_run_s`, which would otherwise prevent a merge or extend a record."""

    def continues_across_gap(earlier: Record, later: Record) -> bool:
        earlier_stretch = motion[find_stretch_index(earlier.start_ms, motion)]
        later_stretch = motion[find_stretch_index(later.start_ms, motion)]
        distance_ms = max(earlier_stretch.last_ms - earlier.end_ms, later.start_ms - later_stretch.start_ms)
        is_at_gap = earlier_stretch is not later_stretch and distance_ms < _GAP_TOLERANCE_MS
        return is_at_gap and _can_merge(earlier, later, policy)

    # The duration of a run that gaps interrupt is the sum of its parts.
    chains: list[list[Record]] = []
    for record in records:
        if not chains or not continues_across_gap(chains[-1][-1], record):
            chains.append([])
        chains[-1].append(record)
    return [run for chain in chains if sum(run.duration_s for run in chain) >= policy.min_run_s for run in chain]


def merge_records(records: Sequence[Record], policy: Policy) -> list[Record]:
    """Merge consecutive records of one class that are less than `merge_gap_s` apart."""
    merged = list(records[:1])
    for record in records[1:]:
        previous = merged[-1]
        if _can_merge(previous, record, policy):
            previous_weight = max(previous.duration_s, 1) ** policy.merge_duration_power
            weight = max(record.duration_s, 1) ** policy.merge_duration_power
            weighted_sum = previous_weight * previous.confidence + weight * record.confidence
            merged[-1] = replace(previous, end_ms=record.end_ms, confidence=weighted_sum / (previous_weight + weight))
        else:
            merged.append(record)
    return merged


def _can_merge(earlier: Record, later: Record, policy: Policy) -> bool:
    merge_gap_ms = policy.get_merge_gap_s(earlier.activity) * 1000
    return earlier.activity == later.activity and later.start_ms - earlier.end_ms < merge_gap_ms


def resolve_overlaps(records: Sequence[Record]) -> list[Record]:
    """Merge overlapping records of one class, and trim overlapping records of different classes."""
    resolved: list[Record] = []
    for record in sorted(records, key=lambda record: record.start_ms):
        if not resolved or record.start_ms >= resolved[-1].end_ms:
            resolved.append(record)
            continue
        previous = resolved[-1]
        if record.activity == previous.activity:
            resolved[-1] = replace(previous, end_ms=max(previous.end_ms, record.end_ms))
            continue
        boundary_ms = previous.end_ms
        if record.confidence > previous.confidence:
            # An earlier overlap may have moved `previous.start_ms` past the midpoint.
            boundary_ms = max((record.start_ms + previous.end_ms) // 2, previous.start_ms)
            resolved[-1] = replace(previous, end_ms=boundary_ms)
        if boundary_ms < record.end_ms:
            resolved.append(replace(record, start_ms=boundary_ms))
    return [record for record in resolved if record.start_ms < record.end_ms]


def filter_by_duration(records: Sequence[Record], policy: Policy) -> list[Record]:
    return [record for record in records if record.duration_s >= policy.get_min_duration_s(record.activity)]


def select_top_k(
    records: Sequence[Record], policy: Policy, get_recording_id: RecordingLookup = lambda _: None
) -> list[Record]:
    """Select `top_k` records per recording: the most confident of each class first, then the rest by confidence."""
    by_recording: dict[Hashable, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: -record.confidence):
        by_recording[get_recording_id(record.start_ms) if policy.top_k else None].append(record)
    selected = []
    for ranked in by_recording.values():
        best_per_class = set({record.activity: record for record in reversed(ranked)}.values())
        selected += sorted(ranked, key=best_per_class.__contains__, reverse=True)[: policy.top_k or None]
    return sorted(selected, key=lambda record: record.start_ms)


def filter_by_confidence(records: Sequence[Record], policy: Policy) -> list[Record]:
    return [record for record in records if record.confidence >= policy.min_confidence]
