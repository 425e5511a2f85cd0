"""`train` and `calibrate`: from corpora to a bundle on disk."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from data_contracts.corpus.annotations import list_annotated_classes, normalize_class_key
from data_contracts.corpus.layout import Corpus, CorpusEntry, open_corpus
from data_contracts.errors import OptionError, TableFormatError
from data_contracts.io.text import read_text_file
from data_contracts.quality.recording_contracts import ModelRequirements
from hls_models import Bundle, Runtime
from hls_models.core.records import OTHER_EXERCISE
from hls_models.labelled import Labelled, list_classes, list_classes_without_gyroscope
from hls_models.training.job import Session
from hls_models.training.recipes.stream_adaptation import Retention, check_adaptable
from hls_models.training.search_space import MAX_MERGE_GAP_S
from hls_models.training.train import (
    Plan,
    adapt_bundle,
    compute_min_rate_hz,
    recalibrate_bundle,
    split_subjects,
    train,
    train_out_of_fold,
)
from tasks.config.model_selection import get_requirements, resolve_model
from tasks.config.options import Options
from tasks.config.reader_config import ReaderConfig, resolve_reader_config
from tasks.execution.progress import track_progress
from tasks.lake.layout import Lake
from tasks.storage.filesystem import parse_path
from tasks.training.bundle_output import (
    TrainingResult,
    finish_bundle,
    get_checkpoint_directory,
    validate_output_directory,
    write_bundle,
)
from tasks.training.corpus_loader import Loader, resolve_classes, select_splits
from tasks.training.model_card import format_command, format_credits

TRAINING_NEEDS = ModelRequirements(lowest_rate_hz=10, min_stretch_s=3, requires_gyroscope=False)
_VALIDATION_FOLD_COUNT = 5  # Without a dev split, one fold of the subjects is held out.


class TrainingOptions(BaseModel, extra="forbid"):
    """The options of `train` and `calibrate`, by their flag names."""

    arch: Literal["stream", "cnn-bilstm"] = "stream"
    classes: list[str] | None = None
    axes: Literal["auto", "any", "fixed"] = "auto"
    folds: int | None = Field(default=None, ge=2)
    steps: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    max_merge_gap: float = Field(default=MAX_MERGE_GAP_S, ge=0, allow_inf_nan=False)
    notes: str | None = None
    from_model: str | None = None  # `--from`


def parse_training_options(**arguments: object) -> TrainingOptions:
    """Validate a command's or a flow's arguments. One that is None was not given, and an unknown name is an error."""
    try:
        return TrainingOptions.model_validate({name: value for name, value in arguments.items() if value is not None})
    except ValidationError as error:
        raise OptionError.from_validation_error("An option", error) from error


def train_bundle(directories: Sequence[str], out: str, training: TrainingOptions, options: Options) -> TrainingResult:
    """Train on the corpora in `directories`, and write a bundle to `out`. The same call resumes from checkpoints."""
    output_directory = validate_output_directory(out)
    reader = resolve_reader_config(options)
    base = _load_base_bundle(training)
    if training.arch != "stream" and training.axes == "any":
        raise OptionError(f"{training.arch} always reads the device's axes. Only stream has --axes any.")
    notes = read_text_file(parse_path(training.notes)).strip() if training.notes else ""
    corpora = _open_corpora(directories, reader)
    plan = Plan(training.arch, training.axes, training.seed, training.steps, training.max_merge_gap)
    session = Session(Runtime.choose(options.device).device, get_checkpoint_directory(output_directory), track_progress)
    fitted_splits = ["train", "dev"] if training.folds else ["train"]
    classes = _select_classes(corpora, fitted_splits, training.classes, base.classes if base else [OTHER_EXERCISE])
    requirements = (
        get_requirements(base) if base else replace(TRAINING_NEEDS, requires_gyroscope=plan.requires_gyroscope)
    )
    loader = Loader(reader, requirements, classes, others_are_background=bool(training.classes))
    training_set = list(loader.load(select_splits(corpora, fitted_splits)))
    if missing := [name for name in classes if name not in list_classes(training_set)]:
        raise TableFormatError(
            "\n  ".join([f"Every recording with the class {missing[0]} was rejected.", *loader.rejections[:5]])
        )

    dev_corpora = [corpus.select_splits(["dev"]) for corpus in corpora]
    notices: list[str] = []
    if base:
        if not training.classes:
            loader = replace(loader, classes=[*classes, *base.classes])
        bundle, retention = adapt_bundle(base, training_set, list(loader.load(dev_corpora)), plan, session)
        notices = _format_retention(retention)
    elif training.folds:
        bundle = train_out_of_fold(training_set, training.folds, plan, session)
    else:
        lowest_rate_hz = compute_min_rate_hz(training_set, plan)
        loader = replace(loader, requirements=replace(loader.requirements, lowest_rate_hz=lowest_rate_hz))
        validation_set = list(loader.load(dev_corpora))
        if not any(recording.truth for recording in validation_set):
            training_set, validation_set, notices = _split_validation_subjects(training_set)
        bundle = train(training_set, validation_set, plan, session)

    bundle = _append_command(_describe_provenance(bundle, base, corpora, notes), "train", corpora, training)
    finish_bundle(bundle, output_directory)
    notices = [*_summarize_annotations(training_set), *_describe_missing_gyroscope(training_set, base), *notices]
    return TrainingResult(out, loader.rejections, notices, bundle.card, bundle.model_id)


def calibrate_bundle(
    directories: Sequence[str], out: str, training: TrainingOptions, options: Options, lake: Lake
) -> TrainingResult:
    """Calibrate a policy, and write a bundle to `out`. Of `training`, only `classes` and `max_merge_gap` apply."""
    output_directory = validate_output_directory(out)
    reader = resolve_reader_config(options)
    bundle, policy = resolve_model(options, lake)
    corpora = _open_corpora(directories, reader)
    loader = Loader(reader, get_requirements(bundle), resolve_classes(training.classes, bundle), bool(training.classes))
    recordings = list(loader.load(select_splits(corpora, ["dev"])))
    fitted_subjects = {recording.subject for recording in recordings if recording.fingerprint in bundle.card.fitted}
    if not (validation_set := [recording for recording in recordings if recording.subject not in fitted_subjects]):
        raise TableFormatError(
            "The model was fitted on every subject in dev. Calibrate on people whom it has not seen."
        )
    session = Session(Runtime.choose(options.device).device, track=track_progress)
    plan = Plan(max_merge_gap_s=training.max_merge_gap)
    bundle = recalibrate_bundle(replace(bundle, policy=policy), validation_set, loader.classes, plan, session)
    write_bundle(_append_command(bundle, "calibrate", corpora, training), output_directory)
    notices = (
        [f"Left out, since the model was fitted on them: {', '.join(sorted(fitted_subjects))}."]
        if fitted_subjects
        else []
    )
    return TrainingResult(out, loader.rejections, notices, bundle.card, bundle.model_id)


def _load_base_bundle(training: TrainingOptions) -> Bundle | None:
    if not training.from_model:
        return None
    if conflicts := sorted({"arch", "axes", "folds"} & set(training.model_dump(exclude_defaults=True))):
        raise OptionError(f"--from keeps the model's network and policy, so --{conflicts[0]} cannot go with it.")
    base, _ = resolve_model(Options(model=training.from_model))
    check_adaptable(base)
    return base


def _select_classes(
    corpora: Sequence[Corpus], splits: Sequence[str], names: Sequence[str] | None, known_classes: Sequence[str]
) -> list[str]:
    """Return `names`, by default the classes annotated in `splits`. One in `known_classes` takes that spelling."""
    annotations = [row for corpus in corpora for row in corpus.select_splits(splits).annotations if not row.is_unknown]
    annotated_keys = {normalize_class_key(row.category) for row in annotations}
    if unknown := [name for name in names or () if normalize_class_key(name) not in annotated_keys]:
        raise OptionError(
            f"--classes lists {', '.join(unknown)}, which no annotation of the training data has. "
            f"They have {', '.join(sorted({row.category for row in annotations}))}."
        )
    name_by_key = {normalize_class_key(name): name for name in known_classes}
    return [name_by_key.get(normalize_class_key(name), name) for name in names or list_annotated_classes(annotations)]


def _describe_provenance(bundle: Bundle, base: Bundle | None, corpora: Sequence[Corpus], notes: str) -> Bundle:
    names = ", ".join(corpus.directory.resolve().name for corpus in corpora)
    training_data = f"{names}: {bundle.card.training_data}."
    if base:
        training_data += f" Adapted from the model {base.model_id}, of {base.card.training_data}"
    base_notes = [f"Notes of the model {base.model_id}:", base.card.notes] if base and base.card.notes else []
    all_notes = "\n".join([*format_credits(corpora), *notes.splitlines(), *base_notes])
    return replace(bundle, card=replace(bundle.card, training_data=training_data, notes=all_notes))


def _format_retention(retention: Mapping[str, Retention]) -> list[str]:
    return [
        "Retention of the old classes, as F1 per second on held-out windows of the model's rehearsal memory:",
        *(
            f"  {name}: {scores.f1_before:.3f} before, {scores.f1_after:.3f} after"
            for name, scores in retention.items()
        ),
    ]


def _describe_missing_gyroscope(recordings: Sequence[Labelled], base: Bundle | None) -> list[str]:
    classes = [name for name in list_classes_without_gyroscope(recordings) if not base or name not in base.classes]
    consequence = "may miss it in a recording with one" if base else "ignores the gyroscope"
    return [f"No recording of {', '.join(classes)} has a gyroscope, so the model {consequence}."] if classes else []


def _open_corpora(directories: Sequence[str], reader: ReaderConfig) -> list[Corpus]:
    """Subject names are case-insensitive and global, because corpora may share people."""
    distinct = {parse_path(directory).resolve(): parse_path(directory) for directory in directories}
    corpora = [open_corpus(directory, reader.profiles, reader.zones) for directory in distinct.values()]
    entry_by_subject = {entry.subject.casefold(): entry for corpus in reversed(corpora) for entry in corpus.entries}

    def normalize_subject(entry: CorpusEntry) -> CorpusEntry:
        if (canonical := entry_by_subject[entry.subject.casefold()]).split != entry.split:
            raise TableFormatError(
                f"The subject {entry.subject} is in two splits: {canonical.path} and {entry.path}. "
                "If those are two people, name them apart in recordings.csv."
            )
        return replace(entry, subject=canonical.subject)

    return [replace(corpus, entries=list(map(normalize_subject, corpus.entries))) for corpus in corpora]


def _summarize_annotations(recordings: Sequence[Labelled]) -> list[str]:
    """Count the bouts per class, which reveals mistakes in the annotations."""
    bouts = Counter(record.activity for recording in recordings for record in recording.truth)
    unannotated = [recording.name for recording in recordings if not (recording.truth or recording.unknown)]
    return [
        f"Fitted on these bouts: {', '.join(f'{name} {count}' for name, count in sorted(bouts.items())) or 'none'}.",
        *(
            [f"{len(unannotated)} recordings, such as {unannotated[0]}, have no annotation and are all background."]
            if unannotated
            else []
        ),
    ]


def _split_validation_subjects(recordings: list[Labelled]) -> tuple[list[Labelled], list[Labelled], list[str]]:
    """Hold out the first fold of subjects that leaves every class in the training set."""
    folds = min(_VALIDATION_FOLD_COUNT, len({recording.subject for recording in recordings}))
    for index in range(folds if folds > 1 else 0):
        training_set, validation_set = split_subjects(recordings, folds, index)
        if list_classes(validation_set) and list_classes(training_set) == list_classes(recordings):
            subjects = ", ".join(sorted({recording.subject for recording in validation_set}))
            return (
                training_set,
                validation_set,
                [f"No annotated dev split, so these subjects were held out: {subjects}."],
            )
    return recordings, [], ["No subject could be held out, so the policy is not calibrated and accuracy not measured."]


def _append_command(bundle: Bundle, verb: str, corpora: Sequence[Corpus], training: TrainingOptions) -> Bundle:
    options = training.model_dump(exclude_defaults=True)
    if training.classes:
        options["classes"] = ",".join(training.classes)
    if training.notes:
        options["notes"] = Path(training.notes).name
    if from_model := options.pop("from_model", None):
        options["from"] = Path(from_model).name
    command = format_command([verb, *(corpus.directory.resolve().name for corpus in corpora)], options)
    return replace(bundle, card=replace(bundle.card, commands=[*bundle.card.commands, command]))
