"""`evaluate`: a model's records, or those in a file, against a corpus's annotations."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from data_contracts.corpus.annotations import (
    Annotation,
    list_annotated_classes,
    normalize_class_key,
    normalize_class_names,
    read_annotations,
)
from data_contracts.corpus.layout import SPLITS, Corpus, match_annotation_users, normalize_split_name, open_corpus
from data_contracts.errors import OptionError
from data_contracts.quality.recording_contracts import ModelRequirements
from data_contracts.timing.timezones import Zones
from hls_models import Record, Runtime, segment
from hls_models.core.records import OTHER_EXERCISE
from hls_models.evaluation.metrics import Comparison, Scores, compare_recording, compute_scores
from hls_models.labelled import Labelled
from tasks.config.model_selection import get_requirements, resolve_model
from tasks.config.options import Options
from tasks.config.reader_config import resolve_reader_config
from tasks.lake.layout import Lake
from tasks.serving.csv_escaping import unescape_formula
from tasks.storage.filesystem import parse_path
from tasks.timeline.intervals import Interval
from tasks.training.corpus_loader import Loader, build_out_of_range_error, build_records, resolve_classes, select_splits
from tasks.training.count_evaluation import CountEvaluation

_NO_REQUIREMENTS = ModelRequirements(lowest_rate_hz=0, min_stretch_s=0, requires_gyroscope=False)


@dataclass(frozen=True)
class ScoredRecording:
    """One recording's predicted records, matched with its annotations."""

    name: str
    interval: Interval
    comparison: Comparison
    other_exercise_count: int = 0  # Predicted records of that class, if it is not scored.

    @classmethod
    def from_predictions(cls, recording: Labelled, predicted: Sequence[Record], scores_other_exercise: bool) -> Self:
        interval = Interval(recording.stretches[0].start_ms, recording.stretches[-1].last_ms)
        scored = [record for record in predicted if scores_other_exercise or record.activity != OTHER_EXERCISE]
        return cls(recording.name, interval, compare_recording(scored, recording), len(predicted) - len(scored))


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`."""

    recordings: Sequence[ScoredRecording]
    rejections: Sequence[str]  # These recordings are not scored.
    fitted_subjects: Sequence[str] = ()  # Scored subjects that leak from training.
    calibrated_subjects: Sequence[str] = ()  # Scored subjects that leak from calibration.
    model_id: str | None = None
    counts: CountEvaluation = field(default_factory=CountEvaluation)

    @property
    def other_exercise_count(self) -> int:
        return sum(recording.other_exercise_count for recording in self.recordings)

    @cached_property
    def scores(self) -> Scores:
        return compute_scores([recording.comparison for recording in self.recordings])


def evaluate_model(
    directory: str, split: str, classes: Sequence[str] | None, options: Options, lake: Lake
) -> Evaluation:
    """Score the model of `options`, or else that of `lake`, on one split of the corpus in `directory`."""
    reader = resolve_reader_config(options)
    bundle, policy = resolve_model(options, lake)
    runtime = Runtime.choose(options.device, options.precision)
    loader = Loader(reader, get_requirements(bundle), resolve_classes(classes, bundle), bool(classes))
    corpus = open_corpus(parse_path(directory), reader.profiles, reader.zones)
    scores_other_exercise = _annotates_other_exercise(corpus)
    scored = []
    fitted = set()
    calibrated = set()
    counts = CountEvaluation()
    for recording in loader.load(select_splits([corpus], _parse_splits(split))):
        records = segment(recording.stretches, bundle, policy, runtime)
        records = [record for record in records if record.activity in loader.classes]
        scored.append(ScoredRecording.from_predictions(recording, records, scores_other_exercise))
        counts.add_recording(recording, corpus.annotations)
        if (fingerprint := recording.fingerprint) in bundle.card.fitted:
            fitted.add(recording.subject)
        elif fingerprint in bundle.card.calibrated:
            calibrated.add(recording.subject)
    return Evaluation(scored, loader.rejections, sorted(fitted), sorted(calibrated), bundle.model_id, counts)


def evaluate_predictions(
    directory: str, split: str, classes: Sequence[str] | None, predictions: str, options: Options
) -> Evaluation:
    """Score the file `predictions`. A class that the corpus lacks is a false positive; other splits are ignored."""
    reader = resolve_reader_config(options)
    corpus = open_corpus(parse_path(directory), reader.profiles, reader.zones)
    predicted = match_annotation_users(_read_predictions(parse_path(predictions), reader.zones), corpus.entries)
    (corpus_split,) = select_splits([corpus], _parse_splits(split))
    class_keys = {normalize_class_key(row.category) for row in (*corpus.annotations, *predicted)}
    if unknown := [name for name in classes or () if normalize_class_key(name) not in class_keys]:
        raise OptionError(f"--classes lists {', '.join(unknown)}, which is neither annotated nor predicted.")
    loader = Loader(
        reader, _NO_REQUIREMENTS, classes or list_annotated_classes(corpus_split.annotations), bool(classes)
    )
    unannotated_keys = map(normalize_class_key, corpus.metadata.unannotated_classes)
    predicted = normalize_class_names(predicted, [*unannotated_keys, OTHER_EXERCISE, *loader.classes])
    predicted = [row for row in predicted if not classes or row.category in classes]
    scores_other_exercise = _annotates_other_exercise(corpus)
    scored = [
        ScoredRecording.from_predictions(recording, _select_predictions(recording, predicted), scores_other_exercise)
        for recording in loader.load([corpus_split])
    ]
    return Evaluation(scored, loader.rejections)


def _annotates_other_exercise(corpus: Corpus) -> bool:
    """Otherwise the corpus's background may include exercise, for which `other_exercise` is no error."""
    return any(normalize_class_key(annotation.category) == OTHER_EXERCISE for annotation in corpus.annotations)


def _read_predictions(path: Path, zones: Zones) -> list[Annotation]:
    rows = [row for row in read_annotations(path, zones) if normalize_class_key(row.category) != "background"]
    rows = [row for row in rows if not row.is_unknown]
    if path.suffix.lower() == ".xlsx":  # Workbook cells are typed, so they are not escaped.
        return rows
    return [
        replace(row, user_id=unescape_formula(row.user_id), category=unescape_formula(row.category)) for row in rows
    ]


def _select_predictions(recording: Labelled, predictions: Sequence[Annotation]) -> list[Record]:
    rows = [row for row in predictions if row.user_id == recording.name]
    for row in rows:
        # Another program's records may extend past the recording. With no overlap, the unit or the zone is wrong.
        if row.end_ms < recording.stretches[0].start_ms or row.start_ms > recording.stretches[-1].last_ms:
            raise build_out_of_range_error(row, recording.stretches)
    return build_records(rows)


def _parse_splits(option: str) -> Sequence[str]:
    if normalize_split_name(option) not in (*SPLITS, "all"):
        raise OptionError(f"--split is {option!r}. Give {', '.join(SPLITS)} or all.")
    return SPLITS if normalize_split_name(option) == "all" else [normalize_split_name(option)]
