"""The layout of a corpus: a directory of recordings per split, annotations and subjects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data_contracts.corpus.annotations import Annotation, check_no_overlaps, read_annotations
from data_contracts.corpus.metadata import CorpusMetadata, read_corpus_metadata
from data_contracts.devices.export_grouping import Export, find_exports
from data_contracts.devices.profiles import Profile
from data_contracts.devices.user_pattern import UserRule
from data_contracts.errors import OptionError, RefusedError, TableFormatError
from data_contracts.io.spreadsheet import SheetRow, read_sheet
from data_contracts.timing.timezones import Zones

SPLITS = ("train", "dev", "test")

_HLS_HAR_SPLITS = {"internal_eval": "dev", "external_test": "test"}
_ANNOTATION_NAME = re.compile("an+ot|label", re.IGNORECASE)


@dataclass(frozen=True)
class CorpusEntry:
    """One recording of a corpus. `user_id` identifies the recording, and `subject` the person."""

    export: Export[Path]
    split: str
    user_id: str
    subject: str

    @property
    def path(self) -> Path:
        return self.export.path


@dataclass(frozen=True)
class Corpus:
    """The listed recordings of a corpus, and their annotations."""

    directory: Path
    entries: Sequence[CorpusEntry]
    annotations: Sequence[Annotation]
    metadata: CorpusMetadata

    def select_splits(self, splits: Sequence[str]) -> Corpus:
        """Return a corpus with only the entries in `splits` and their annotations."""
        entries = [entry for entry in self.entries if entry.split in splits]
        user_ids = {entry.user_id for entry in entries}
        annotations = [annotation for annotation in self.annotations if annotation.user_id in user_ids]
        return replace(self, entries=entries, annotations=annotations)


def normalize_split_name(name: str) -> str:
    """Case-fold `name`, and map HLS-HAR's split names to `dev` and `test`."""
    return _HLS_HAR_SPLITS.get(name.casefold(), name.casefold())


def open_corpus(directory: Path, profiles: Sequence[Profile], zones: Zones) -> Corpus:
    """List and validate the corpus in `directory`, without reading its recordings.

    Raises:
        OptionError: If `directory` is not a directory.
        TableFormatError: If the recordings, subjects or annotations are invalid or inconsistent.
    """
    if not directory.is_dir():
        raise OptionError(f"The corpus {directory} is not a directory.")
    entries = _assign_subjects(_list_recordings(directory, profiles), directory)
    splits = {entry.split for entry in entries}
    absent_splits = set(SPLITS) - splits
    entry_by_user = _index_by_user_id(entries)
    annotations = []
    for path, split in _find_annotation_files(directory, splits):
        for annotation in read_annotations(path, zones):
            row = replace(annotation.row, cells={**annotation.row.cells, "split": annotation.row["split"] or split})
            # The annotations may include a split whose recordings were withheld.
            if (
                annotation.user_id.casefold() in entry_by_user
                or normalize_split_name(row["split"]) not in absent_splits
            ):
                annotations.append(replace(annotation, row=row))
    annotations = match_annotation_users(annotations, entries)
    check_no_overlaps(annotations)
    return Corpus(directory, entries, annotations, read_corpus_metadata(directory))


def match_annotation_users(annotations: Sequence[Annotation], entries: Sequence[CorpusEntry]) -> list[Annotation]:
    """Replace each `user_id` with that of its entry, ignoring case. Raise `TableFormatError` if none matches."""
    entry_by_user = _index_by_user_id(entries)
    matched_annotations = []
    for annotation in annotations:
        if not (entry := entry_by_user.get(annotation.user_id.casefold())):
            raise annotation.row.build_error(f"the corpus has no recording named {annotation.user_id!r}.")
        _check_split(annotation.row, entry)
        matched_annotations.append(replace(annotation, user_id=entry.user_id))
    return matched_annotations


def _index_by_user_id(entries: Sequence[CorpusEntry]) -> dict[str, CorpusEntry]:
    entry_by_user: dict[str, CorpusEntry] = {}
    for entry in entries:
        if (previous := entry_by_user.setdefault(entry.user_id.strip().casefold(), entry)) is not entry:
            cause = "are one subject in two splits" if previous.split != entry.split else "have the same user_id"
            raise TableFormatError(f"{previous.path} and {entry.path} {cause}. Remove or rename one.")
    return entry_by_user


def _check_split(row: SheetRow, entry: CorpusEntry) -> None:
    if row["split"] and normalize_split_name(row["split"]) != entry.split:
        raise row.build_error(f"the split is {row['split']}, but the recording is {entry.path}.")


def _list_recordings(directory: Path, profiles: Sequence[Profile]) -> list[CorpusEntry]:
    root = directory / "signals" if (directory / "signals").is_dir() else directory
    entries = [
        _build_entry(export, split, profiles)
        for split_directory in sorted(root.iterdir())
        if (split := normalize_split_name(split_directory.name)) in SPLITS and split_directory.is_dir()
        for export in find_exports([split_directory], profiles)
    ]
    if not entries:
        raise TableFormatError(f"The corpus {directory} has no recording in a subdirectory train, dev or test.")
    return entries


def _build_entry(export: Export[Path], split: str, profiles: Sequence[Profile]) -> CorpusEntry:
    try:
        user_id = UserRule().parse_user_id(export.path.as_posix(), profiles)
    except RefusedError as error:
        raise TableFormatError(f"{export.path} has no user_id in its name. Rename or remove the file.") from error
    return CorpusEntry(export, split, user_id, subject=user_id)


def _assign_subjects(entries: Sequence[CorpusEntry], directory: Path) -> list[CorpusEntry]:
    entry_by_user = _index_by_user_id(entries)
    path = _find_sheet(directory, "recordings")
    rows = read_sheet(path, ["user_id", "subject"], ["split"]) if path else []
    first_entry_by_subject: dict[str, CorpusEntry] = {}
    subject_by_user: dict[str, str] = {}
    for row in rows:
        if not (entry := entry_by_user.get(row["user_id"].casefold())):
            continue
        _check_split(row, entry)
        subject = row["subject"]
        first_entry = first_entry_by_subject.setdefault(subject.casefold(), replace(entry, subject=subject))
        if first_entry.split != entry.split:
            raise row.build_error(f"the subject {subject} is in two splits, {first_entry.split} and {entry.split}.")
        if subject_by_user.setdefault(entry.user_id, first_entry.subject) != first_entry.subject:
            raise row.build_error(f"{entry.user_id} already has the subject {subject_by_user[entry.user_id]}.")
    if rows and (unlisted_paths := [entry.path for entry in entries if entry.user_id not in subject_by_user]):
        raise TableFormatError(
            f"{path} has no row for {unlisted_paths[0]}. Add one, or remove the file if it is not a recording."
        )
    return [replace(entry, subject=subject_by_user.get(entry.user_id, entry.user_id)) for entry in entries]


def _find_annotation_files(directory: Path, splits: set[str]) -> list[tuple[Path, str]]:
    """Return each annotation file with the split in its name, which is empty for a file of all splits."""
    if combined_path := _find_sheet(directory, "annotations"):
        return [(combined_path, "")]
    files = [
        (path, name)
        for name in (*SPLITS, *_HLS_HAR_SPLITS)
        if (path := _find_sheet(directory / "annotations", f"{name}_annotations"))
    ]
    if not files:
        # Ignoring a misnamed file would make all of its annotated time background.
        if misnamed_paths := sorted(path for path in directory.glob("*") if _ANNOTATION_NAME.search(path.name)):
            raise TableFormatError(
                f"The corpus {directory} has no annotations.csv or annotations.xlsx, but it has "
                f"{misnamed_paths[0].name}. Rename it, or remove it if the corpus has no annotations."
            )
        return []
    if missing_split := min(splits - {normalize_split_name(name) for _, name in files}, default=None):
        names = [name for name in (*SPLITS, *_HLS_HAR_SPLITS) if normalize_split_name(name) == missing_split]
        raise TableFormatError(
            f"{directory / 'annotations'} has no {names[-1]}_annotations.csv, so all of {missing_split} would count "
            "as background. Add the file, or remove that split."
        )
    return files


def _find_sheet(directory: Path, stem: str) -> Path | None:
    paths = sorted(path for path in directory.glob("*") if path.name.casefold() in (f"{stem}.csv", f"{stem}.xlsx"))
    if len(paths) > 1:
        raise TableFormatError(f"Both {paths[0]} and {paths[1]} exist. Keep one.")
    return paths[0] if paths else None
