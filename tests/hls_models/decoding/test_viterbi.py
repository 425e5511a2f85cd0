import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hls_models import Policy, Series
from hls_models.decoding import trl
from hls_models.decoding.viterbi import find_best_path


def score_path(path, emissions, transitions):
    return emissions[np.arange(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum()


@given(st.integers(0, 10_000), st.integers(1, 6), st.floats(0.05, 1))
def test_viterbi_step_equals_brute_force(seed, step_count, stay_weight):
    posterior = np.random.default_rng(seed).dirichlet([0.2] * 3, step_count).astype(np.float32)
    emissions = np.log(posterior.astype(float) + 1e-10)
    weights = np.array([[stay_weight, 0.01, 0.01], [0.05, stay_weight, 0.02], [0.05, 0.02, stay_weight]])
    transitions = np.log(weights / weights.sum(axis=1, keepdims=True))
    all_paths = itertools.product(range(3), repeat=step_count)
    expected = max(score_path(np.array(path), emissions, transitions) for path in all_paths)
    path = trl.viterbi(Series(posterior, 0, 1000), Policy(stay_weight=stay_weight, switch_weight=0.02))
    assert score_path(path, emissions, transitions) == pytest.approx(expected)


@given(st.integers(0, 1000), st.integers(1, 700), st.sampled_from([2, 6, 20]))
def test_find_best_path_equals_sequential_viterbi(seed, step_count, state_count):
    rng = np.random.default_rng(seed)
    emissions = np.repeat(rng.normal(size=(step_count, state_count)), rng.choice([1, 400]), axis=0)[:step_count]
    transitions = rng.normal(size=(state_count, state_count)) + 4 * np.eye(state_count)
    scores = emissions[0]
    for emission in emissions[1:]:
        scores = (scores[:, None] + transitions).max(axis=0) + emission
    assert score_path(find_best_path(emissions, transitions), emissions, transitions) == pytest.approx(scores.max())
