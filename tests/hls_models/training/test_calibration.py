from dataclasses import replace

import numpy as np

from hls_models import Policy, Series
from hls_models.evaluation.metrics import compute_scores
from hls_models.labelled import Labelled
from hls_models.segmentation import InferenceResult
from hls_models.training.calibration import HeldOutRecording, calibrate_policy
from hls_models.training.job import Session
from hls_models.training.search_space import AnnotationStatistics, build_initial_policy, build_search_space
from tests.support.motion import build_labelled_recording, build_record


def build_held_out(subject, predicted_runs, true_intervals_s, classes=("x",)):
    """Build a recording whose posterior follows `predicted_runs`, pairs of (class column, duration in seconds)."""
    labels = np.concatenate([np.full(duration_s, column) for column, duration_s in predicted_runs])
    posterior = [Series(np.eye(len(classes) + 1, dtype=np.float32)[labels] * 0.98 + 0.01, 500, 1000)]
    noise = np.random.default_rng(0).normal(size=(len(labels) * 100, 6)).astype(np.float32)
    truth = [build_record(classes[labels[start_s] - 1], start_s, end_s) for start_s, end_s in true_intervals_s]
    inference = InferenceResult({"a": posterior, "b": posterior}, [Series(noise[:, :1], 0)], classes)
    return HeldOutRecording(Labelled(subject, subject, [Series(noise, 0)], truth), inference)


def run_calibration(held_out, **initial_values):
    statistics = AnnotationStatistics.from_recordings([example.recording for example in held_out])
    initial_policy = replace(build_initial_policy(statistics, 2, 60), **initial_values)
    return calibrate_policy(held_out, [initial_policy], statistics, 60, Session())


def test_calibrate_policy_merges_rests_but_not_separate_workouts():
    predicted_runs = [(0, 20), (1, 40), (0, 10), (1, 40), (0, 45), (1, 90), (0, 20)]
    held_out = [build_held_out(subject, predicted_runs, [(20, 110), (155, 245)]) for subject in "abc"]
    policy = run_calibration(held_out, merge_gap_s=0, top_k=7)
    assert 12 < policy.get_merge_gap_s("x") < 40  # Strictly inside the range of values with a perfect score.
    assert policy.top_k == 7
    assert compute_scores([example.evaluate_policy(policy) for example in held_out]).micro_f1 == 1


def test_calibrate_policy_rejects_a_change_when_only_one_subject_improves():
    typical = [build_held_out(subject, [(0, 20), (1, 100), (0, 20)], [(20, 120)]) for subject in "abc"]
    outlier = build_held_out("d", [(0, 20), (1, 25), (0, 50), (1, 25), (0, 20)], [(20, 120)])
    assert run_calibration([*typical, outlier], merge_gap_s=16).merge_gap_s == 16


def test_search_space_includes_every_field_except_top_k():
    statistics = AnnotationStatistics.from_recordings([build_labelled_recording("ann")])
    assert set(vars(Policy())) - set(build_search_space(statistics, "ab", 60)) == {
        "top_k",
        "merge_gap_s_by_class",
        "min_duration_s_by_class",
    }


def test_calibrate_policy_gives_each_class_its_own_durations():
    # Sets of 12 s are 20 s apart. A run has a rest of 25 s, and another 20 s are falsely taken for running.
    predicted_runs = [
        (0, 20),
        (1, 12),
        (0, 20),
        (1, 12),
        (0, 70),
        (2, 100),
        (0, 25),
        (2, 100),
        (0, 90),
        (2, 20),
        (0, 9),
    ]
    intervals_s = [(20, 32), (52, 64), (134, 359)]
    held_out = [build_held_out(subject, predicted_runs, intervals_s, ("curl", "run")) for subject in "abc"]
    policy = run_calibration(held_out)
    assert policy.get_merge_gap_s("curl") <= 20 < 25 < policy.get_merge_gap_s("run")
    assert policy.get_min_duration_s("curl") < 12 < 20 < policy.get_min_duration_s("run")
