"""Training of an ensemble: one network per member and fold, then member weights for each sensor set."""

import functools
import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from hls_models.core.errors import ModelError
from hls_models.evaluation.classification import Labels
from hls_models.gestures.batching import PackedSequences
from hls_models.gestures.ensemble import Ensemble, GestureTaskSpec
from hls_models.gestures.features import Sensors, detect_sensors
from hls_models.gestures.inference import compute_probabilities
from hls_models.gestures.metrics import compute_score
from hls_models.gestures.networks import GestureNetwork
from hls_models.gestures.presets import Member, Preset
from hls_models.gestures.training.folds import assign_folds
from hls_models.gestures.training.hill_climbing import ScoreFunction, fit_ensemble_weights
from hls_models.gestures.training.recipe import GestureJob, GestureRecipe, fit_network
from hls_models.networks.weights import export_weights, load_weights
from hls_models.training.job import Session

FOLD_COUNT = 5
_MIN_STEPS_FOR_PROCESS_POOL = 1000
_MAX_PROCESS_COUNT = 8  # Each process has a copy of the features.

_JobResult = tuple[dict[str, NDArray[np.float32]], NDArray[np.float32]]  # Weights and validation probabilities.


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Sequences, and for each sequence its class index, subject index, `Sensors` value and fold index."""

    packed: PackedSequences
    labels: Labels
    subjects: Labels
    sensors: Labels
    folds: Labels

    @classmethod
    def from_sequences(
        cls, sequences: Sequence[NDArray[np.float32]], labels: Labels, subjects: Sequence[str], folds: int, seed: int
    ) -> Self:
        """Pack `sequences`, each (steps, features), and divide their subjects into at most `folds` folds."""
        names, subject_indices = np.unique(subjects, return_inverse=True)
        if len(names) < 2 or len(set(labels)) < 2:
            raise ModelError(
                "Training requires at least two subjects and two gestures, but "
                f"subject_count={len(names)} and gesture_count={len(set(labels))}."
            )
        sensors = np.array([detect_sensors(features) for features in sequences])
        fold_indices = assign_folds(labels, subject_indices, min(folds, len(names)), seed)
        return cls(PackedSequences.from_sequences(sequences), labels, subject_indices, sensors, fold_indices)

    def select_trainable_members(self, members: Sequence[Member]) -> list[Member]:
        """Return the members that the data can train. Without rotation data, they use acceleration features only."""
        if not self._has_sufficient_data(Sensors.IMU):
            members = [replace(member, features="acceleration") for member in members]
        return [member for member in members if self._has_sufficient_data(member.required_sensors)]

    def _has_sufficient_data(self, sensors: Sensors) -> bool:
        """Return whether the sequences that have `sensors` include every gesture and span at least two folds."""
        has_sensors = self.sensors >= sensors
        return set(self.labels[has_sensors]) == set(self.labels) and len(set(self.folds[has_sensors])) > 1


@dataclass(frozen=True)
class ValidationScores:
    """Scores on subjects that were used neither to train the networks nor to weight or select them."""

    ensemble: float
    best_member: float


@dataclass(frozen=True, eq=False)
class EnsembleTrainingResult:
    """A trained ensemble, and its cross-validation scores for each sensor set."""

    ensemble: Ensemble
    validations: Mapping[Sensors, ValidationScores]


def train_ensemble(
    examples: TrainingSet, task: GestureTaskSpec, preset: Preset, session: Session, seed: int = 0
) -> EnsembleTrainingResult:
    """Train the members of `preset` by cross-validation, and weight them by hill climbing."""
    members = examples.select_trainable_members(preset.members)
    networks, probabilities = fit_out_of_fold(
        examples, members, len(task.classes), preset, GestureRecipe(), session, seed
    )
    return build_ensemble(examples, task, members, networks, probabilities)


def build_ensemble(
    examples: TrainingSet,
    task: GestureTaskSpec,
    members: Sequence[Member],
    networks: Sequence[Sequence[GestureNetwork]],
    probabilities: NDArray[np.float32],
) -> EnsembleTrainingResult:
    """Weight the output of `fit_out_of_fold` for each sensor set, and omit the members whose weights are all 0."""
    sensor_sets = sorted({member.required_sensors for member in members})
    score_function = functools.partial(compute_score, is_target=task.is_target)
    weights = np.zeros((len(sensor_sets), len(members)))
    validations = {}
    for sensors in sensor_sets:
        eligible = np.flatnonzero([member.required_sensors <= sensors for member in members])
        rows = examples.sensors >= sensors
        subset = (probabilities[eligible][:, rows], examples.labels[rows], examples.subjects[rows])
        weights[sensors, eligible] = fit_ensemble_weights(*subset, score_function)
        validations[sensors] = validate_ensemble(*subset, examples.folds[rows], score_function)
    selected = np.flatnonzero(weights.any(axis=0)).tolist()
    weights_by_sensors = {sensors: weights[sensors, selected].tolist() for sensors in sensor_sets}
    ensemble = Ensemble(task, [members[i] for i in selected], [networks[i] for i in selected], weights_by_sensors)
    return EnsembleTrainingResult(ensemble, validations)


def validate_ensemble(
    probabilities: NDArray[np.float32], labels: Labels, subjects: Labels, folds: Labels, score_function: ScoreFunction
) -> ValidationScores:
    """Score each fold with the weights, and with the best single member, that are selected on the other folds."""
    ensemble_labels = np.zeros_like(labels)
    member_labels = np.zeros_like(labels)
    for fold in np.unique(folds):
        in_fold = folds == fold
        weights = fit_ensemble_weights(probabilities[:, ~in_fold], labels[~in_fold], subjects[~in_fold], score_function)
        ensemble_labels[in_fold] = np.tensordot(weights, probabilities[:, in_fold], 1).argmax(axis=1)
        scores = [
            score_function(labels[~in_fold], predicted) for predicted in probabilities[:, ~in_fold].argmax(axis=2)
        ]
        member_labels[in_fold] = probabilities[np.argmax(scores), in_fold].argmax(axis=1)
    return ValidationScores(score_function(labels, ensemble_labels), score_function(labels, member_labels))


def fit_out_of_fold(
    examples: TrainingSet,
    members: Sequence[Member],
    class_count: int,
    preset: Preset,
    recipe: GestureRecipe,
    session: Session,
    seed: int,
) -> tuple[list[list[GestureNetwork]], NDArray[np.float32]]:
    """Return each member's networks by fold, and the out-of-fold probabilities, (members, sequences, classes)."""
    member_indices = []
    jobs = []
    for member_index, member in enumerate(members):
        has_sensors = examples.sensors >= member.required_sensors
        for fold in np.unique(examples.folds[has_sensors]).tolist():
            training_indices = np.flatnonzero(has_sensors & (examples.folds != fold))
            job = GestureJob(
                member=member,
                packed=examples.packed,
                labels=examples.labels,
                class_count=class_count,
                training_indices=training_indices,
                validation_indices=np.flatnonzero(has_sensors & (examples.folds == fold)),
                step_count=preset.compute_step_count(len(training_indices), recipe.batch_size),
                learning_rate=preset.learning_rate,
                seed=int(np.random.SeedSequence([seed, member.seed, fold]).generate_state(1)[0]),
                recipe=recipe,
            )
            jobs.append(job)
            member_indices.append(member_index)
    networks: list[list[GestureNetwork]] = [[] for _ in members]
    probabilities = np.zeros((len(members), len(examples.labels), class_count), np.float32)
    results = zip(session.track(member_indices, "Networks"), jobs, _run_jobs(jobs, session), strict=True)
    for member_index, job, (weights, fold_probabilities) in results:
        networks[member_index].append(load_weights(GestureNetwork(job.member, class_count), weights))
        probabilities[member_index, job.validation_indices] = fold_probabilities
    return networks, probabilities


def _run_jobs(jobs: Sequence[GestureJob], session: Session) -> Iterator[_JobResult]:
    """Train one network per core, because the networks are too small for intra-op parallelism."""
    core_count = min(torch.get_num_threads(), _MAX_PROCESS_COUNT)
    if session.device != "cpu" or core_count == 1 or sum(job.step_count for job in jobs) < _MIN_STEPS_FOR_PROCESS_POOL:
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)  # On a busy host, idle intra-op threads spin and multiply the time.
        try:
            yield from (_run_job(session, job) for job in jobs)
        finally:
            torch.set_num_threads(thread_count)
        return
    untracked_session = replace(session, track=Session.track)
    spawn_context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(core_count, len(jobs)), spawn_context, torch.set_num_threads, (1,)) as pool:
        yield from pool.map(functools.partial(_run_job, untracked_session), jobs)


def _run_job(session: Session, job: GestureJob) -> _JobResult:
    network = fit_network(job, session)
    probabilities = compute_probabilities(network, job.packed, job.validation_indices, session.runtime)
    return export_weights(network), probabilities
