import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hls_models import Runtime, Series, load_bundle, segment
from hls_models.blockwise import encode_blocks, fuse_blocks, infer_blocks
from hls_models.core.bundle import Preprocessing, Scale
from hls_models.core.paging import SeriesBlock
from hls_models.decoding.lbsa import fuse_scales
from hls_models.execution.spooling import open_spool
from hls_models.segmentation import infer_all_scales
from hls_models.simulation import simulate_motion
from tests.support.models import build_bundle, build_random_network
from tests.support.motion import START_MS

SCRIPT = [("rest", 20), ("walking", 90), ("running", 70), ("rest", 60), ("walking", 70)]


def build_stretches(script):
    """Return a long stretch between two that are too short for some or all scales. None starts at a whole second."""
    samples = simulate_motion(script, seed=0)
    return [
        Series(samples[:40], START_MS + 3),
        Series(samples, START_MS + 7371),
        Series(samples[:170], START_MS + 10**6),
    ]


def split_into_blocks(stretches, rng):
    for stretch in stretches:
        edges = np.unique([0, *rng.integers(len(stretch), size=rng.integers(12)), len(stretch)]).tolist()
        for start, end in itertools.pairwise(edges):
            yield SeriesBlock(Series(stretch.values[start:end], stretch.start_ms + 10 * start), not start)


def collect_stretches(batches):
    with open_spool() as spool:
        for blocks in batches:
            spool.append_blocks(blocks)
        return [replace(stretch, values=stretch.values[:]) for stretch in spool.get_stretches()]


def infer_in_windows(blocks, bundle, window_ms):
    """Return the motion and the fused posterior."""
    encoded = encode_blocks(blocks, bundle, Runtime(), window_ms)
    features, motion = map(collect_stretches, zip(*encoded, strict=True))
    posteriors = {
        scale: collect_stretches(infer_blocks(features, bundle, scale, Runtime(), window_ms))
        for scale in bundle.scale_names
    }
    return [*motion, *collect_stretches(fuse_blocks(posteriors, bundle, bundle.policy, window_ms))]


def assert_series_equal(actual, expected, tolerance):
    assert [(s.start_ms, s.step_ms, len(s)) for s in actual] == [(s.start_ms, s.step_ms, len(s)) for s in expected]
    for left, right in zip(actual, expected, strict=True):
        np.testing.assert_allclose(left.values, right.values, rtol=0, atol=tolerance)


@pytest.fixture(scope="module", params=["stream", "cnn-bilstm"])
def case(request, bundle):
    """A bundle, stretches, and the motion and fused posterior that whole-stretch inference gives."""
    if request.param == "stream":
        bundle, stretches = load_bundle(), build_stretches(SCRIPT)
    else:
        bundle = build_bundle(build_random_network(), (100, 200), bundle.policy)
        bundle = replace(bundle, preprocessing=Preprocessing((Scale("1s", 100, 75), Scale("2s", 200, 150))))
        stretches = build_stretches([("walking", 20), ("running", 21)])
    whole = infer_all_scales(stretches, bundle, Runtime())
    return bundle, stretches, [*whole.motion, *fuse_scales(whole.posteriors, bundle.policy)]


@settings(max_examples=5)
@given(seed=st.integers(0, 10_000), window_s=st.integers(10, 150))
def test_window_length_changes_only_rounding_and_block_size_changes_nothing(case, seed, window_s):
    bundle, stretches, expected = case
    window_ms = 1000 * min(window_s, len(stretches[1]) // 200)
    rng = np.random.default_rng(seed)
    first, second = (infer_in_windows(split_into_blocks(stretches, rng), bundle, window_ms) for _ in range(2))
    assert_series_equal(first, expected, tolerance=2e-5)
    assert_series_equal(first, second, tolerance=0)


def test_encode_blocks_reads_only_one_window_ahead():
    samples = simulate_motion([("walking", 50)], seed=0)
    indices = iter(range(100))
    blocks = (SeriesBlock(Series(samples, START_MS + 50_000 * index), not index) for index in indices)
    _, (motion,) = next(encode_blocks(blocks, load_bundle(), Runtime(), window_ms=100_000))
    assert len(motion.series) == 10_000
    assert next(indices) <= 5


def test_segment_returns_no_records_without_stretches(bundle):
    assert segment([], bundle) == []
