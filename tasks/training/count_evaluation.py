"""`evaluate`: the step and repetition counters, against the annotations that have those columns."""

import math
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from data_contracts.corpus.annotations import Annotation
from hls_models import Series, count_repetitions, count_steps
from hls_models.labelled import Labelled

_COUNTERS = {"steps": count_steps, "repetitions": count_repetitions}
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0{1,2})?")  # A data frame writes 10.0 if its column has an empty cell.


@dataclass(frozen=True)
class CountComparison:
    """The annotated and the computed count in one interval."""

    expected: int
    actual: int
    hours: float  # With samples.

    @property
    def absolute_error(self) -> int:
        return abs(self.actual - self.expected)


@dataclass(frozen=True)
class StepScores:
    """The error in the intervals with steps, and the false steps in those with 0. None if there is no such interval."""

    intervals: int
    mean_absolute_error_percent: float | None
    zero_step_hours: float
    false_steps_per_hour: float | None


@dataclass(frozen=True)
class RepetitionScores:
    """The shares of sets that are counted exactly and within one, and the mean error in repetitions."""

    sets: int
    exact: float
    within_one: float
    mean_absolute_error: float


@dataclass(frozen=True)
class CountEvaluation:
    """Collects comparisons by annotation column, one recording at a time."""

    comparisons: dict[str, list[CountComparison]] = field(default_factory=dict)

    def add_recording(self, recording: Labelled, annotations: Sequence[Annotation]) -> None:
        """Count in each of `annotations` that belongs to `recording` and has a count, whatever its class.

        Raises:
            TableFormatError: If a count is not a whole number, or its interval has no sample.
        """
        for annotation in (annotation for annotation in annotations if annotation.user_id == recording.name):
            for column, count in _COUNTERS.items():
                if annotation.row[column]:
                    expected = _parse_count(annotation, column)
                    pieces = _slice_stretches(recording.stretches, annotation)
                    hours = sum(len(piece) * piece.step_ms for piece in pieces) / 3_600_000
                    comparison = CountComparison(expected, sum(map(count, pieces)), hours)
                    self.comparisons.setdefault(column, []).append(comparison)

    def to_json(self) -> dict[str, object]:
        """Return the scores under the keys `steps` and `repetitions`, each only if it is annotated."""
        scores: dict[str, object] = {}
        if rows := self.comparisons.get("steps"):
            scores["steps"] = asdict(_score_steps(rows))
        if rows := self.comparisons.get("repetitions"):
            scores["repetitions"] = asdict(_score_repetitions(rows))
        return scores

    def format_lines(self) -> Iterator[str]:
        """Yield the scores as lines of `evaluate`'s text output."""
        steps = _score_steps(self.comparisons.get("steps", []))
        if steps.intervals:
            yield f"Step error      {steps.mean_absolute_error_percent:.1f}% in {steps.intervals} intervals"
        if steps.zero_step_hours:
            yield f"False steps     {steps.false_steps_per_hour:.1f} per hour in {steps.zero_step_hours:.2f} h"
        if rows := self.comparisons.get("repetitions"):
            scores = _score_repetitions(rows)
            yield f"Repetitions     {scores.within_one:.1%} of {scores.sets} sets within one; {scores.exact:.1%} exact"


def _parse_count(annotation: Annotation, column: str) -> int:
    if not (match := _WHOLE_NUMBER.fullmatch(annotation.row[column])):
        raise annotation.row.build_error(f"{column} is {annotation.row[column]!r}; expected a whole number from 0.")
    return int(match[1])


def _slice_stretches(stretches: Sequence[Series], annotation: Annotation) -> list[Series]:
    pieces = []
    for stretch in stretches:
        start, end = (
            max(math.ceil((time_ms - stretch.start_ms) / stretch.step_ms), 0)
            for time_ms in (annotation.start_ms, annotation.end_ms)
        )
        if len(values := stretch.values[start:end]):
            pieces.append(Series(values, stretch.start_ms + start * stretch.step_ms))
    if not pieces:
        raise annotation.row.build_error(
            "the interval has a count but no sample. Check the user, the zone and the unit."
        )
    return pieces


def _score_steps(comparisons: Sequence[CountComparison]) -> StepScores:
    errors_percent = [100 * row.absolute_error / row.expected for row in comparisons if row.expected]
    zero_step_hours = sum(row.hours for row in comparisons if not row.expected)
    false_step_count = sum(row.actual for row in comparisons if not row.expected)
    return StepScores(
        intervals=len(errors_percent),
        mean_absolute_error_percent=statistics.fmean(errors_percent) if errors_percent else None,
        zero_step_hours=zero_step_hours,
        false_steps_per_hour=false_step_count / zero_step_hours if zero_step_hours else None,
    )


def _score_repetitions(comparisons: Sequence[CountComparison]) -> RepetitionScores:
    errors = [row.absolute_error for row in comparisons]
    return RepetitionScores(
        sets=len(errors),
        exact=errors.count(0) / len(errors),
        within_one=sum(1 for error in errors if error <= 1) / len(errors),
        mean_absolute_error=statistics.fmean(errors),
    )
