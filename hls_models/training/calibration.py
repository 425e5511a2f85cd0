"""Calibration: a coordinate search over the policy, on posteriors of held-out subjects.

Two rules limit overfitting. The objective of a value is averaged with its neighbors' objectives, which prefers the
center of a plateau to its edge. A change must also improve the objective with any one subject left out.
"""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls_models.core.policy import Policy
from hls_models.core.records import Record
from hls_models.core.series import Series
from hls_models.decoding.lbsa import fuse_scales
from hls_models.decoding.trl import RECORD_STEP_FIELDS, apply_record_steps, find_runs
from hls_models.evaluation.metrics import Comparison, Match, compare_recording
from hls_models.labelled import Labelled
from hls_models.segmentation import InferenceResult
from hls_models.training.job import Session
from hls_models.training.search_space import AnnotationStatistics, build_duration_space, build_search_space

Objective = Callable[[Policy], NDArray[np.float64]]  # Returns one value per left-out subject.

_PASS_COUNT = 2
_MIN_GAIN = 0.0005
_SMOOTHING_KERNEL = (0.2, 0.6, 0.2)


@dataclass(frozen=True, eq=False)
class HeldOutRecording:
    """A recording, and its posteriors from a model that was not trained on its subject."""

    recording: Labelled
    inference: InferenceResult
    unannotated_classes: Collection[str] = ()  # Predictions of these classes are not scored.

    def evaluate_records(self, records: Sequence[Record]) -> Comparison:
        """Compare `records` with the annotations."""
        records = [record for record in records if record.activity not in self.unannotated_classes]
        return compare_recording(records, self.recording)

    def evaluate_policy(self, policy: Policy) -> Comparison:
        """Decode with `policy`, and compare the records with the annotations."""
        return self.evaluate_records(self.inference.decode_records(policy))


def calibrate_policy(
    held_out: Sequence[HeldOutRecording],
    initial_policies: Sequence[Policy],
    statistics: AnnotationStatistics,
    max_merge_gap_s: float,
    session: Session,
) -> Policy:
    """Optimize every field except `top_k`, starting from the best of `initial_policies`.

    The durations are optimized for all classes together, and then class by class. A class that `statistics` lacks
    keeps any durations of its own.
    """
    objective = _build_objective(held_out, statistics)
    policy = max(initial_policies, key=lambda candidate: objective(candidate).mean())
    fixed_durations = {
        key: {name: seconds for name, seconds in getattr(policy, key) if name not in statistics.by_class}
        for key in ("merge_gap_s_by_class", "min_duration_s_by_class")
    }
    search_space = build_search_space(statistics, list(held_out[0].inference.posteriors), max_merge_gap_s)
    for name in session.track([*search_space] * _PASS_COUNT, "Calibrate"):
        kept = {key: durations for key, durations in fixed_durations.items() if key == f"{name}_by_class"}
        policy = _select_policy([{name: value} | kept for value in search_space[name]], policy, objective)
    for activity, class_statistics in session.track(list(statistics.by_class.items()), "Calibrate classes"):
        # Short false records are common outside a corpus, so a longer minimum is preferred if it costs nothing.
        min_duration_s = max(class_statistics.derive_min_duration_s(), policy.get_min_duration_s(activity))
        stricter = policy.override({"min_duration_s": {activity: min_duration_s}})
        policy = max(stricter, policy, key=lambda candidate: objective(candidate).mean())
        for name, values in build_duration_space(class_statistics, max_merge_gap_s).items():
            policy = _select_policy([{name: {activity: value}} for value in values], policy, objective)
    return policy


def _select_policy(overrides: Sequence[Mapping[str, Any]], policy: Policy, objective: Objective) -> Policy:
    """Return `policy` with the best of `overrides`, which are in monotonic order, or unchanged if none is better."""
    candidates = [policy.override(values) for values in overrides]
    padded = np.pad([objective(candidate) for candidate in candidates], ((1, 1), (0, 0)), mode="edge")
    smoothed = sum(weight * padded[shift : shift + len(overrides)] for shift, weight in enumerate(_SMOOTHING_KERNEL))
    baseline = np.asarray(smoothed)[candidates.index(policy)] if policy in candidates else objective(policy)
    min_gains = (smoothed - baseline).min(axis=1)
    return candidates[min_gains.argmax()] if min_gains.max() > _MIN_GAIN else policy


def _build_objective(held_out: Sequence[HeldOutRecording], statistics: AnnotationStatistics) -> Objective:
    """Build a leave-one-subject-out F1 score, in which boundary errors reduce a match's weight by up to 20%."""
    _, subject_indices = np.unique([example.recording.subject for example in held_out], return_inverse=True)
    # Resetting these fields in the cache key avoids a Viterbi pass when only they change.
    record_step_defaults = {name: getattr(Policy, name) for names in RECORD_STEP_FIELDS.values() for name in names}

    @functools.lru_cache(maxsize=2)
    def decode_runs(policy: Policy) -> list[tuple[list[Series], list[Record]]]:
        pairs = [(example.inference, fuse_scales(example.inference.posteriors, policy)) for example in held_out]
        return [(fused, find_runs(fused, inference.motion, inference.classes, policy)) for inference, fused in pairs]

    @functools.cache
    def compute_objective(policy: Policy) -> NDArray[np.float64]:
        numerators = []
        denominators = []
        for example, (fused, runs) in zip(held_out, decode_runs(replace(policy, **record_step_defaults)), strict=True):
            records = apply_record_steps(runs, fused, example.inference.motion, example.inference.classes, policy)
            comparison = example.evaluate_records(records)
            numerators.append(2 * sum(_compute_match_weight(match, statistics) for match in comparison.matches))
            denominators.append(2 * len(comparison.matches) + len(comparison.false) + len(comparison.missed))
        subject_sums = np.array([np.bincount(subject_indices, terms) for terms in (numerators, denominators)])
        totals = subject_sums.sum(axis=1, keepdims=True)
        if np.count_nonzero(subject_sums[1]) > 2:
            totals = totals - subject_sums
        return np.asarray(totals[0] / totals[1].clip(min=1))

    return compute_objective


def _compute_match_weight(match: Match, statistics: AnnotationStatistics) -> float:
    tolerance_s = 0.05 * statistics.pooled.median_duration_s
    boundary_score = sum(math.exp(-error_s / tolerance_s) for error_s in match.boundary_errors_s) / 2
    return 0.8 + 0.1 * match.iou + 0.1 * boundary_score
