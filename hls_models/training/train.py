"""Training of a bundle: fit the weights, calibrate the policy on held-out subjects, and write the model card."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from hls_models.core.bundle import Bundle, ModelCard
from hls_models.core.errors import ModelError
from hls_models.core.policy import Policy
from hls_models.core.records import OTHER_EXERCISE
from hls_models.core.runtime import Runtime
from hls_models.evaluation.metrics import compute_scores
from hls_models.execution.filtering import compute_cutoff_hz
from hls_models.inference import check_stretches, resolve_runtime
from hls_models.labelled import Labelled, list_classes
from hls_models.networks.registry import get_architecture
from hls_models.segmentation import infer_all_scales
from hls_models.training.calibration import HeldOutRecording, calibrate_policy
from hls_models.training.job import FitResult, Job, Session
from hls_models.training.recipes import cnn_bilstm, stream
from hls_models.training.recipes.stream_adaptation import AdaptationRecipe, Retention, adapt_weights
from hls_models.training.search_space import (
    MAX_DROPPED_FRACTION,
    MAX_MERGE_GAP_S,
    AnnotationStatistics,
    build_initial_policy,
    clamp_policy,
)

# The recipe type and fit function of each architecture.
_RECIPES: dict[str, tuple[type, Callable[[Job[Any]], FitResult]]] = {
    "stream": (stream.StreamRecipe, stream.fit_weights),
    "cnn-bilstm": (cnn_bilstm.CnnBiLstmRecipe, cnn_bilstm.fit_weights),
}
_MIN_OTHER_EXERCISE_S = 45.0  # Unless the class is annotated. Shorter vigorous motion is common in daily life.


@dataclass(frozen=True)
class Plan:
    """The options that determine a trained bundle."""

    architecture: str = "stream"
    axes: Literal["auto", "any", "fixed"] = "auto"  # `auto` is `fixed` if a class is a stationary posture.
    seed: int = 0
    steps: int | None = None  # If None, the recipe derives the count from the data.
    max_merge_gap_s: float = MAX_MERGE_GAP_S
    recipe: stream.StreamRecipe | cnn_bilstm.CnnBiLstmRecipe | None = None  # If None, the architecture's default.

    @property
    def requires_gyroscope(self) -> bool:
        return self.architecture != "stream"


def train(recordings: Sequence[Labelled], validation: Sequence[Labelled], plan: Plan, session: Session) -> Bundle:
    """Fit the weights on `recordings`, and calibrate the policy on `validation`, which must have other subjects.

    If `validation` is empty, the policy is derived from the annotations only.
    """
    if missing_classes := set(list_classes(validation)) - set(list_classes(recordings)):
        raise ModelError(f"The class {min(missing_classes)} is in the validation set but in no training recording.")
    bundle = fit_bundle(recordings, list_classes(recordings), plan, session, validation=validation)
    if not validation:
        return bundle
    statistics = AnnotationStatistics.from_recordings([*recordings, *validation])
    return _calibrate_bundle(bundle, infer_held_out(validation, bundle, session), statistics, plan, session)


def train_out_of_fold(recordings: Sequence[Labelled], fold_count: int, plan: Plan, session: Session) -> Bundle:
    """Fit the weights on all `recordings`, and calibrate the policy on their out-of-fold posteriors."""
    held_out = [example for fold in infer_out_of_fold(recordings, fold_count, plan, session) for example in fold]
    bundle = fit_bundle(recordings, list_classes(recordings), plan, session)
    return _calibrate_bundle(bundle, held_out, AnnotationStatistics.from_recordings(recordings), plan, session)


def recalibrate_bundle(
    bundle: Bundle, recordings: Sequence[Labelled], annotated_classes: Sequence[str], plan: Plan, session: Session
) -> Bundle:
    """Calibrate the policy of `bundle` on `recordings`, whose subjects must not be in its training data."""
    _check_annotations(recordings)
    unannotated_classes = set(bundle.classes) - set(annotated_classes)
    held_out = [
        replace(example, unannotated_classes={*example.unannotated_classes, *unannotated_classes})
        for example in infer_held_out(recordings, bundle, session)
    ]
    statistics = AnnotationStatistics.from_recordings(recordings)
    if set(bundle.classes) - set(list_classes(recordings)) - {OTHER_EXERCISE}:
        # Classes that are absent from `recordings` may have shorter records.
        implied_duration_s = max(bundle.policy.min_duration_s, 1) / MAX_DROPPED_FRACTION
        short_duration_s = min(statistics.pooled.short_duration_s, implied_duration_s)
        statistics = replace(statistics, pooled=replace(statistics.pooled, short_duration_s=short_duration_s))
    return _calibrate_bundle(bundle, held_out, statistics, plan, session)


def fit_bundle(
    recordings: Sequence[Labelled],
    classes: Sequence[str],
    plan: Plan,
    session: Session,
    *,
    validation: Sequence[Labelled] = (),
    label: str = "Fit",
) -> Bundle:
    """Fit the weights, and return a bundle with `classes`, `other_exercise` and an uncalibrated policy."""
    _check_disjoint(recordings, validation)
    for recording in recordings:
        check_stretches(recording.stretches, requires_gyroscope=plan.requires_gyroscope)
    classes = list(dict.fromkeys([*classes, OTHER_EXERCISE]))
    _check_annotations(recordings)
    statistics = AnnotationStatistics.from_recordings(recordings)
    reads_axes = plan.axes == "fixed" or (plan.axes == "auto" and statistics.has_stationary_class)
    min_rate_hz = compute_min_rate_hz(recordings, plan)
    recipe_type, fit_weights = _RECIPES[plan.architecture]
    recipe = plan.recipe or recipe_type()
    if not isinstance(recipe, recipe_type):
        raise ModelError(f"architecture={plan.architecture!r} requires a {recipe_type.__name__}, but recipe={recipe}.")
    cutoff_hz = compute_cutoff_hz(min_rate_hz)
    job = Job(recordings, classes, recipe, cutoff_hz, validation, reads_axes, plan.seed, plan.steps, label, session)
    result = fit_weights(job)
    fingerprints = sorted(recording.fingerprint for recording in recordings)
    return Bundle(
        architecture=plan.architecture,
        weights=result.weights,
        preprocessing=result.preprocessing,
        classes=tuple(classes),
        policy=_build_policy(statistics, len(result.preprocessing.scales), plan),
        lowest_rate_hz=min_rate_hz,
        card=ModelCard(_describe_recordings(recordings), {}, fitted=fingerprints),
        config=result.config,
        channel_counts=result.channel_counts,
    )


def adapt_bundle(
    base: Bundle, recordings: Sequence[Labelled], validation: Sequence[Labelled], plan: Plan, session: Session
) -> tuple[Bundle, Mapping[str, Retention]]:
    """Add the classes of `recordings` to `base`, and adapt those that it has. Also return the old classes' retention.

    The old classes keep their policy. The durations of a new class are derived from its annotations. `validation` is
    only scored, for the model card.
    """
    _check_disjoint(recordings, validation)
    if not any(recording.is_fully_annotated for recording in recordings):  # Otherwise background alone is a label.
        _check_annotations(recordings)
    for recording in recordings:
        check_stretches(recording.stretches)
    annotated_classes = list_classes(recordings)
    classes = tuple(dict.fromkeys([*base.classes, *annotated_classes]))
    unannotated_classes = set(base.classes) - set(annotated_classes)
    recordings = _allow_unannotated_classes(recordings, base.classes)
    recipe = AdaptationRecipe(plan.steps or AdaptationRecipe.step_count)
    weights, retention = adapt_weights(base, recordings, classes, recipe, plan.seed, session)
    policy = _adapt_policy(base, recordings, plan) if annotated_classes else base.policy
    card = replace(
        base.card,
        training_data=_describe_recordings(recordings),
        accuracy={},
        scored_on="",
        fitted=sorted({*base.card.fitted, *(recording.fingerprint for recording in recordings)}),
    )
    bundle = replace(base, weights=weights, classes=classes, policy=policy, card=card)
    if validation_classes := list_classes(validation):
        unscored_classes = unannotated_classes - set(validation_classes)
        held_out = [
            replace(example, unannotated_classes=() if example.recording.is_fully_annotated else unscored_classes)
            for example in infer_held_out(validation, bundle, session)
        ]
        bundle = _score_bundle(bundle, held_out)
    return bundle, retention


def _allow_unannotated_classes(recordings: Sequence[Labelled], old_classes: Sequence[str]) -> list[Labelled]:
    """Allow in a recording's background each old class that its corpus never annotates, unless `is_fully_annotated`."""
    annotated = {(recording.corpus, record.activity) for recording in recordings for record in recording.truth}

    def allow_classes(recording: Labelled) -> Labelled:
        names = (name for name in old_classes if (recording.corpus, name) not in annotated)
        return replace(recording, unannotated_classes={*recording.unannotated_classes, *names})

    return [recording if recording.is_fully_annotated else allow_classes(recording) for recording in recordings]


def infer_out_of_fold(
    recordings: Sequence[Labelled], fold_count: int, plan: Plan, session: Session
) -> list[list[HeldOutRecording]]:
    """For each fold, infer its recordings with weights that were fitted on the other folds."""
    folds = []
    for fold_index in range(fold_count):
        training, validation = split_subjects(recordings, fold_count, fold_index)
        _check_disjoint(training, validation)
        label = f"Fold {fold_index + 1} of {fold_count}"
        bundle = fit_bundle(training, list_classes(recordings), plan, session, label=label)
        folds.append(infer_held_out(validation, bundle, session))
    return folds


def split_subjects(
    recordings: Sequence[Labelled], fold_count: int, fold_index: int
) -> tuple[list[Labelled], list[Labelled]]:
    """Return the recordings outside and inside one fold. Round-robin assignment by subject name mixes corpora."""
    subjects = sorted({recording.subject for recording in recordings})
    if not 2 <= fold_count <= len(subjects):
        raise ModelError(f"fold_count={fold_count} must be between 2 and the number of subjects, {len(subjects)}.")
    fold_subjects = set(subjects[fold_index::fold_count])
    training = [recording for recording in recordings if recording.subject not in fold_subjects]
    return training, [recording for recording in recordings if recording.subject in fold_subjects]


def infer_held_out(recordings: Sequence[Labelled], bundle: Bundle, session: Session) -> list[HeldOutRecording]:
    """Compute the posteriors of `bundle` for `recordings`."""
    runtime = resolve_runtime(bundle, Runtime.choose(session.runtime.device))
    unannotated_classes = {OTHER_EXERCISE} - set(list_classes(recordings))
    return [
        HeldOutRecording(recording, infer_all_scales(recording.stretches, bundle, runtime), unannotated_classes)
        for recording in session.track(recordings, "Infer")
    ]


def compute_min_rate_hz(recordings: Sequence[Labelled], plan: Plan) -> float:
    """Return a trained bundle's `lowest_rate_hz`: the minimum of the source rates and the network's input rate."""
    source_rates_hz = (round(recording.source_rate_hz) for recording in recordings)
    return float(min(get_architecture(plan.architecture).rate_hz, *source_rates_hz))


def _check_disjoint(training: Sequence[Labelled], validation: Sequence[Labelled]) -> None:
    if subjects := {recording.subject for recording in training} & {recording.subject for recording in validation}:
        raise ModelError(f"The subject {min(subjects)} is in both the training set and the validation set.")
    training_names = {recording.fingerprint: recording.name for recording in training}
    for recording in validation:
        if (original_name := training_names.get(recording.fingerprint)) is not None:
            raise ModelError(f"The recording {recording.name} is a copy of {original_name}. Remove one of them.")


def _check_annotations(recordings: Sequence[Labelled]) -> None:
    if not list_classes(recordings):
        names = ", ".join(recording.name for recording in recordings[:5])
        raise ModelError(f"No annotation belongs to the recordings {names}.")


def _build_policy(statistics: AnnotationStatistics, scale_count: int, plan: Plan) -> Policy:
    policy = build_initial_policy(statistics, scale_count, plan.max_merge_gap_s)
    if OTHER_EXERCISE in statistics.by_class:
        return policy
    return policy.override({"min_duration_s": {OTHER_EXERCISE: max(_MIN_OTHER_EXERCISE_S, policy.min_duration_s)}})


def _adapt_policy(base: Bundle, recordings: Sequence[Labelled], plan: Plan) -> Policy:
    statistics = AnnotationStatistics.from_recordings(recordings)
    new_classes = {name: durations for name, durations in statistics.by_class.items() if name not in base.classes}
    policy_changes = {
        # The off-wrist step must not silence a gentle class.
        "still_spread": min(base.policy.still_spread, round(statistics.min_class_spread / 2, 2)),
        "min_duration_s": {name: values.derive_min_duration_s() for name, values in new_classes.items()},
        "merge_gap_s": {name: values.derive_merge_gap_s(plan.max_merge_gap_s) for name, values in new_classes.items()},
    }
    return base.policy.override(policy_changes)


def _calibrate_bundle(
    bundle: Bundle, held_out: Sequence[HeldOutRecording], statistics: AnnotationStatistics, plan: Plan, session: Session
) -> Bundle:
    current_policy = clamp_policy(bundle.policy, statistics, plan.max_merge_gap_s)
    derived_policy = replace(
        build_initial_policy(statistics, len(bundle.scale_names), plan.max_merge_gap_s),
        top_k=current_policy.top_k,
        merge_gap_s_by_class=current_policy.merge_gap_s_by_class,
        min_duration_s_by_class=current_policy.min_duration_s_by_class,
    )
    policy = calibrate_policy(held_out, [current_policy, derived_policy], statistics, plan.max_merge_gap_s, session)
    card = _score_bundle(replace(bundle, policy=policy), held_out).card
    card = replace(
        card,
        scored_on=f"{card.scored_on} The policy was calibrated on them, so the figures are somewhat optimistic.",
        calibrated=sorted({*card.calibrated, *(example.recording.fingerprint for example in held_out)}),
    )
    return replace(bundle, policy=policy, card=card)


def _score_bundle(bundle: Bundle, held_out: Sequence[HeldOutRecording]) -> Bundle:
    scores = compute_scores([example.evaluate_policy(bundle.policy) for example in held_out])
    accuracy = {name: getattr(scores, name) for name in ("micro_f1", "boundary_mae_s", "fp_per_hour")}
    accuracy |= {f"{name} F1": class_scores.f1 for name, class_scores in scores.per_class.items()}
    description = _describe_recordings([example.recording for example in held_out])
    card = replace(
        bundle.card,
        accuracy={name: round(value, 3) for name, value in accuracy.items() if value is not None},
        scored_on=f"{description}, by weights that were not fitted on those recordings.",
    )
    return replace(bundle, card=card)


def _describe_recordings(recordings: Sequence[Labelled]) -> str:
    hours = sum(recording.hours for recording in recordings)
    subject_count = len({recording.subject for recording in recordings})
    return f"{hours:.1f} h of {subject_count} {'subject' if subject_count == 1 else 'subjects'}"
