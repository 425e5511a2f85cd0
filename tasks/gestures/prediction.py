"""`gestures predict` and `gestures evaluate`, and the predictions that the flow publishes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_contracts.corpus.annotations import normalize_class_key
from data_contracts.errors import TableFormatError
from hls_models import Runtime
from hls_models.gestures import metrics
from hls_models.gestures.count_cap import apply_count_cap
from hls_models.gestures.ensemble import Ensemble, GestureTaskSpec
from tasks.gestures.loading import OrientationCorrections, SequenceFeatures
from tasks.gestures.training import encode_labels

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    """The gesture of one sequence."""

    subject: str
    sequence_id: str
    gesture: str
    confidence: float
    sensors: str  # Those that the models read.

    def to_row(self) -> dict[str, Any]:
        return {
            "subject": self.subject,
            "sequence_id": self.sequence_id,
            "gesture": self.gesture,
            "confidence": self.confidence,
            "sensors": self.sensors,
        }


def resolve_corrections(
    task: GestureTaskSpec, demographics: str | None, upside_down: Sequence[str]
) -> OrientationCorrections:
    """Build the corrections for a model. Left hands are mirrored only if they were in its training."""
    if demographics and not task.uses_handedness:
        _logger.warning("The model was trained with no hand mirrored, so the demographics are not used.")
    elif task.uses_handedness and not demographics:
        _logger.warning(
            "The model was trained with left hands mirrored. Without demographics, all count as right-handed."
        )
    return OrientationCorrections.from_options(demographics if task.uses_handedness else None, upside_down)


def predict_gestures(
    sequences: Sequence[SequenceFeatures], ensemble: Ensemble, runtime: Runtime, count_cap: int | None = None
) -> list[Prediction]:
    """Predict one gesture per sequence. `count_cap` limits how often a subject is given the same gesture."""
    probabilities = ensemble.predict_probabilities([sequence.features for sequence in sequences], runtime)
    subjects = [sequence.subject for sequence in sequences]
    labels = apply_count_cap(probabilities, subjects, count_cap) if count_cap else probabilities.argmax(axis=1)
    return [
        Prediction(
            sequence.subject,
            sequence.sequence_id,
            ensemble.task.classes[label],
            float(class_probabilities[label]),
            ensemble.select_sensors(sequence.features).key,
        )
        for sequence, class_probabilities, label in zip(sequences, probabilities, labels, strict=True)
    ]


def score_predictions(
    sequences: Sequence[SequenceFeatures], predictions: Sequence[Prediction], ensemble: Ensemble
) -> dict[str, Any]:
    """Return the fields of `gestures evaluate --json`. Raises `TableFormatError` for an unknown gesture."""
    classes = ensemble.task.classes
    class_keys = set(map(normalize_class_key, classes))
    gestures = {sequence.gesture for sequence in sequences}
    if unknown := {gesture for gesture in gestures if normalize_class_key(gesture) not in class_keys}:
        raise TableFormatError(f"The model does not know the gesture {min(unknown)!r}. It has {', '.join(classes)}.")
    true = encode_labels(sequences, classes)
    predicted = np.array([classes.index(prediction.gesture) for prediction in predictions])
    is_target = ensemble.task.is_target if any(sequence.sequence_type for sequence in sequences) else None
    by_class = zip(classes, metrics.compute_class_f1(true, predicted, len(classes)).tolist(), strict=True)
    return {
        "score": metrics.compute_score(true, predicted, is_target),
        "binary_f1": None if is_target is None else metrics.compute_binary_f1(true, predicted, is_target),
        "macro_f1": metrics.compute_merged_macro_f1(true, predicted, is_target),
        "accuracy": float(np.mean(true == predicted)),
        "sequences": len(sequences),
        "per_class": {name: f1 for name, f1 in by_class if not np.isnan(f1)},
    }
