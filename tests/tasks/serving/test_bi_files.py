import polars as pl

from tasks.lake.layout import Lake
from tasks.serving.sql import run_query


def test_relations_are_empty_when_lake_is_empty(pipeline):
    pipeline.run_nightly()
    lake = Lake.from_location(pipeline.lake)
    for name in ("activity_records", "recordings", "files", "daily_activity", "daily_coverage"):
        assert run_query(lake, f"SELECT count(user_id) FROM {name}", as_text=True).item() == 0
        assert pl.read_parquet(lake.get_bi_path(name)).is_empty()


def test_view_is_recomputed_when_its_bi_file_was_replaced(lake):
    pl.DataFrame({"x": [1]}).to_pandas().to_parquet(lake.get_bi_path("daily_activity"), store_schema=False)
    assert run_query(lake, "FROM daily_activity", as_text=True)["activity"].to_list() == ["twist", "wave"]
