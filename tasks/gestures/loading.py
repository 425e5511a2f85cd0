"""From a file to validated, corrected feature matrices."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from data_contracts.errors import OptionError, RefusedError, TableFormatError
from data_contracts.gestures.demographics import read_left_handedness
from data_contracts.gestures.sequences import SEQUENCE_CONTRACTS, GestureSequence, read_sequences
from data_contracts.quality.contract import find_first_violation
from hls_models.gestures.features import extract_features
from hls_models.gestures.signals import Signals
from tasks.execution.config import Validator, validate_directly
from tasks.execution.summary import FileError
from tasks.storage.filesystem import parse_path

# Without the subject's name, because the ledger stores this text.
_UNKNOWN_HAND = "The demographics do not list its subject, so the hand is unknown. Add a row."


@dataclass(frozen=True)
class OrientationCorrections:
    """How each subject wore the device."""

    is_left: Mapping[str, bool] | None  # None without demographics; then no sequence is mirrored.
    upside_down: Collection[str]

    @classmethod
    def from_options(cls, demographics: str | None, upside_down: Collection[str]) -> Self:
        return cls(read_left_handedness(parse_path(demographics)) if demographics else None, set(upside_down))

    def correct_signals(self, sequence: GestureSequence) -> Signals:
        signals = Signals(**sequence.signals)
        signals = signals.rotate_upside_down() if sequence.subject in self.upside_down else signals
        return signals.mirror_hand() if self.is_left and self.is_left.get(sequence.subject) else signals


@dataclass(frozen=True, eq=False)
class SequenceFeatures:
    """One sequence. `features` has shape (steps, features)."""

    subject: str
    sequence_id: str
    gesture: str
    sequence_type: str
    features: NDArray[np.float32]


@dataclass(frozen=True)
class SequenceLoadResult:
    """The valid and the rejected sequences of one file."""

    sequences: Sequence[SequenceFeatures]
    rejections: Sequence[FileError]
    subjects: frozenset[str]  # Of all its sequences, also the skipped ones.


def load_sequences(
    path: Path,
    corrections: OrientationCorrections,
    rate_hz: float,
    is_skipped: Callable[[str], bool] = lambda _: False,
    validator: Validator = validate_directly,
) -> SequenceLoadResult:
    """Load the subjects for whom `is_skipped` is false. Raises `RefusedError` if the file cannot be read at all."""
    loaded = []
    metrics = []
    subjects = set()
    for raw in read_sequences(path):
        subjects.add(raw.subject)
        if not is_skipped(raw.subject):
            # `validator` decides. This check only keeps what it will reject out of feature extraction.
            is_valid = not find_first_violation(raw.measures, SEQUENCE_CONTRACTS)
            features = (
                extract_features(corrections.correct_signals(raw), rate_hz) if is_valid else np.zeros(0, np.float32)
            )
            loaded.append(SequenceFeatures(raw.subject, raw.sequence_id, raw.gesture, raw.sequence_type, features))
            metrics.append(raw.measures)
    sequences = []
    rejections = []
    for sequence, violation in zip(loaded, validator(metrics, SEQUENCE_CONTRACTS), strict=True):
        has_unknown_hand = corrections.is_left is not None and sequence.subject not in corrections.is_left
        if violation or has_unknown_hand:
            location = f"{path}, sequence {sequence.sequence_id!r} of {sequence.subject!r}"
            rejections.append(FileError(location, violation or _UNKNOWN_HAND))
        else:
            sequences.append(sequence)
    return SequenceLoadResult(sequences, rejections, frozenset(subjects - {""}))


def load_standalone_file(
    data: str, corrections: OrientationCorrections, rate_hz: float, *, require_labels: bool = False
) -> SequenceLoadResult:
    """Load the file `data` for a command. With `require_labels`, reject the sequences that have no gesture."""
    if not (path := parse_path(data)).is_file():
        raise OptionError(f"{data} is not a file. Give a CSV or Parquet file of sequences.")
    try:
        result = load_sequences(path, corrections, rate_hz)
    except RefusedError as error:
        raise TableFormatError(f"{data}: {error}") from error
    if not require_labels:
        return result
    unlabeled = [
        FileError(f"{data}, sequence {sequence.sequence_id!r}", "It has no gesture.")
        for sequence in result.sequences
        if not sequence.gesture
    ]
    labeled = [sequence for sequence in result.sequences if sequence.gesture]
    result = replace(result, sequences=labeled, rejections=[*result.rejections, *unlabeled])
    if not result.sequences:
        lines = [f"{data} has no usable sequence with a gesture.", *map(str, result.rejections[:5])]
        raise TableFormatError("\n  ".join(lines))
    return result
