import csv
import io
import os
import stat
from pathlib import Path

import polars as pl
import pytest

from data_contracts.schemas import ACTIVITY_RECORDS
from flows.cli.table_output import write_rows
from tasks.lake.layout import Lake
from tasks.lake.queries import partition_selection, select_rows
from tasks.lake.snapshot import LakeSnapshot
from tests.support.exports import build_huawei_export, build_huawei_table, format_tsv
from tests.support.motion import DAY_MS, START_MS

HOUR_MS = 3_600_000


@pytest.fixture
def populated_pipeline(pipeline, skip_derived_outputs):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.write_source_file("bob.txt", build_huawei_export(start_ms=START_MS + DAY_MS, seed=1))
    pipeline.write_source_file("bad.txt", b"")
    pipeline.run_nightly()
    return pipeline


@pytest.fixture
def list_users(cli):
    return lambda *arguments: pl.read_csv(cli(*arguments, "--format", "csv").data)["user_id"].to_list()


def test_query_commands_apply_filters(populated_pipeline, list_users):
    assert list_users("records") == ["ann", "ann", "bob", "bob"]
    assert list_users("records", "--activity", "wave", "--to", "2026-03-02") == ["ann"]
    assert list_users("records", "--user", "nobody") == []
    assert list_users("recordings", "--from", "2026-03-03") == ["bob"]
    assert list_users("files", "--from", "0001-01-01", "--to", "9999-12-31") == ["ann", "bob"]
    assert list_users("files", "--status", "quarantined") == ["bad"]


def test_query_commands_write_each_format(populated_pipeline, cli):
    assert "2026-03-02T08:00:00.000Z" in cli("recordings", "--format", "csv").out
    for command, table in (("records", "activity_records"), ("recordings", "recordings")):
        rows = pl.read_parquet(io.BytesIO(cli(command, "--format", "parquet").data))
        assert rows.equals(populated_pipeline.read_table(table))
    assert cli("records", "--user", "nobody", "--out", "new/records.parquet").status == 0
    assert pl.read_parquet_schema("new/records.parquet") == ACTIVITY_RECORDS.schema
    assert (cli("records", "--out", "records.json").status, Path("records.json").exists()) == (2, False)


def test_records_explains_an_empty_result(populated_pipeline, cli):
    assert cli("records", "--user", "ann").err == ""
    assert "No row has the activity 'Wave'. The nearest is 'wave'." in cli("records", "--activity", "Wave").err
    assert "No row has the user_id 'zed'." in cli("records", "--user", "ann", "--user", "zed").err
    assert cli("records", "--from", "2026-03-02", "--to", "2026-03-01").status == 2


def test_user_filter_matches_a_decomposed_name(pipeline, skip_derived_outputs, list_users):
    pipeline.write_source_file("Zo\u00eb.txt", build_huawei_export())
    pipeline.run_nightly()
    for command in ("records", "recordings", "files"):
        assert set(list_users(command, "--user", "Zoe\u0308")) == {"Zo\u00eb"}


def test_date_filter_uses_local_date_and_overlap(pipeline, skip_derived_outputs, list_users):
    two_days = pl.concat([build_huawei_table(), build_huawei_table(start_ms=START_MS + 2 * DAY_MS, seed=1)])
    pipeline.write_source_file("ann.txt", format_tsv(two_days).encode())
    # 20:00 UTC on 2 March is 3 March in Tokyo.
    pipeline.write_source_file("bob.txt", build_huawei_export(start_ms=START_MS + 12 * HOUR_MS, seed=2))
    Path("zones.csv").write_text("user_id,timezone\nbob,Asia/Tokyo")
    pipeline.run_nightly(user_timezones="zones.csv")
    for day, record_users, recording_users in [
        (1, [], []),
        (2, ["ann", "ann"], ["ann"]),
        (3, ["bob", "bob"], ["ann", "bob"]),
        (4, ["ann", "ann"], ["ann"]),
        (5, [], []),
    ]:
        dates = ("--from", f"2026-03-0{day}", "--to", f"2026-03-0{day}")
        assert list_users("records", *dates) == record_users
        assert list_users("recordings", *dates) == list_users("files", *dates) == recording_users


def test_backfill_filter_uses_the_utc_date_of_the_first_sample(pipeline, skip_derived_outputs):
    pipeline.write_source_file("bob.txt", build_huawei_export(start_ms=START_MS + 12 * HOUR_MS))
    pipeline.run_nightly(timezone="Asia/Tokyo")
    Path("long.toml").write_text("min_duration_s = 23")
    utc_date = pipeline.read_table("recordings")["start_time"].item().date()
    local_date = pipeline.read_table("activity_records")["local_date"][0]
    assert pipeline.run_backfill(from_date=local_date, policy="long.toml").updated_recording_count == 0
    assert pipeline.run_backfill(to_date=utc_date, policy="long.toml").updated_recording_count == 1


def test_files_lists_only_current_problems(pipeline, cli, list_users):
    for name in ("corrected", "deleted", "invalid"):
        pipeline.write_source_file(f"{name}.txt", b"")
    pipeline.run_nightly()
    pipeline.write_source_file("corrected.txt", build_huawei_export())
    (pipeline.inbox / "deleted.txt").unlink()
    pipeline.run_nightly()
    assert list_users("files", "--status", "quarantined") == ["invalid"]
    assert list_users("files") == ["corrected", "corrected", "deleted", "invalid"]
    assert "1 of the 2 files" in (pipeline.lake / "report.html").read_text("utf-8")


def test_out_rejects_source_and_lake_files(populated_pipeline, cli):
    Path("external.txt").write_text("linked from the source")
    Path("inbox/linked.txt").symlink_to("../external.txt")
    populated_pipeline.run_nightly()
    populated_pipeline.write_source_file("new/cy.csv", b"time_ms,acc_x\n1,2\n")
    Path("symlink.csv").symlink_to("inbox/ann.txt")
    Path("hardlink.csv").hardlink_to("inbox/ann.txt")
    Path("lake-link").symlink_to("lake")
    paths = ["inbox/ann.txt", "inbox/bad.txt", "inbox/new/cy.csv", "symlink.csv", "hardlink.csv", "external.txt"]
    paths += ["lake/lake.json", "lake/report.html", "lake-link/bi/files.parquet", "lake/tables/files/new.csv"]

    def read_files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    expected = read_files()
    for path in paths:
        for command in (["records", "--format", "csv"], ["sql", "SELECT 1", "--format", "csv"], ["report"]):
            result = cli(*command, "--out", path)
            assert (result.status, "Use a different path" in result.err) == (2, True), (path, command)
    assert read_files() == expected


def test_out_rejects_a_file_of_a_new_user_directory(pipeline, skip_derived_outputs, cli):
    pipeline.write_source_file("ann/data.txt", build_huawei_export())
    pipeline.run_nightly(user_pattern="folder")
    assert cli("records", "--out", pipeline.write_source_file("bob/data.txt", b"not ingested yet")).status == 2


def test_out_overwrites_an_earlier_export(populated_pipeline, cli):
    for directory in (".", "inbox", "lake"):
        commands = [("records", f"{directory}/export.{suffix}") for suffix in ("csv", "parquet", "xlsx", "txt")]
        for command, path in [*commands, ("report", f"{directory}/export.html")]:
            assert [cli(command, "--out", path).status for _ in range(2)] == [0, 0], path


def test_out_keeps_a_link_and_permissions(populated_pipeline, cli):
    Path("private.parquet").touch(0o600)
    Path("link.parquet").symlink_to("private.parquet")
    cli("records", "--user", "ann", "--out", "link.parquet")
    assert len(pl.read_parquet("private.parquet")) == 2
    assert stat.S_IMODE(Path("private.parquet").stat().st_mode) == 0o600


def test_write_rows_writes_into_a_pipe():
    os.mkfifo("pipe.csv")
    with os.fdopen(os.open("pipe.csv", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_rows([pl.LazyFrame({"x": [1]})], "csv", "pipe.csv", Lake.from_location("lake"))
        assert reader.read() == "x\n1\n"


@pytest.mark.parametrize("output_format", ["csv", "parquet"])
def test_write_rows_keeps_the_existing_file_when_a_partition_fails(output_format):
    Path("rows").write_text("earlier")
    partitions = [pl.LazyFrame({"x": [text]}).cast(pl.Int64) for text in ("1", "invalid")]
    with pytest.raises(pl.exceptions.InvalidOperationError):
        write_rows(partitions, output_format, "rows", Lake.from_location("lake"))
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_partition_selection_keeps_rows_and_order(populated_pipeline):
    rows = select_rows(LakeSnapshot(Lake.from_location("lake")), ACTIVITY_RECORDS, {})
    partitions = [partition.collect() for partition in partition_selection(rows, ACTIVITY_RECORDS, max_rows=2)]
    assert [len(partition) for partition in partitions] == [2, 2]
    assert pl.concat(partitions).equals(populated_pipeline.read_table("activity_records"))


def test_csv_escapes_formulas_and_parquet_does_not(pipeline, skip_derived_outputs, cli, list_users):
    pipeline.write_source_file("=1+1.txt", build_huawei_export())
    pipeline.run_nightly()
    for command in ("records", "recordings", "files"):
        assert set(list_users(command)) == {"'=1+1"}
    cli("records", "--out", "records.parquet")
    assert set(pl.read_parquet("records.parquet")["user_id"]) == {"=1+1"}
    query = """SELECT -1.5::double AS "=a", -2 AS b, '-3' AS c, '@d'::ENUM('@d') AS d, NULL::text AS e, '-f' AS f"""
    assert list(csv.reader(io.StringIO(cli("sql", query, "--format", "csv").out))) == [
        ["'=a", "b", "c", "d", "e", "f"],
        ["-1.5", "-2", "-3", "'@d", "", "'-f"],
    ]


def test_sql_writes_every_type(pipeline, skip_derived_outputs, cli):
    pipeline.write_source_file("o'brien.txt", build_huawei_export())
    pipeline.run_nightly(timezone="Asia/Tokyo")
    query = """SELECT list(activity ORDER BY start_time) AS "[red]", INTERVAL 90 SECOND, 0.00123::double,
        date_trunc('hour', min(start_time)), date_trunc('hour', min(start_time AT TIME ZONE timezone))
        FROM Activity_Records WHERE user_id = 'o''brien' AND start_time > '2026-03-02 07:59'"""
    expected = '"[wave, twist]",00:01:30,0.00123,2026-03-02T08:00:00.000Z,2026-03-02T17:00:00.000'
    assert cli("sql", query, "--format", "csv").out.splitlines()[1] == expected
    assert all(text in cli("sql", query).out for text in ("[red]", "0.0012"))
    cli("sql", query, "--out", "rows.parquet")
    assert pl.read_parquet("rows.parquet")["[red]"].to_list() == [["wave", "twist"]]
    assert cli("sql", query, "--out", "rows.xlsx").status == 2


def test_out_writes_to_s3_but_not_over_a_source_object(pipeline, skip_derived_outputs, s3, cli):
    s3.mkdir("study")
    s3.pipe("study/inbox/ann.txt", expected := build_huawei_export())
    pipeline.run_nightly(source="s3://study/inbox")
    assert cli("records", "--out", "s3://study/inbox/ann.txt").status == 2
    assert s3.cat("study/inbox/ann.txt") == expected
    assert [cli("records", "--out", "s3://study/records.parquet").status for _ in range(2)] == [0, 0]
    assert len(pl.read_parquet(s3.cat("study/records.parquet"))) == 2
