"""The gesture ensemble against its best member and gradient boosting: python -m benchmarks.gestures WISDM"""

import argparse
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.gesture_baseline import compute_statistics, tune_boosting
from benchmarks.gesture_data import Clips, load_seglearn_clips, load_wisdm_clips
from hls_models import Runtime
from hls_models.evaluation.classification import compute_macro_f1
from hls_models.gestures.count_cap import apply_count_cap
from hls_models.gestures.ensemble import Ensemble, GestureTaskSpec
from hls_models.gestures.features import Sensors
from hls_models.gestures.presets import PRESETS, Preset
from hls_models.gestures.training.recipe import GestureRecipe
from hls_models.gestures.training.train import build_ensemble, fit_out_of_fold
from hls_models.training.job import Session


def compare_classifiers(name: str, clips: Clips, test_clips: Clips | None, preset: Preset) -> None:
    def print_result(label: str, value: float) -> None:
        print(f"{name}: {label:64} {value:.3f}", flush=True)

    def score_probabilities(probabilities: NDArray[np.float32]) -> float:
        return compute_macro_f1(clips.labels, probabilities.argmax(axis=1))

    start_time = time.perf_counter()
    examples = clips.to_training_set()
    runtime = Runtime.choose()
    task = GestureTaskSpec([str(label) for label in range(clips.class_count)])
    members = examples.select_trainable_members(preset.members)
    session = Session(runtime.device)
    networks, probabilities = fit_out_of_fold(examples, members, clips.class_count, preset, GestureRecipe(), session, 0)
    result = build_ensemble(examples, task, members, networks, probabilities)
    print_result(f"seconds to train on {len(clips.labels)} clips", time.perf_counter() - start_time)
    for member, member_probabilities in zip(members, probabilities, strict=True):
        print_result(str(member), score_probabilities(member_probabilities))
    print_result("the member that the other folds chose", result.validations[Sensors.IMU].best_member)
    print_result("ensemble", result.validations[Sensors.IMU].ensemble)
    print_result("equal weights", score_probabilities(probabilities.mean(axis=0)))
    capped_labels = apply_count_cap(probabilities.mean(axis=0), clips.subjects, 8)
    print_result("equal weights with a count cap of 8", compute_macro_f1(clips.labels, capped_labels))
    is_sequence_model = [member.network != "statistics" for member in members]
    print_result("equal weights without statistics", score_probabilities(probabilities[is_sequence_model].mean(axis=0)))
    boosting = tune_boosting(clips)
    print_result(str(boosting), boosting.cross_validate(clips, examples.folds))
    if test_clips:
        single_member_ensembles = [
            Ensemble(task, [member], [member_networks], {Sensors.ACCELERATION: [1]})
            for member, member_networks in zip(members, networks, strict=True)
        ]
        ensemble_score, *member_scores = (
            compute_macro_f1(
                test_clips.labels, model.predict_probabilities(test_clips.features, runtime).argmax(axis=1)
            )
            for model in (result.ensemble, *single_member_ensembles)
        )
        print_result(f"test, {len(test_clips.labels)} clips: ensemble", ensemble_score)
        print_result("test: the best member there, as the mean of its five folds", max(member_scores))
        predicted = boosting.fit_classifier(clips, np.s_[:]).predict(compute_statistics(test_clips))
        print_result("test: boosting", compute_macro_f1(test_clips.labels, predicted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wisdm", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="standard")
    parser.add_argument("--test", action="store_true", help="Also score WISDM's test split.")
    options = parser.parse_args()
    preset = PRESETS[options.preset]
    compare_classifiers("seglearn", load_seglearn_clips(), None, preset)
    test_clips = load_wisdm_clips(options.wisdm, "test") if options.test else None
    compare_classifiers("WISDM", load_wisdm_clips(options.wisdm, "train", "dev"), test_clips, preset)


if __name__ == "__main__":
    main()
