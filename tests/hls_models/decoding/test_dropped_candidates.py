import numpy as np

from hls_models import Policy, Series
from hls_models.decoding.dropped_candidates import find_dropped_candidates
from hls_models.decoding.trl import Step, decode_records


def test_find_dropped_candidates_reports_the_step_of_each_candidate():
    bouts = [(15, 0.99), (45, 0.99), (200, 0.99), (100, 0.97), (100, 0.8), (100, 0.7)]
    probability = np.concatenate([np.repeat([0.01, level, 0.01], [50, duration_s, 50]) for duration_s, level in bouts])
    fused = [Series(np.stack([1 - probability, probability], axis=1).astype(np.float32), 500, 1000)]
    magnitude = np.random.default_rng(0).normal(9.8, 1, (100 * len(probability), 1)).astype(np.float32)
    magnitude[26_000:56_000] = 9.8
    motion = [Series(magnitude, 0)]
    policy = Policy(min_run_s=25, min_duration_s=60, top_k=2, min_confidence=0.9, refine_radius_s=0)
    steps = [candidate.step for candidate in find_dropped_candidates(policy, fused, motion, ["a"])]
    assert steps == ["Fragments", "Duration", "Off-wrist", "Confidence", "Top-K"]
    assert all(isinstance(step, Step) for step in steps)
    assert len(decode_records(fused, motion, ["a"], policy)) == len(bouts) - len(steps)
