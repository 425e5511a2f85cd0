from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

from data_contracts.errors import OptionError
from data_contracts.timing.timezones import Zones, read_user_zones


def parse_zones(text):
    Path("zones.csv").write_text(text, encoding="utf-8")
    return Zones("Europe/Berlin", read_user_zones(Path("zones.csv")))


def test_user_zone_applies_from_its_date():
    zones = parse_zones(
        "\ufeffTeam\n\nUser ID; Timezone;from_date\r\n007;asia/tokyo;\n;;\n007;America/Lima;2026-03-05\n"
    )
    times = [datetime(2026, 3, 1, 20, tzinfo=UTC), datetime(2026, 3, 7, 2, tzinfo=UTC)]
    rows = zones.add_local_dates(pl.DataFrame({"user_id": "007", "start_time": times}))
    assert rows["timezone"].to_list() == ["Asia/Tokyo", "America/Lima"]
    assert rows["local_date"].to_list() == [date(2026, 3, 2), date(2026, 3, 6)]
    assert zones.get_timezone("007", date(2026, 3, 5)) == "America/Lima"
    assert zones.get_timezone("bob", date(2026, 3, 5)) == "Europe/Berlin"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("ann,Mars/Olympus", "row 2: 'Mars/Olympus' is not a time zone"),
        ("ann,UTC,01/02/2026", "row 2: from_date"),
        ("ann,UTC\nann,Asia/Tokyo", "row 3: ann already has timezone=UTC"),
    ],
)
def test_read_user_zones_reports_invalid_row(rows, message):
    with pytest.raises(OptionError, match=message):
        parse_zones(f"user_id,timezone,from_date\n{rows}\n")
