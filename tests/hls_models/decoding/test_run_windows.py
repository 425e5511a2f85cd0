from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hls_models import PAPER_POLICY, Policy, Series, load_bundle
from hls_models.core.paging import SeriesGrid, build_paged_series
from hls_models.decoding import trl

CLASSES = ("a", "b")
POLICIES = [PAPER_POLICY, load_bundle().policy, Policy(still_min_s=1500)]


def simulate_stretch(seed, duration_s, states=(0, 1, 2)):
    """Return a noisy posterior with bouts of random lengths, and motion with stationary intervals."""
    rng = np.random.default_rng(seed)

    def draw_bouts(values):
        return np.repeat(rng.choice(values, duration_s), rng.choice([3, 20, 119, 300, 1400], duration_s))[:duration_s]

    logits = rng.normal(size=(duration_s, 3)) + rng.uniform(0.5, 4) * np.eye(3)[draw_bouts(states)]
    posterior = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    motion = rng.normal(9.8, np.repeat(draw_bouts([0.01, 1, 1]), 100))[:, None]
    return Series(posterior.astype(np.float32), 1500, 1000), Series(motion.astype(np.float32), 370)


def assert_runs_equal(actual, expected):
    assert [astuple(run)[:3] for run in actual] == [astuple(run)[:3] for run in expected]
    assert [run.confidence for run in actual] == pytest.approx([run.confidence for run in expected], abs=1e-6)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.integers(200, 4000), st.sampled_from(POLICIES))
def test_window_length_never_changes_the_runs(seed, window_s, policy):
    posterior, motion = simulate_stretch(seed, 8000)
    smoothed = trl.smooth(trl.silence_off_wrist(posterior, motion, policy), policy)
    expected = trl.extract_runs(trl.viterbi(smoothed, policy), smoothed, motion, CLASSES, policy)
    assert_runs_equal(trl.find_runs([posterior], [motion], CLASSES, policy, 1000 * window_s), expected)


def test_run_without_background_is_joined_across_windows():
    posterior, motion = simulate_stretch(0, 5000, states=[1])
    policy = Policy(still_spread=0)
    (expected,) = trl.find_runs([posterior], [motion], CLASSES, policy)
    assert expected.duration_s > 4990
    assert_runs_equal(trl.find_runs([posterior], [motion], CLASSES, policy, 700_000), [expected])


def test_decode_records_reads_bounded_row_ranges_and_caps_the_whole_recording():
    durations_ms = []

    def page_series(series):
        def read_rows(start_index, end_index):
            durations_ms.append((end_index - start_index) * series.step_ms)
            return series.values[np.arange(start_index, end_index) % len(series)]

        grid = SeriesGrid(30 * len(series), series.start_ms, series.step_ms)
        return [build_paged_series(read_rows, grid, series.values.shape[1])]

    fused, motion = map(page_series, simulate_stretch(1, 3600))
    policy = replace(PAPER_POLICY, snap_radius_s=3, min_duration_s=10)
    assert len(trl.decode_records(fused, motion, CLASSES, policy)) == policy.top_k
    assert max(durations_ms) < 13 * 3_600_000
