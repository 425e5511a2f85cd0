"""The page on one recording, which shows why each record starts and ends where it does."""

from collections.abc import Collection
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl

from data_contracts.timing.unix_time import from_unix_ms
from hls_models import Policy
from hls_models.decoding.dropped_candidates import DroppedCandidate
from tasks.activity.publishing.commit import MIXED_POLICY_ID
from tasks.lake.saved_options import read_saved_options
from tasks.lake.snapshot import LakeSnapshot
from tasks.reports.charts.figures import embed_chart
from tasks.reports.charts.time_bins import TimeBins
from tasks.reports.charts.timeline import TimelineChart
from tasks.reports.correction_command import CorrectionCommand, format_option
from tasks.reports.recording_data import load_report_data
from tasks.reports.rendering import assign_colors, format_duration, render_page
from tasks.timeline.corrections import NO_ACTIVITY


def render_recording_report(snapshot: LakeSnapshot, recording_id: str) -> bytes:
    """Render the page on one recording. Raises `OptionError` for an unknown `recording_id`."""
    data = load_report_data(snapshot, recording_id)
    row = data.row
    records = data.records
    decoding = data.decoding
    start = pl.DataFrame({name: [row[name]] for name in ("user_id", "start_time")})
    zone = read_saved_options(snapshot.lake).zones.add_local_dates(start)["timezone"].item()
    offset: timedelta = row["start_time"].astimezone(ZoneInfo(zone)).utcoffset()
    offset_ms = offset // timedelta(milliseconds=1)

    dropped = sorted(decoding.dropped, key=lambda candidate: -candidate.record.duration_s) if decoding else []
    reasons = [_describe_drop_reason(candidate, decoding.policy) for candidate in dropped] if decoding else []
    dropped_records = [candidate.record for candidate in dropped]
    boundaries_ms = [ms for record in (*records, *dropped_records) for ms in (record.start_ms, record.end_ms)]
    bins = TimeBins.from_interval(data.interval, boundaries_ms)
    colors = assign_colors([*(decoding.classes if decoding else ()), *(record.activity for record in records)])
    chart = TimelineChart(data.interval, bins, colors, offset_ms)
    if decoding:
        chart.add_motion(decoding.intensity, bins.compute_missing_fractions(decoding.sampled_intervals))
        for scale, posterior in decoding.posteriors.items():
            chart.add_posterior(
                f"Probability of each activity, from {scale} of motion", posterior, decoding.classes, 48
            )
        chart.add_posterior("Those probabilities fused into one", decoding.fused, decoding.classes, 70)
        tooltips = [f"Dropped by {candidate.step}: {text}" for candidate, text in zip(dropped, reasons, strict=True)]
        chart.add_records("Candidates that were dropped", dropped_records, tooltips, is_dropped=True)
    tooltips = [
        "Corrected" if record in data.corrected_records else f"Confidence {record.confidence:.2f}" for record in records
    ]
    chart.add_records("Published records", records, tooltips, is_dropped=False)
    return render_page(
        "recording.html",
        chart=embed_chart(chart.build_layout()),
        row=row,
        interval=data.interval,
        records=records,
        corrected_records=data.corrected_records,
        command=CorrectionCommand(str(snapshot.lake.root), row["user_id"], timezone(offset)),
        activity_options={name: format_option("--activity", name) for name in (*colors, NO_ACTIVITY)},
        dropped=list(zip(dropped, reasons, strict=True)),
        decoding=decoding,
        merge_gaps=_describe_merge_gaps({record.activity for record in records}, decoding.policy) if decoding else "",
        is_mixed=row["policy_id"] == MIXED_POLICY_ID,
        colors=colors,
        max_bin_width_s=bins.max_width_s,
        zone=zone if zone == "UTC" else f"{timezone(offset)} ({zone} at the start)",
        offset_ms=offset_ms,
        to_local_time=lambda time_ms: from_unix_ms(time_ms + offset_ms),
    )


def _describe_merge_gaps(activities: Collection[str], policy: Policy) -> str:
    """Format each nonzero merge gap of `activities`, with its classes unless it applies to all of them."""
    classes_by_gap_s: dict[float, list[str]] = {}
    for activity in sorted(activities):
        classes_by_gap_s.setdefault(policy.get_merge_gap_s(activity), []).append(activity)
    return " or ".join(
        format_duration(gap_s) + (f" ({', '.join(classes)})" if len(classes_by_gap_s) > 1 else "")
        for gap_s, classes in classes_by_gap_s.items()
        if gap_s
    )


def _describe_drop_reason(dropped: DroppedCandidate, policy: Policy) -> str:
    min_duration_s = policy.get_min_duration_s(dropped.record.activity)
    return {
        "Off-wrist": f"the watch was stationary (still_min_s is {policy.still_min_s:g})",
        "Fragments": f"shorter than {format_duration(policy.min_run_s)} before merging (min_run_s)",
        "Overlaps": "a neighboring record took all of its time",
        "Duration": f"shorter than {format_duration(min_duration_s)} (min_duration_s)",
        "Top-K": f"not among the recording's best {policy.top_k} (top_k)",
        "Confidence": f"confidence below {policy.min_confidence:g} (min_confidence)",
    }[dropped.step]
