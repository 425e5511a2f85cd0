import numpy as np
import polars as pl
import pytest

from data_contracts.signals.recording import Recording
from hls_models import Runtime, load_bundle
from hls_models.core.windows import WINDOW_MS
from hls_models.segmentation import infer_all_scales
from hls_models.simulation import simulate_motion
from tasks.api import segment_file
from tasks.sources.stretches import build_stretches
from tests.support.exports import build_samples_table
from tests.support.motion import START_MS


def test_recording_longer_than_a_window_gives_the_records_of_whole_inference(pipeline, skip_derived_outputs):
    bout = simulate_motion([("rest", 200), ("running", 220)], seed=0)
    table = build_samples_table(np.tile(bout, (27, 1))).with_columns(pl.col("time_ms").cast(pl.Int64))
    # A short gap, which is interpolated, at the boundary between the windows.
    table = table.filter(~pl.col("time_ms").is_between(START_MS + WINDOW_MS - 1000, START_MS + WINDOW_MS + 1000))
    table.write_parquet(path := pipeline.write_source_file("ann.parquet", b""))
    assert pipeline.run_nightly(model="shipped").processed_count == 1

    bundle = load_bundle()
    records = segment_file(path, bundle)
    rows = pipeline.read_table("activity_records")
    published = rows.select("activity", pl.col("start_time", "end_time").dt.epoch("ms"), "confidence").rows()
    assert published == [(r.activity, r.start_ms, r.end_ms, r.confidence) for r in records]
    assert rows.filter(pl.col("coverage") < 1)["coverage"].to_list() == pytest.approx([218 / 220], abs=0.001)

    stored = pl.read_parquet(pipeline.lake / "samples/*/*.parquet", hive_partitioning=False)
    stretches = build_stretches(Recording(stored["time_ms"].to_numpy(), stored.drop("time_ms", "enmo_mg").to_numpy()))
    expected = infer_all_scales(stretches, bundle, Runtime()).decode_records(bundle.policy)
    assert len(expected) == 27
    np.testing.assert_allclose(
        [row[1:3] for row in published], [(r.start_ms, r.end_ms) for r in expected], rtol=0, atol=1
    )
