"""The metrics of one activity record."""

import re
from collections.abc import Callable

import polars as pl

from data_contracts.schemas import RecordMetrics
from data_contracts.signals.gaps import iter_interpolated_stretches
from data_contracts.signals.recording import GRID_RATE_HZ, Recording
from hls_models import Series, count_repetitions
from tasks.metrics.minutes import SecondsReader, aggregate_mean_enmo_mg
from tasks.timeline.intervals import Interval

type SamplesReader = Callable[[Interval], Recording | None]  # None if the samples have expired.

# Patterns, so that they also cover the classes that users train. `run` must start a word, unlike in `crunch`.
_STEP_CLASSES = re.compile(r"(?<![a-z])(walk|run|jog|hik)|stair", re.IGNORECASE)
_CLASSES_WITHOUT_REPETITIONS = re.compile(
    r"(basket|foot|hand|volley|base).?ball|badminton|tennis|kicking|soccer|swim|cycling|other_exercise", re.IGNORECASE
)
_MAX_SET_MS = 4 * 3_600_000  # Bounds the samples in memory.


def measure_record(
    activity: str, interval: Interval, read_seconds: SecondsReader, read_samples: SamplesReader
) -> RecordMetrics:
    """Measure the seconds whose middle is in `interval`. A metric that does not apply to `activity` is None."""
    seconds = read_seconds(Interval(interval.start_ms - 500, interval.end_ms - 500))
    if not len(seconds):
        return RecordMetrics()
    enmo_mg, sample_count, steps = seconds.select(aggregate_mean_enmo_mg(), pl.sum("sample_count", "steps")).row(0)
    if _STEP_CLASSES.search(activity):
        return RecordMetrics(round(enmo_mg, 3), round(steps), round(steps * 60 * GRID_RATE_HZ / sample_count, 1))
    is_set = not _CLASSES_WITHOUT_REPETITIONS.search(activity) and interval.end_ms - interval.start_ms <= _MAX_SET_MS
    recording = read_samples(interval) if is_set else None
    stretches = iter_interpolated_stretches(recording) if recording and len(recording.time_ms) else ()
    repetitions = sum(count_repetitions(Series(samples, start_ms)) for start_ms, samples in stretches)
    return RecordMetrics(round(enmo_mg, 3), repetitions=repetitions or None)
