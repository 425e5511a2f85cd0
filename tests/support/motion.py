"""Simulated motion as arrays. Imports only the dependencies of `hls_models`."""

import numpy as np

from hls_models import Record, Series
from hls_models.labelled import Labelled
from hls_models.simulation import simulate_motion

START_MS = 1_772_438_400_000  # 2026-03-02 08:00 UTC
DAY_MS = 86_400_000
CLASSES = ("wave", "twist")
COUNTS_PER_SI_UNIT = np.repeat([4096 / 9.80665, 180 / np.pi / 0.07], 3)
WORKOUT = (("rest", 10), ("wave", 25), ("rest", 15), ("twist", 20), ("rest", 10))
CORPUS_SCRIPT = (("rest", 20), ("walking", 40), ("rest", 25), ("running", 45), ("rest", 20))
CORPUS_RECORDS = (("walking", 20, 60), ("running", 85, 130))


def simulate_workout(time_s, script=WORKOUT, seed=0):
    """Sample a band-limited signal at `time_s`. `wave` rotates about x, and `twist` rotates about y."""
    rng = np.random.default_rng(seed)
    samples = 0.3 * np.sin(2 * np.pi * rng.uniform(0.5, 3, 6) * time_s[:, None] + rng.uniform(0, 6, 6))
    samples[:, 2] += 9.81
    edges_s = np.cumsum([0, *(duration_s for _, duration_s in script)])
    for (activity, _), start_s, end_s in zip(script, edges_s, edges_s[1:], strict=False):
        if activity in CLASSES:
            is_active = (time_s >= start_s) & (time_s < end_s)
            oscillation = np.sin(2 * np.pi * 2.03 * time_s[is_active])
            samples[is_active, 3 + CLASSES.index(activity)] += 4 * oscillation
            samples[is_active, 0] += 5 * oscillation
    return samples.astype(np.float32)


def build_labelled_recording(name, seed=0):
    """Simulate `CORPUS_SCRIPT` for the subject `name`, annotated with `CORPUS_RECORDS`."""
    truth = [build_record(*record, offset_ms=START_MS) for record in CORPUS_RECORDS]
    return Labelled(name, name, [Series(simulate_motion(CORPUS_SCRIPT, seed), START_MS)], truth)


def build_record(activity, start_s, end_s, confidence=1.0, offset_ms=0):
    """Build a record from times in seconds after `offset_ms`."""
    return Record(activity, offset_ms + round(start_s * 1000), offset_ms + round(end_s * 1000), confidence)


def assert_records_match(records, expected=(("wave", 10, 35), ("twist", 50, 70)), start_ms=START_MS, within_s=2):
    """Compare `records` with `expected`, tuples of (activity, start, end) in seconds after `start_ms`."""
    assert [record.activity for record in records] == [activity for activity, _, _ in expected]
    actual = [((record.start_ms - start_ms) / 1000, (record.end_ms - start_ms) / 1000) for record in records]
    np.testing.assert_allclose(actual, [(start_s, end_s) for _, start_s, end_s in expected], atol=within_s)
