"""The initial policy of calibration, and the candidate values of each policy field."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hls_models.core.policy import Policy
from hls_models.core.series import SAMPLE_RATE_HZ
from hls_models.labelled import Labelled, list_classes

MAX_MERGE_GAP_S = 60.0
MAX_DROPPED_FRACTION = 0.9  # The limit on `min_duration_s`, as a fraction of `short_duration_s`.

_DURATIONS_S = (0, 1, 2, 3, 5, 8, 12, 16, 22, 30, 40, 50, 60, 80, 100, 120, 150, 180, 240, 300, 450, 600)
_TRANSITION_WEIGHTS = (1e-16, 1e-12, 1e-8, 1e-5, 1e-3, 0.01, 0.05, 0.2)
_MAX_STATIONARY_STD = 0.3  # m/s², the norm of the three axes' standard deviations within one second.


@dataclass(frozen=True)
class DurationStatistics:
    """Statistics of the durations of annotated records."""

    short_duration_s: float  # The 2nd percentile.
    median_duration_s: float
    short_gap_s: float  # The 5th percentile of gaps between consecutive records of one class; infinite if none.

    @classmethod
    def from_recordings(cls, recordings: Sequence[Labelled], classes: Collection[str]) -> Self:
        """Compute the statistics of the annotations of `classes`."""
        durations_s = [
            record.duration_s for recording in recordings for record in recording.truth if record.activity in classes
        ]
        gaps_s = [
            (later.start_ms - earlier.end_ms) / 1000
            for recording in recordings
            for earlier, later in itertools.pairwise(recording.truth)
            if earlier.activity == later.activity and earlier.activity in classes
        ]
        return cls(
            short_duration_s=float(np.percentile(durations_s, 2, method="lower")),
            median_duration_s=float(np.median(durations_s)),
            short_gap_s=float(np.percentile(gaps_s, 5)) if gaps_s else np.inf,
        )

    def derive_min_duration_s(self) -> float:
        """Return a minimum duration that keeps the short records."""
        return _round_down(self.short_duration_s * 0.6)

    def derive_merge_gap_s(self, max_merge_gap_s: float) -> float:
        """Return a merge gap that keeps consecutive records apart."""
        return _round_down(min(self.short_gap_s / 2, self.median_duration_s / 3, max_merge_gap_s))


@dataclass(frozen=True)
class AnnotationStatistics:
    """Model-independent statistics of the annotated records."""

    pooled: DurationStatistics
    by_class: Mapping[str, DurationStatistics]
    has_stationary_class: bool
    min_class_spread: float  # The lowest class's upper quartile of the value that `still_spread` limits.

    @classmethod
    def from_recordings(cls, recordings: Sequence[Labelled]) -> Self:
        """Compute the statistics of the annotations of `recordings`."""
        classes = list_classes(recordings)
        return cls(
            pooled=DurationStatistics.from_recordings(recordings, classes),
            by_class={name: DurationStatistics.from_recordings(recordings, [name]) for name in classes},
            has_stationary_class=_compute_min_class_std(recordings, lambda acc: acc) < _MAX_STATIONARY_STD,
            min_class_spread=_compute_min_class_std(recordings, lambda acc: np.linalg.norm(acc, axis=1, keepdims=True)),
        )


def _round_down(limit_s: float) -> float:
    return max(value for value in _DURATIONS_S if value <= limit_s)


def _compute_min_class_std(recordings: Sequence[Labelled], transform: Callable[[Any], Any]) -> float:
    """Return the quietest class's deviation within one second of `transform(acceleration)`, in m/s²."""
    stds_by_class: dict[str, list[float]] = {}
    for recording in recordings:
        for stretch, record in itertools.product(recording.stretches, recording.truth):
            rows = slice(*(max(ms - stretch.start_ms, 0) // stretch.step_ms for ms in (record.start_ms, record.end_ms)))
            acc = transform(stretch.values[rows, :3])
            windows = acc[: len(acc) // SAMPLE_RATE_HZ * SAMPLE_RATE_HZ].reshape(-1, SAMPLE_RATE_HZ, acc.shape[1])
            stds_by_class.setdefault(record.activity, []).extend(np.linalg.norm(windows.std(axis=1), axis=1))
    # Use the upper quartile, because rest periods exceed half of a strength workout.
    return min((float(np.percentile(stds, 75)) for stds in stds_by_class.values() if stds), default=np.inf)


def build_initial_policy(statistics: AnnotationStatistics, scale_count: int, max_merge_gap_s: float) -> Policy:
    """Return conservative values that are proportional to the annotated durations and gaps."""
    return Policy(
        stable_weights=_build_scale_weights(2, scale_count),
        boundary_weights=_build_scale_weights(1, scale_count),
        still_spread=0 if statistics.has_stationary_class else Policy.still_spread,
        mean_steps=3 if statistics.pooled.short_duration_s >= 20 else 1,
        median_steps=1,
        enter_weight=1e-3,
        leave_weight=1e-3,
        switch_weight=1e-5,
        emission_floor=1e-3,
        run_margin_s=0.5,
        min_run_s=_round_down(min(statistics.pooled.short_duration_s / 8, 8)),
        merge_gap_s=statistics.pooled.derive_merge_gap_s(max_merge_gap_s),
        merge_duration_power=1,
        snap_radius_s=3,
        refine_radius_s=0,
        min_duration_s=statistics.pooled.derive_min_duration_s(),
    )


def build_search_space(
    statistics: AnnotationStatistics, scales: Sequence[str], max_merge_gap_s: float
) -> dict[str, Sequence[Any]]:
    """Return each field's candidate values in monotonic order, with the most influential fields first.

    The duration and confidence candidates are bounded, so that they never drop a confident, full-length record.
    """
    weights = [_build_scale_weights(ratio, len(scales)) for ratio in (1 / 4, 1 / 2, 1, 2, 4, 8)]
    prefixes = [tuple(scales[:count]) for count in range(1, len(scales))]
    suffixes = [tuple(scales[index:]) for index in range(1, len(scales))]
    return {
        **build_duration_space(statistics.pooled, max_merge_gap_s),
        "stable_weights": weights,
        "boundary_weights": weights,
        "min_run_s": [value for value in _DURATIONS_S if value <= min(statistics.pooled.short_duration_s / 2, 30)],
        "min_confidence": (0.0, 0.2, 0.35, 0.45, 0.55, 0.65),
        "switch_weight": _TRANSITION_WEIGHTS,
        "enter_weight": _TRANSITION_WEIGHTS,
        "leave_weight": _TRANSITION_WEIGHTS,
        "snap_radius_s": (0, 2, 3, 5, 8, 12),
        "mean_steps": (1, 3, 5, 7, 11),
        "median_steps": (1, 3, 5, 9),
        "run_margin_s": (0, 0.5, 1, 1.5, 2.5),
        "emission_floor": (1e-10, 1e-3, 0.01, 0.1),
        "stay_weight": (0.5, 0.97, 2),
        "scales": [*prefixes, (), *suffixes],
        "change_radius_steps": (0, 1, 3, 6),
        "mask_mean_steps": (1, 3, 7),
        "merge_duration_power": (0, 0.5, 1),
        "refine_radius_s": (0, 1, 2, 5, 15),
        "energy_mean_samples": (50, 200, 400),
        "refine_min_samples": (50, 100, 200),
        # Corpora contain no off-wrist data, so calibration can only reduce the effect of this step.
        "still_spread": (0, 0.05, 0.1),
        "still_min_s": (120, 300, 600),
    }


def build_duration_space(statistics: DurationStatistics, max_merge_gap_s: float) -> dict[str, Sequence[float]]:
    """Return the candidate values of `merge_gap_s` and `min_duration_s` in increasing order."""
    max_duration_s = MAX_DROPPED_FRACTION * statistics.short_duration_s
    return {
        "merge_gap_s": sorted({*(value for value in _DURATIONS_S if value <= max_merge_gap_s), max_merge_gap_s}),
        "min_duration_s": [value for value in _DURATIONS_S if value <= max_duration_s],
    }


def clamp_policy(policy: Policy, statistics: AnnotationStatistics, max_merge_gap_s: float) -> Policy:
    """Limit every `merge_gap_s` and `min_duration_s` to the bounds of the search space."""

    def clamp_duration(duration_s: float, limits: DurationStatistics | None) -> float:
        return min(duration_s, round(MAX_DROPPED_FRACTION * limits.short_duration_s)) if limits else duration_s

    return replace(
        policy,
        merge_gap_s=min(policy.merge_gap_s, max_merge_gap_s),
        merge_gap_s_by_class=tuple((name, min(gap_s, max_merge_gap_s)) for name, gap_s in policy.merge_gap_s_by_class),
        min_duration_s=clamp_duration(policy.min_duration_s, statistics.pooled),
        min_duration_s_by_class=tuple(
            (name, clamp_duration(duration_s, statistics.by_class.get(name)))
            for name, duration_s in policy.min_duration_s_by_class
        ),
    )


def _build_scale_weights(ratio: float, count: int) -> tuple[float, ...]:
    """Return normalized weights, each `ratio` times the weight of the next shorter scale."""
    powers = float(ratio) ** np.arange(count)
    return tuple(max(round(float(weight), 3), 0.001) for weight in powers / powers.sum())
