import numpy as np

from hls_models import PAPER_POLICY, Policy, Series
from hls_models.decoding.boundaries import refine_boundaries, snap_boundaries
from tests.support.motion import build_record


def build_impulses(*times_s):
    """Build 90 s of motion whose energy rises 0.99 s before, and falls 1.01 s after, each of `times_s`."""
    values = np.zeros((9000, 1), dtype=np.float32)
    values[[round(time_s * 100) for time_s in times_s]] = 200
    return [Series(values, 0)]


def test_refine_boundaries_moves_to_the_steepest_slopes():
    refined = refine_boundaries(build_record("a", 20, 60), build_impulses(25, 55), PAPER_POLICY)
    assert refined == build_record("a", 24, 56)


def test_refine_boundaries_preserves_a_boundary_when_shift_equals_the_radius():
    # For constant motion, argmax selects the first sample, which is exactly refine_radius_s from the start.
    assert refine_boundaries(build_record("a", 20, 60), build_impulses(55), PAPER_POLICY) == build_record("a", 20, 56)


def test_refine_boundaries_preserves_the_record_when_samples_are_too_few():
    record = build_record("a", 0.2, 0.9)
    motion = [Series(np.arange(100, dtype=np.float32)[:, None] ** 2, 0)]
    assert refine_boundaries(record, motion, PAPER_POLICY) == record


def test_refine_boundaries_preserves_the_record_when_boundaries_would_cross():
    record = build_record("a", 38, 42)
    motion = build_impulses(30)
    motion[0].values[5000:] += 300
    assert refine_boundaries(record, motion, PAPER_POLICY) == record


def test_snap_boundaries_interpolates_between_posterior_steps():
    probability = np.float32([0] * 10 + [0.75] + [1] * 20 + [0.25] + [0] * 10)
    fused = [Series(np.c_[1 - probability, probability], 500, 1000)]
    motion = [Series(np.zeros((4200, 1), np.float32), 0)]
    snapped = snap_boundaries(build_record("a", 8, 33), fused, motion, "a", Policy(snap_radius_s=5))
    assert snapped == build_record("a", 10.25, 31.25)
