"""`gestures train`: from a file of labelled sequences to a bundle."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data_contracts.corpus.annotations import normalize_class_key
from data_contracts.errors import OptionError, TableFormatError
from hls_models import Runtime
from hls_models.core.bundle import ModelCard
from hls_models.gestures.ensemble import GestureTaskSpec
from hls_models.gestures.presets import PRESETS
from hls_models.gestures.training.train import FOLD_COUNT, TrainingSet, train_ensemble
from hls_models.training.job import Session
from tasks.config.options import Options
from tasks.execution.progress import track_progress
from tasks.gestures.loading import OrientationCorrections, SequenceFeatures, load_standalone_file
from tasks.storage.filesystem import parse_path
from tasks.training.bundle_output import (
    TrainingResult,
    finish_bundle,
    get_checkpoint_directory,
    validate_output_directory,
)
from tasks.training.model_card import format_command

_IS_TARGET = {"target": True, "nontarget": False}


def train_gestures(
    data: str,
    out: str,
    options: Options,
    *,
    demographics: str | None,
    upside_down: Sequence[str],
    rate_hz: float,
    preset: str,
    seed: int,
) -> TrainingResult:
    """Train an ensemble on the file `data`, and write a bundle to `out`. The same call resumes from checkpoints."""
    output_directory = validate_output_directory(out)
    device = Runtime.choose(options.device).device
    corrections = OrientationCorrections.from_options(demographics, upside_down)
    loaded = load_standalone_file(data, corrections, rate_hz, require_labels=True)
    sequences = loaded.sequences
    subjects = [sequence.subject for sequence in loaded.sequences]
    if unknown := set(upside_down) - set(subjects):
        raise OptionError(f"--upside-down names {min(unknown)}, of whom {data} has no usable sequence.")
    classes = sorted(
        {normalize_class_key(sequence.gesture): sequence.gesture for sequence in reversed(sequences)}.values()
    )
    task = GestureTaskSpec(
        classes, _list_target_classes(sequences, classes), rate_hz, uses_handedness=bool(demographics)
    )
    examples = TrainingSet.from_sequences(
        [sequence.features for sequence in sequences], encode_labels(sequences, classes), subjects, FOLD_COUNT, seed
    )
    trained = train_ensemble(
        examples,
        task,
        PRESETS[preset],
        Session(device, get_checkpoint_directory(output_directory), track_progress),
        seed,
    )

    accuracy = {}
    for sensors, validation in reversed(list(trained.validations.items())):
        accuracy[f"{sensors.key}/ensemble"] = round(validation.ensemble, 4)
        accuracy[f"{sensors.key}/best_member"] = round(validation.best_member, 4)
    demographics_name = parse_path(demographics).name if demographics else None
    flags = {"preset": preset, "rate": f"{rate_hz:g}", "seed": seed, "demographics": demographics_name}
    command = format_command(["gestures", "train", parse_path(data).name], flags)
    metric = "Macro F1" if task.targets is None else "The mean of binary and macro F1"
    card = ModelCard(
        f"{parse_path(data).name}: {len(sequences)} sequences of {len(set(subjects))} subjects.",
        accuracy,
        f"{metric}, by sensors, on subjects that neither the networks nor hill climbing saw.",
        [command],
        fitted=sorted({compute_fingerprint(sequence) for sequence in sequences}),
    )
    bundle = trained.ensemble.to_bundle(card)
    finish_bundle(bundle, output_directory)
    notices = [card.training_data, card.scored_on, *(f"  {name}: {value}" for name, value in accuracy.items())]
    if examples.sensors.max() > (used := max(trained.validations)):
        notices.append(f"The model reads {used.key} only: some gesture, or all but one fold, lacks the other sensors.")
    return TrainingResult(out, list(map(str, loaded.rejections)), notices, replace(card, accuracy={}), bundle.model_id)


def encode_labels(sequences: Sequence[SequenceFeatures], classes: Sequence[str]) -> np.typing.NDArray[np.intp]:
    """Return the index in `classes` of the gesture of every sequence."""
    indices = {normalize_class_key(name): index for index, name in enumerate(classes)}
    return np.array([indices[normalize_class_key(sequence.gesture)] for sequence in sequences])


def compute_fingerprint(sequence: SequenceFeatures) -> str:
    """Hash the acceleration, independently of orientation corrections, to detect training data without naming it."""
    return f"{zlib.crc32(np.abs(sequence.features[:, :3]).tobytes()):08x}"


def _list_target_classes(sequences: Sequence[SequenceFeatures], classes: Sequence[str]) -> list[str] | None:
    if not any(sequence.sequence_type for sequence in sequences):
        return None
    is_target: dict[str, bool] = {}
    for sequence in (sequence for sequence in sequences if sequence.sequence_type):
        value = _IS_TARGET.get("".join(filter(str.isalpha, sequence.sequence_type.casefold())))
        if value is None or is_target.setdefault(normalize_class_key(sequence.gesture), value) != value:
            raise TableFormatError(
                f"The sequence_type of {sequence.sequence_id} is {sequence.sequence_type!r}. "
                f"It must be Target or Non-Target, and the same for all of {sequence.gesture!r}."
            )
    if unmarked := [name for name in classes if normalize_class_key(name) not in is_target]:
        raise TableFormatError(f"No sequence of {unmarked[0]!r} has a sequence_type.")
    return [name for name in classes if is_target[normalize_class_key(name)]]
