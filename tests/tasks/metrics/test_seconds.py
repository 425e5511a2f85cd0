import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from data_contracts.readers.array_reader import open_array_stream
from data_contracts.readers.export_reader import read_stream
from data_contracts.signals.recording import GRAVITY
from hls_models.simulation import simulate_motion
from tasks.metrics.seconds import iter_seconds
from tests.support.motion import START_MS


@pytest.fixture(scope="module")
def parsed():
    samples = simulate_motion([("rest", 30), ("walking", 90), ("running", 60)], seed=0)
    rows = np.r_[:6000, 6150:9000, 9900:18_000]
    return read_stream(open_array_stream(START_MS + 437 + 10 * rows, samples[rows]))


@settings(max_examples=10)
@given(st.integers(700, 18_000))
def test_block_size_does_not_change_the_seconds(parsed, block_rows):
    seconds = pl.concat(iter_seconds(parsed.iter_blocks(block_rows)))
    assert_frame_equal(seconds, pl.concat(iter_seconds([parsed.resample()])), abs_tol=1e-3)
    assert seconds["sample_count"].sum() == parsed.measures.sample_count
    assert seconds["steps"].sum() > 100


@pytest.mark.parametrize("rate_hz", [25, 98.7, 200])
def test_enmo_is_that_of_the_device_rate(rate_hz):
    # Interpolation would attenuate this noise, and with it the ENMO, by a fifth or more.
    samples = np.random.default_rng(0).normal([0, 0, GRAVITY], 0.4, (round(600 * rate_hz), 3))
    parsed = read_stream(open_array_stream(START_MS + np.arange(len(samples)) * 1000 / rate_hz, samples))
    expected_mg = 1000 * np.maximum(np.linalg.norm(samples, axis=1) / GRAVITY - 1, 0).mean()
    assert pl.concat(iter_seconds(parsed.iter_blocks()))["enmo_mg"].mean() == pytest.approx(expected_mg, abs=0.3)
