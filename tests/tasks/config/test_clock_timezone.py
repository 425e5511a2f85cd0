from datetime import date

import pytest

from data_contracts.errors import OptionError
from flows.runner.summary_text import list_notices
from hls_models import load_bundle
from tasks.api import segment_file
from tasks.config.options import Options
from tasks.config.reader_config import resolve_reader_config
from tasks.lake.layout import Lake
from tests.support.device_exports import write_files
from tests.support.exports import build_si_table
from tests.support.motion import START_MS
from tests.support.text_formats import LOCAL_TIME

pytestmark = pytest.mark.usefixtures("skip_derived_outputs")

CLOCK_ZONE = "Europe/Berlin"
WEARER_ZONE = "Pacific/Honolulu"


def format_local_csv():
    return build_si_table().with_columns(time=LOCAL_TIME).drop("time_ms").write_csv().encode()


def test_clock_timezone_sets_the_instant_and_is_saved_for_its_source(pipeline):
    pipeline.write_source_file("ann.csv", format_local_csv())
    pipeline.run_nightly(timezone=WEARER_ZONE, clock_timezone=CLOCK_ZONE)
    pipeline.write_source_file("bob.csv", format_local_csv()[:-2000])
    assert f"clock_timezone={CLOCK_ZONE}" in " ".join(list_notices(pipeline.run_nightly()))
    assert set(pipeline.read_table("recordings")["start_time"].dt.epoch("ms")) == {START_MS}
    assert set(pipeline.read_table("activity_records")["local_date"]) == {date(2026, 3, 1)}

    def find_zone(source, **options):
        return resolve_reader_config(Options(**options), Lake.from_location(pipeline.lake), source).clock_zones.default

    assert find_zone("other") == WEARER_ZONE
    with pytest.raises(OptionError, match="give the source"):
        find_zone(None, clock_timezone=CLOCK_ZONE)
    pipeline.run_nightly(clock_timezone="wearer")
    assert find_zone(str(pipeline.inbox)) == WEARER_ZONE


def test_segment_file_reads_local_times_in_clock_timezone(pipeline):
    path = write_files(".", {"ann.csv": format_local_csv()})
    records = segment_file(path, load_bundle(pipeline.model), timezone=WEARER_ZONE, clock_timezone=CLOCK_ZONE)
    assert 0 <= records[0].start_ms - START_MS < 600_000
