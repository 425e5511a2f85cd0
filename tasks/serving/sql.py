"""Read-only SQL over a lake's tables and views, on DuckDB."""

import functools
import re
import tempfile

import duckdb
import polars as pl

from data_contracts.errors import OptionError
from data_contracts.schemas import TABLES
from tasks.lake.layout import Lake
from tasks.lake.snapshot import LakeSnapshot
from tasks.serving.bi_files import list_relations

# DuckDB would otherwise download extensions, and resolve table names to Python variables.
_CONFIG = {"autoinstall_known_extensions": "false", "python_enable_replacements": "false"}
# Without file system access, a statement can only change the in-memory database.
_SESSION_SETTINGS = """
    SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET allow_persistent_secrets = false;
    SET enable_external_access = false; SET allowed_configs = ['TimeZone']; SET lock_configuration = true
"""
_CATALOG_PATTERN = re.compile(r"\b(show|information_schema|duckdb_|pg_|sqlite_)", re.IGNORECASE)
_NON_PARQUET_TYPES = {"bit", "interval", "union"}
_NON_CSV_TYPES = {*_NON_PARQUET_TYPES, "array", "blob", "list", "map", "struct"}


def run_query(lake: Lake, query: str, *, as_text: bool) -> pl.DataFrame:
    """Return the result of the last statement. With `as_text`, types that CSV cannot represent become text."""
    snapshot = LakeSnapshot(lake)
    relations = {name: relation.scan_rows for name, relation in list_relations(snapshot).items()}
    relations |= {table.name: functools.partial(snapshot.scan_public_columns, table) for table in TABLES}
    with (
        tempfile.TemporaryDirectory() as spill_directory,
        duckdb.connect(config={**_CONFIG, "temp_directory": spill_directory}) as database,
    ):
        database.execute(_SESSION_SETTINGS)
        referenced_names = [name for name in relations if re.search(rf"\b{name}\b", query, re.IGNORECASE)]
        # A view may take seconds to compute, so unreferenced ones are registered only for a catalog query.
        for name in relations if _CATALOG_PATTERN.search(query) else referenced_names:
            database.register(name, relations[name]())
        try:
            statements = database.extract_statements(query)
            # Otherwise DROP VIEW would appear to have succeeded.
            if not statements or statements[-1].type.name not in ("SELECT", "EXPLAIN", "MULTI"):
                raise OptionError("End the query with a SELECT. The tables cannot be changed, and --out saves rows.")
            rows: pl.DataFrame = _cast_to_text(
                database.sql(query), _NON_CSV_TYPES if as_text else _NON_PARQUET_TYPES
            ).pl()
        except duckdb.PermissionException as error:
            raise OptionError(
                f"{error}\nA query cannot read or write files. Use --out, or DuckDB itself on {lake.root / 'bi'}."
            ) from error
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise OptionError(f"{str(error).strip()}\nThe tables are {', '.join(relations)}.") from error
    return rows


def _cast_to_text(result: duckdb.DuckDBPyRelation, type_ids: set[str]) -> duckdb.DuckDBPyRelation:
    def build_expression(column: str, type_id: str) -> str:
        if type_id.startswith(("date", "timestamp")):
            error_call = f"error('Column {column} has a time outside the years 1 to 9999. Cast it to text.')"
            return f"if(NOT (isfinite({column}) AND year({column}) BETWEEN 1 AND 9999), {error_call}, {column})"
        return f"{column}::VARCHAR" if type_id in type_ids else column

    columns = (
        duckdb.SQLExpression(build_expression(f"#{position}", dtype.id)).alias(name)
        for position, (name, dtype) in enumerate(zip(result.columns, result.types, strict=True), start=1)
    )
    return result.select(*columns)
