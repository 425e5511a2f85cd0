import re
from pathlib import Path

import polars as pl
import pytest

from data_contracts.devices.profiles import load_profile
from data_contracts.errors import OptionError
from tests.data_contracts.parsing import assert_matches_table, find_violation, parse_path
from tests.support.exports import build_huawei_export


def parse_profile(text):
    Path("custom.toml").write_text(text, encoding="utf-8")
    return load_profile(Path("custom.toml"))


def test_profile_supports_two_files_with_same_columns(short_si_table):
    profile = parse_profile("""
        name = "custom"
        clock = { t = "unix_s" }
        acc = { file = "-acc$", columns = ["x", "y", "z"], unit = "m/s2", signs = [1, -1, 1] }
        gyro = { file = "-gyr$", columns = ["x", "y", "z"], unit = "rad/s" }
    """)
    time_s = pl.col("time_ms") / 1000
    short_si_table.select(t=time_s, x="acc_x", y=-pl.col("acc_y"), z="acc_z").write_csv("ann-acc.csv")
    short_si_table.select(t=time_s, x="gyro_x", y="gyro_y", z="gyro_z").write_parquet("ann-gyr.parquet")
    assert_matches_table(parse_path("ann-acc.csv", profiles=[profile]), short_si_table)


def test_profile_overrides_limits_and_scale_of_extended_profile():
    Path("ann.txt").write_bytes(build_huawei_export(rate_hz=80))
    profile = parse_profile('extends = "huawei"\nlimits = { rate_tolerance = 0.25 }\ngyro.scale = 0.035')
    builtin_result = parse_path("ann.txt")
    custom_result = parse_path("ann.txt", profiles=[profile])
    assert "80 Hz" in find_violation(builtin_result)
    assert find_violation(custom_result) is None
    assert custom_result.measures.moving_rotation == pytest.approx(builtin_result.measures.moving_rotation / 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('gyro.columns = ["acc_x", "b", "c"]', "acc_x is named twice"),
        ("acc.scale = 0", "greater than 0"),
        ("acc.scale = nan", "finite"),
        ('acc.unit = "mg"', "'m/s2' or 'g'"),
        ('acc.file = "("', "regular expression"),
        ("limits.saturation = 1", "limits.saturation"),
        ('aliases = { t = "tiem" }', "tiem"),
    ],
)
def test_load_profile_reports_file_and_invalid_value(line, message):
    with pytest.raises(OptionError, match=f"custom.toml.*{re.escape(message)}"):
        parse_profile(f'extends = "si"\n{line}')
