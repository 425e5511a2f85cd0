"""The candidates that TRL dropped, and the step that dropped each candidate."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hls_models.core.policy import Policy
from hls_models.core.records import Record
from hls_models.core.series import Series
from hls_models.decoding import trl


@dataclass(frozen=True)
class DroppedCandidate:
    """A candidate record, as it was at the input of the `step` that dropped it."""

    record: Record
    step: trl.Step


def find_dropped_candidates(
    policy: Policy,
    fused: Sequence[Series],
    motion: Sequence[Series],
    classes: Sequence[str],
    get_recording_id: trl.RecordingLookup = lambda _: None,
) -> list[DroppedCandidate]:
    """Return the dropped candidates in time order. A merged or moved candidate does not count as dropped."""
    records = trl.find_runs(fused, motion, classes, policy)
    unmasked_runs = trl.find_runs(fused, motion, classes, replace(policy, still_spread=0))
    dropped = _find_dropped(unmasked_runs, records, trl.Step.OFF_WRIST)
    for step, apply_step in trl.build_record_steps(fused, motion, classes, policy, get_recording_id).items():
        outputs = apply_step(records)
        if len(outputs) < len(records):
            dropped += _find_dropped(records, outputs, step)
        records = outputs
    return sorted(dropped, key=lambda candidate: candidate.record.start_ms)


def _find_dropped(inputs: Sequence[Record], outputs: Sequence[Record], step: trl.Step) -> list[DroppedCandidate]:
    by_start = sorted(outputs, key=lambda output: output.start_ms)
    starts_ms = [output.start_ms for output in by_start]
    max_ends_ms = list(itertools.accumulate((output.end_ms for output in by_start), max))

    def has_successor(record: Record) -> bool:
        nearby = by_start[bisect.bisect(max_ends_ms, record.start_ms) : bisect.bisect(starts_ms, record.end_ms)]
        return any(output.activity == record.activity and output.compute_overlap_ms(record) for output in nearby)

    retained = set(outputs)
    return [DroppedCandidate(record, step) for record in inputs if record not in retained and not has_successor(record)]
