from pathlib import Path

import pytest

from data_contracts.errors import OptionError
from tasks.serving.sql import run_query


def test_run_query_supports_pivot_catalog_and_time_zone(lake):
    for query, expected in [
        ("PIVOT daily_activity ON activity USING sum(bouts) GROUP BY user_id", [("ann", 1, 1)]),
        ("SELECT table_name FROM information_schema.tables WHERE table_name LIKE 'rec%'", [("recordings",)]),
        ("SET TimeZone = 'Asia/Tokyo'; SELECT hour(start_time) FROM recordings", [(17,)]),
    ]:
        assert run_query(lake, query, as_text=True).rows() == expected


def test_run_query_rejects_an_invalid_query(lake):
    for query, message in {
        "": "End the query with a SELECT",
        "DELETE FROM recordings": "End the query with a SELECT",
        "DROP VIEW files": "End the query with a SELECT",
        "FROM recording": "The tables are",
        "SELEC": "syntax error",
        "SELECT 'infinity'::timestamptz": "outside the years",
        "SELECT DATE '300000-01-01'": "outside the years",
    }.items():
        with pytest.raises(OptionError, match=message):
            run_query(lake, query, as_text=True)


def test_run_query_cannot_access_files(lake, pipeline):
    expected = (pipeline.list_stored_files(), set(Path().iterdir()))
    for statement in (
        "COPY files TO 'lake/bi/files.parquet'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'lake/bi/files.parquet'",
        "EXPORT DATABASE 'export'",
        "ATTACH 'new.duckdb'",
        "FROM 'lake/bi/files.parquet'",
        "SET enable_external_access = true",
    ):
        with pytest.raises(OptionError, match=r"cannot read or write files|has been locked"):
            run_query(lake, f"{statement}; SELECT 1", as_text=True)
    assert (pipeline.list_stored_files(), set(Path().iterdir())) == expected
