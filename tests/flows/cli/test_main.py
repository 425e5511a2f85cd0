import re
import subprocess
import sys
from pathlib import Path

import pytest


def test_cli_package_imports_no_heavy_library():
    code = "import sys, flows.cli; print(*{'torch', 'prefect', 'polars', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_version_option_prints_the_version(cli):
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", cli("--version").out)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run missing --model M", 1, "does not exist"),
        ("run inbox --model inbox", 1, "not a bundle"),
        ("run inbox --model M --policy typo.toml", 2, "Unknown policy key merge_gap"),
        ("run inbox --model M --policy papr", 2, "papr is not a file"),
        ("run inbox --model M --profile garmin", 2, "huawei, metabase-5"),
        ("run inbox --model M --profile typo.toml", 2, "acc: Field required"),
        ("run inbox --model M --timezone Berlin", 2, "not a time zone"),
        ("run inbox --model M --lake gs://bucket/lake", 2, "neither a local path"),
        ("run inbox --model M --lake s3://key:sec/ret@bucket/lake", 2, "may not hold credentials"),
        ("run inbox --model M --lake s3://bucket/100%", 2, "Choose a prefix"),
        ("backfill", 1, "no lake"),
        ("backfill --from 2026-03-02 --to 2026-03-01", 2, "is later than"),
        ("maintain", 1, "no lake"),
        ("forget ann", 2, "--yes"),
        ("forget ann --yes", 1, "no lake"),
        ("run inbox --model M --lake .", 2, "inside the lake"),
        ("run inbox --model M --lake lake[1]", 2, "without ["),
        ("run nested --model M", 2, "--user-pattern folder"),
        ("run inbox --precision half", 2, "half"),
        ("segment missing.txt --model M", 1, "missing.txt"),
        ("records", 1, "no lake"),
        ("models import inbox --out bundle", 1, "ensemble_config.json"),
    ],
)
def test_main_prints_the_cause_and_writes_nothing_when_input_is_invalid(pipeline, cli, arguments, status, message):
    Path("typo.toml").write_text("merge_gap = 3")
    Path("nested/ann").mkdir(parents=True)
    Path("nested/ann/data.txt").touch()
    paths_before = set(Path().rglob("*"))
    result = cli(*(pipeline.model if argument == "M" else argument for argument in arguments.split()))
    assert result.status == status
    assert message in result.err
    assert set(Path().rglob("*")) == paths_before


@pytest.mark.parametrize("command", ["run", "run --dry-run", "backfill", "backfill --dry-run", "segment", "inspect"])
@pytest.mark.parametrize(("timezone_user_id", "user_id"), [("ann", "Ann"), ("7", "007"), ("144.00", "144")])
def test_main_names_both_ids_when_a_timezone_user_nearly_matches(pipeline, cli, command, timezone_user_id, user_id):
    Path("zones.csv").write_text(f"user_id,timezone\n{timezone_user_id},Asia/Tokyo\n")
    pipeline.write_source_file(f"{user_id}.csv", b"")
    result = cli(*command.split(), "inbox", "--user-timezones", "zones.csv", "--model", pipeline.model)
    assert (result.status, result.out) == (2, "")
    assert f"has {timezone_user_id!r} but not {user_id!r}" in result.err
    assert not pipeline.lake.exists()
