from pathlib import Path

import polars as pl
import pytest

from tests.support.device_exports import phyphox, zipped
from tests.support.exports import build_huawei_export, build_si_table
from tests.support.motion import START_MS


def test_segment_prints_csv_and_continues_when_a_file_is_rejected(pipeline, cli):
    empty_path = pipeline.write_source_file("bad.txt", b"")
    valid_path = pipeline.write_source_file("ann (1).txt", build_huawei_export())
    result = cli("segment", empty_path, valid_path, "--model", pipeline.model)
    rows = pl.read_csv(result.data)
    assert rows.columns == ["user_id", "category", "start", "end", "confidence"]
    assert rows.select("user_id", "category").rows() == [("ann", "wave"), ("ann", "twist")]
    assert rows["start"].to_list() == pytest.approx([START_MS + 10_000, START_MS + 50_000], abs=2000)
    assert result.status == 3
    assert "bad.txt: The file is empty" in result.err


def test_segment_overrides_only_the_keys_in_a_policy_file(pipeline, cli):
    Path("one.toml").write_text("\ufefftop_k = 1\r\n", encoding="utf-8")
    path = pipeline.write_source_file("ann.txt", build_huawei_export())
    result = cli("segment", path, "--model", pipeline.model, "--policy", "one.toml")
    assert (result.status, len(pl.read_csv(result.data))) == (0, 1)


def test_segment_reads_another_device_when_given_a_profile_file(pipeline, cli):
    Path("band.toml").write_text('name = "band"\nextends = "huawei"\nclock = { t = "unix_ms" }')
    huawei_path = pipeline.write_source_file("ann.txt", build_huawei_export())
    band_path = pipeline.write_source_file("ann.csv", build_huawei_export().replace(b"ACC_TIME", b"t"))
    expected = cli("segment", huawei_path, "--model", pipeline.model).out
    assert cli("segment", band_path, "--model", pipeline.model).status == 3
    assert cli("segment", band_path, "--model", pipeline.model, "--profile", "band.toml").out == expected


def test_segment_explains_an_empty_result(pipeline, cli):
    path = pipeline.write_source_file("bob.txt", build_huawei_export([("rest", 17)]))
    assert "has 17 s of samples, and no workout" in cli("segment", path, "--model", pipeline.model).err


def test_segment_derives_user_ids_as_run_does_when_given_a_directory(pipeline, cli):
    pipeline.write_source_file("ann/march/data.txt", build_huawei_export())
    assert "two ways" in cli("segment", "inbox").err
    assert cli("segment", "inbox", "--user-pattern", "folder", "--model", pipeline.model).out.count("ann,") == 2


def test_segment_counts_from_zero_when_elapsed_time_has_no_start(pipeline, cli):
    zipped(pipeline.inbox / "ann.zip", phyphox(build_si_table(), "", log=False))
    result = cli("segment", "inbox/ann.zip", "--model", pipeline.model)
    assert (result.status, pl.read_csv(result.data)["start"][0]) == (0, pytest.approx(10_000, abs=2000))


def test_inspect_prints_the_profile_user_and_repairs(pipeline, cli):
    lines = build_huawei_export().splitlines(keepends=True)
    result = cli("inspect", pipeline.write_source_file("ann.txt", b"".join(lines[:100] + lines)))
    assert result.status == 0
    output = " ".join(result.out.split())
    for expected in (
        "Profile: huawei",
        "User: ann",
        "duplicates_removed 99",
        "headers_repeated 1",
        "pass Sampling rate",
    ):
        assert expected in output


def test_inspect_prints_every_contract_result_when_a_file_is_rejected(pipeline, cli):
    result = cli("inspect", pipeline.write_source_file("bob.txt", build_huawei_export(rate_hz=50)))
    assert result.status == 3
    assert "FAIL  Sampling rate is 50 Hz; allowed: at least 90 Hz" in result.out
    assert "pass  Units" in result.out
    assert "The file is empty" in cli("inspect", pipeline.write_source_file("cat.txt", b"")).out


def test_segment_and_dry_run_escape_a_user_id_that_is_a_formula(pipeline, cli):
    path = pipeline.write_source_file("=1+1.txt", build_huawei_export())
    for command in (["segment", path], ["run", Path(path).parent, "--dry-run"]):
        result = cli(*command, "--model", pipeline.model)
        assert set(pl.read_csv(result.data)["user_id"]) == {"'=1+1"}
