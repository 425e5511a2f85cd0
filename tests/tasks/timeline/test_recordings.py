from data_contracts.signals.recording import CHANNELS, GRID_RATE_HZ
from hls_models import load_bundle
from hls_models.core.series import CHANNEL_COUNT, SAMPLE_RATE_HZ
from tasks.timeline.intervals import Interval
from tasks.timeline.recordings import TILE_CONTEXT_MS, RecordingInfo, Timeline


def build_recording(start_s, end_s):
    return RecordingInfo(
        Interval(1000 * start_s, 1000 * end_s), "ann", str(start_s), str(start_s), 100 * (end_s - start_s), 100
    )


def test_reader_and_models_agree_on_the_sample_grid():
    assert (GRID_RATE_HZ, len(CHANNELS)) == (SAMPLE_RATE_HZ, CHANNEL_COUNT)


def test_tile_context_covers_the_shipped_model():
    assert load_bundle().receptive_field_ms / 2 < TILE_CONTEXT_MS


def test_tiles_are_listed_only_where_recordings_meet():
    short, long, distant = build_recording(0, 110), build_recording(112, 500), build_recording(510, 600)
    timeline = Timeline([short, long, distant])
    tiles = [(unit.tile, unit.recordings) for unit in timeline.list_units(timeline.recordings) if unit.tile]
    assert tiles == [((0, 120_000), (long, short)), ((120_000, 240_000), (long, short))]
