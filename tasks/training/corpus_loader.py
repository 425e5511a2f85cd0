"""From corpora on disk to labelled recordings, through the same reader and contracts as the flows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from data_contracts.corpus.annotations import (
    Annotation,
    check_known_classes,
    normalize_class_key,
    normalize_class_names,
)
from data_contracts.corpus.layout import Corpus, CorpusEntry
from data_contracts.errors import OptionError, RefusedError, TableFormatError
from data_contracts.quality.recording_contracts import ModelRequirements
from data_contracts.timing.unix_time import from_unix_ms
from hls_models import Bundle, Record, Series
from hls_models.labelled import Labelled
from tasks.config.reader_config import ReaderConfig
from tasks.execution.progress import track_progress
from tasks.sources.stretches import build_validated_stretches

_TOLERANCE_MS = 1000  # People round times to the second.


@dataclass(frozen=True)
class Loader:
    """Reads corpora, and collects the recordings that it rejects in `rejections`."""

    reader: ReaderConfig
    requirements: ModelRequirements
    classes: Sequence[str]
    others_are_background: bool  # Otherwise an annotation of another class is an error.
    rejections: list[str] = field(default_factory=list)

    def load(self, corpora: Sequence[Corpus]) -> Iterator[Labelled]:
        """Yield the valid recordings. Raises `TableFormatError` if all those of a corpus are rejected."""
        for corpus, annotations in [(corpus, self._select_annotations(corpus)) for corpus in corpora]:
            start_index = len(self.rejections)
            for entry in track_progress(corpus.entries, f"Read {corpus.directory.name}"):
                try:
                    yield self._load_entry(corpus, entry, [row for row in annotations if row.user_id == entry.user_id])
                except RefusedError as error:
                    self.rejections.append(f"{entry.path}: {error}")
            rejections = self.rejections[start_index:]
            if corpus.entries and len(rejections) == len(corpus.entries):
                splits = " or ".join(sorted({entry.split for entry in corpus.entries}))
                lines = [f"{corpus.directory} has no usable recording in {splits}.", *rejections[:5]]
                raise TableFormatError("\n  ".join(lines))

    def _select_annotations(self, corpus: Corpus) -> list[Annotation]:
        annotations = normalize_class_names(corpus.annotations, self.classes)
        if not self.others_are_background:
            check_known_classes(annotations, self.classes)
        return [
            annotation for annotation in annotations if annotation.category in self.classes or annotation.is_unknown
        ]

    def _load_entry(self, corpus: Corpus, entry: CorpusEntry, annotations: Sequence[Annotation]) -> Labelled:
        parsed = replace(self.reader, start=None).read_export(entry.export, entry.user_id)
        stretches = build_validated_stretches(parsed, self.requirements)
        min_start_ms = stretches[0].start_ms - _TOLERANCE_MS
        max_end_ms = stretches[-1].last_ms + _TOLERANCE_MS
        for annotation in annotations:
            if annotation.start_ms < min_start_ms or annotation.end_ms > max_end_ms:
                raise build_out_of_range_error(annotation, stretches)
        name_by_key = {normalize_class_key(name): name for name in self.classes}
        unannotated_keys = map(normalize_class_key, corpus.metadata.unannotated_classes)
        # `others_are_background` turns annotations into background, where their classes do occur.
        has_all_annotations = len(annotations) == sum(row.user_id == entry.user_id for row in corpus.annotations)
        return Labelled(
            name=entry.user_id,
            subject=entry.subject,
            stretches=stretches,
            truth=build_records([annotation for annotation in annotations if not annotation.is_unknown]),
            source_rate_hz=parsed.measures.lowest_rate_hz,
            corpus=corpus.directory.resolve().name,
            unannotated_classes=[name_by_key.get(key, key) for key in unannotated_keys],
            unknown=build_records([annotation for annotation in annotations if annotation.is_unknown]),
            is_fully_annotated=corpus.metadata.is_fully_annotated and has_all_annotations,
        )


def select_splits(corpora: Sequence[Corpus], splits: Sequence[str]) -> list[Corpus]:
    """Limit each corpus to `splits`. Raises `TableFormatError` if no recording is left."""
    parts = [corpus.select_splits(splits) for corpus in corpora]
    if not any(part.entries for part in parts):
        raise TableFormatError(f"The corpus {corpora[0].directory} has no recording in {' or '.join(splits)}.")
    return parts


def resolve_classes(names: Sequence[str] | None, bundle: Bundle) -> list[str]:
    """Return `names` in the spelling of `bundle`; by default, all its classes."""
    by_key = {normalize_class_key(name): name for name in bundle.classes}
    if unknown := [name for name in names or () if normalize_class_key(name) not in by_key]:
        raise OptionError(f"--classes lists {', '.join(unknown)}, but the model has {', '.join(bundle.classes)}.")
    return [by_key[normalize_class_key(name)] for name in names or bundle.classes]


def build_records(annotations: Sequence[Annotation]) -> list[Record]:
    ordered = sorted(annotations, key=lambda annotation: annotation.start_ms)
    return [Record(annotation.category, annotation.start_ms, annotation.end_ms) for annotation in ordered]


def build_out_of_range_error(annotation: Annotation, stretches: Sequence[Series]) -> TableFormatError:
    first_ms = stretches[0].start_ms
    last_ms = stretches[-1].last_ms
    return annotation.row.build_error(
        f"the interval lies outside its recording, which runs from "
        f"{from_unix_ms(first_ms):%Y-%m-%d %H:%M:%S} to "
        f"{from_unix_ms(last_ms):%Y-%m-%d %H:%M:%S} UTC ({first_ms} to {last_ms}). "
        "Check the user, the zone and the unit."
    )
