"""Classification of unmatched records by error type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hls_models.core.records import Record
from hls_models.evaluation.metrics import Comparison

ErrorType = Literal["missed", "false", "split", "merged", "wrong class"]


@dataclass(frozen=True)
class PredictionError:
    """One error, and the annotated and predicted records that it involves."""

    kind: ErrorType
    true: Sequence[Record]
    predicted: Sequence[Record]

    @property
    def start_ms(self) -> int:
        return min(record.start_ms for record in (*self.true, *self.predicted))


def classify_errors(comparison: Comparison) -> list[PredictionError]:
    """Return the errors in time order. Every false or missed record belongs to at least one error."""
    truth = comparison.truth
    predicted = comparison.predicted
    errors: list[PredictionError] = []
    for true in truth:
        if len(parts := _find_parts(true, predicted)) > 1:
            errors.append(PredictionError("split", [true], parts))
    for record in predicted:
        if len(parts := _find_parts(record, truth)) > 1:
            errors.append(PredictionError("merged", parts, [record]))
    for true in _find_unclassified(comparison.missed, errors):
        confused = [record for record in predicted if record.activity != true.activity]
        confused = [record for record in confused if record.compute_overlap_ms(true)]
        if 2 * sum(map(true.compute_overlap_ms, confused)) > true.end_ms - true.start_ms:
            errors.append(PredictionError("wrong class", [true], confused))
    for false in _find_unclassified(comparison.false, errors):
        if covering := [true for true in truth if true.activity != false.activity and _covers_majority(true, false)]:
            errors.append(PredictionError("wrong class", covering, [false]))
    errors += [PredictionError("missed", [true], []) for true in _find_unclassified(comparison.missed, errors)]
    errors += [PredictionError("false", [], [false]) for false in _find_unclassified(comparison.false, errors)]
    return sorted(errors, key=lambda error: error.start_ms)


def _find_parts(outer: Record, records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.activity == outer.activity and _covers_majority(outer, record)]


def _covers_majority(outer: Record, inner: Record) -> bool:
    return 2 * outer.compute_overlap_ms(inner) > inner.end_ms - inner.start_ms


def _find_unclassified(records: Sequence[Record], errors: Sequence[PredictionError]) -> list[Record]:
    classified_ids = {id(record) for error in errors for record in (*error.true, *error.predicted)}
    return [record for record in records if id(record) not in classified_ids]
