from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from data_contracts.devices.profiles import load_profile
from data_contracts.errors import OptionError, RefusedError
from data_contracts.signals.recording import CHANNELS
from data_contracts.timing.counter_wrap import CounterUnwrapper
from data_contracts.timing.timestamp_parsing import parse_clock_column, parse_timestamp_ms
from data_contracts.timing.timezones import parse_timezone
from data_contracts.timing.unix_time import to_unix_ms
from tests.data_contracts.parsing import format_iso_csv
from tests.data_contracts.streams import assert_stream_matches, read_content
from tests.support.device_exports import write_files
from tests.support.motion import START_MS

BERLIN = "Europe/Berlin"
LOCAL_FORMAT = "%F %T%.3f"


def to_ms(text):
    return to_unix_ms(datetime.fromisoformat(text).replace(tzinfo=UTC))


def get_travel_zone(day):
    return "Asia/Tokyo" if day >= date(2026, 4, 1) else BERLIN


@pytest.mark.parametrize(
    ("tick_ms", "period_ms", "low_ms"),
    [(0.001, 2**32 / 1000, 0), (0.001, 2**32 / 1000, -(2**31) / 1000), (1, 2**16, 0), (1000, 2**32 / 1000, 0)],
    ids=["unsigned", "signed", "16 bits", "converted to seconds"],
)
@pytest.mark.parametrize("block_count", [1, 1000])
def test_counter_overflow_is_unwrapped(tick_ms, period_ms, low_ms, block_count):
    expected_ms = low_ms + period_ms * (0.9005 + np.arange(3000) / 1000)
    expected_ms[[99, 100]] = expected_ms[[100, 99]]  # Out of order across the first overflow.
    expected_ms[1100] = np.nan
    unwrapper = CounterUnwrapper(tick_ms)
    blocks = np.array_split((expected_ms - low_ms) % period_ms + low_ms, block_count)
    np.testing.assert_allclose(np.concatenate([unwrapper.unwrap(block) for block in blocks]), expected_ms)


@pytest.mark.parametrize("time_ms", [[0, 10, 65_000, 65_010], [30_000, 30_010, 0, 10]], ids=["gap", "restart"])
def test_other_steps_of_a_counter_are_kept(time_ms):
    assert CounterUnwrapper(1).unwrap(np.array(time_ms, float)).tolist() == time_ms


@pytest.mark.parametrize(
    ("text", "is_local"),
    [
        ("2026-03-02 08:00:00.050 +0000 [Europe/London]", False),
        ("2026-03-02T09:00:00.050+01:00[Europe/Berlin]", False),
        ("2026-3-2 8:0:0:50", True),
        ("2026-03-02 08:00:00:050", True),
        ("2026/03/02 08:00:00.05", True),
    ],
)
def test_timestamp_spellings_are_parsed(text, is_local):
    assert parse_clock_column(pl.Series([text]), "iso8601").row(0) == (START_MS + 50, is_local)
    assert parse_clock_column(pl.Series([text, "?"]), "iso8601").row(0) == (START_MS + 50, is_local)


def test_start_may_end_in_a_zone_name():
    assert parse_timestamp_ms("2026-03-02 09:00:00 +0100 [Europe/Berlin]", lambda _: None) == START_MS


@pytest.mark.parametrize(
    ("offset", "zone"), [("+01:00", "Etc/GMT-1"), ("UTC-5", "Etc/GMT+5"), ("+0530", "Asia/Kolkata"), ("Z", "Etc/GMT+0")]
)
def test_utc_offset_is_accepted_as_zone(offset, zone):
    assert parse_timezone(offset) == zone


@pytest.mark.parametrize("offset", ["+01:17", "+19", " "])
def test_offset_of_no_zone_is_rejected(offset):
    with pytest.raises(OptionError, match="not a time zone"):
        parse_timezone(offset)


def test_local_times_are_converted_in_the_zone_of_their_date():
    starts_ms = [to_ms("2026-03-31T10:00"), to_ms("2026-04-02T10:00")]
    parts = (format_iso_csv(zone, LOCAL_FORMAT, ms) for zone, ms in zip([BERLIN, "Asia/Tokyo"], starts_ms, strict=True))
    assert read_content("".join(parts), zone=get_travel_zone).sensors["acc"].time_ms[::6000].tolist() == starts_ms


def test_clock_that_runs_through_a_zone_change_is_refused():
    with pytest.raises(RefusedError, match="--clock-timezone"):
        read_content(format_iso_csv(BERLIN, LOCAL_FORMAT, to_ms("2026-03-31T21:59:30")), zone=get_travel_zone)


@pytest.mark.parametrize(("start", "zone"), [("2026-10-25T00:30", "Etc/GMT-2"), ("2026-03-29T00:59:30", "Etc/GMT-1")])
def test_clock_that_ignores_daylight_saving_needs_profile_key(start, zone):
    text = format_iso_csv(zone, LOCAL_FORMAT, to_ms(start))
    with pytest.raises(RefusedError, match="fixed_offset_clock = true"):
        read_content(text, zone=BERLIN)
    profile = load_profile(write_files(".", {"fixed.toml": 'extends = "si"\nfixed_offset_clock = true'}))
    time_ms = read_content(text, zone=BERLIN, profiles=[profile]).sensors["acc"].time_ms
    np.testing.assert_array_equal(time_ms, to_ms(start) + 10 * np.arange(6000))


@pytest.mark.parametrize("is_iso", [False, True])
def test_rows_that_share_a_line_are_separated(si_table, is_iso):
    lines = (format_iso_csv("UTC", "%FT%T%.3fZ") if is_iso else si_table.write_csv()).splitlines()
    text = "\n".join([*lines[:50], "".join(lines[50:52]), *lines[52:90], "".join(lines[90:93]), *lines[93:]])
    assert_stream_matches(read_content(text), si_table, atol=0)


def test_typographic_minus_is_a_sign(si_table):
    assert_stream_matches(read_content(si_table.write_csv().replace("-", "\u2212")), si_table, atol=0)


def test_truncated_first_line_of_a_block_affects_no_other_row(si_table):
    header, rows = si_table.select("time_ms", *CHANNELS).write_csv().split("\n", 1)
    assert_stream_matches(read_content(f"{header}\nx,1\n{rows}"), si_table, atol=0)
