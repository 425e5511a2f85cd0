from dataclasses import replace

import numpy as np
import pytest
import torch

from hls_models import ModelError, Series, load_bundle, segment
from hls_models.labelled import Labelled
from hls_models.simulation import simulate_motion
from hls_models.training.job import Session
from hls_models.training.recipes.stream_rehearsal import RehearsalMemory
from hls_models.training.train import Plan, adapt_bundle
from tests.support.motion import (
    START_MS,
    assert_records_match,
    build_labelled_recording,
    build_record,
    simulate_workout,
)


def build_waving_recording(seed):
    samples = simulate_workout(np.arange(9000) / 100, [("rest", 20), ("wave", 50), ("rest", 20)], seed)
    return Labelled(str(seed), str(seed), [Series(samples, START_MS)], [build_record("wave", 20, 70, 1, START_MS)])


@pytest.fixture(scope="module")
def adaptation():
    return adapt_bundle(load_bundle(), [build_waving_recording(0)], [], Plan(steps=50), Session())


def test_adapt_bundle_adds_a_class_and_retains_the_old_ones(adaptation):
    bundle, retention = adaptation
    assert bundle.classes == (*load_bundle().classes, "wave")
    assert_records_match(segment(build_waving_recording(1).stretches, bundle), [("wave", 20, 70)], within_s=3)
    gaits = [Series(simulate_motion([("walking", 60), ("running", 60)], seed=0), START_MS)]
    assert_records_match(segment(gaits, bundle), [("walking", 0, 60), ("running", 60, 120)])
    assert set(retention) == set(load_bundle().classes)
    named_scores = [scores for name, scores in retention.items() if name != "other_exercise"]
    assert all(scores.f1_after > scores.f1_before - 0.1 > 0.3 for scores in named_scores)


def test_adapt_bundle_retains_a_class_that_an_earlier_adaptation_added(adaptation):
    _, retention = adapt_bundle(adaptation[0], [build_labelled_recording("ann")], [], Plan(steps=2), Session())
    assert retention["wave"].f1_after > retention["wave"].f1_before - 0.1 > 0.2


def test_adapt_bundle_scores_an_old_class_that_only_the_validation_set_annotates():
    samples = simulate_motion([("walking", 60), ("running", 60)], seed=0)
    validation = Labelled("bob", "bob", [Series(samples, START_MS)], [build_record("walking", 0, 60, 1, START_MS)])
    bundle, _ = adapt_bundle(load_bundle(), [build_waving_recording(0)], [validation], Plan(steps=1), Session())
    assert (bundle.card.accuracy["walking F1"], bundle.card.accuracy["micro_f1"]) == (1, 1)


def test_adapt_bundle_learns_from_fully_annotated_background():
    walk = [Series(simulate_motion([("walking", 90)], seed=0), START_MS)]
    assert [record.activity for record in segment(walk, load_bundle())] == ["walking"]
    recording = Labelled("ann", "ann", walk, [], is_fully_annotated=True)
    bundle, retention = adapt_bundle(load_bundle(), [recording], [], Plan(steps=50), Session())
    assert (segment(walk, bundle), bundle.policy) == ([], load_bundle().policy)
    assert retention["running"].f1_after > retention["running"].f1_before - 0.1


def test_adapt_bundle_keeps_a_class_in_the_background_of_a_corpus_that_never_annotates_it():
    walks = [[Series(simulate_motion([("walking", 90)], seed=seed), START_MS)] for seed in range(2)]
    annotated = Labelled("ann", "ann", walks[0], [build_record("walking", 0, 5, 1, START_MS)], corpus="corrections")
    annotated = replace(annotated, unknown=[build_record("unknown", 5, 90, 1, START_MS)])
    unannotated = Labelled("bob", "bob", walks[1], [], corpus="daily")
    bundle, _ = adapt_bundle(load_bundle(), [annotated, unannotated], [], Plan(steps=50), Session())
    assert [record.activity for record in segment(walks[1], bundle)] == ["walking"]


def test_adapt_bundle_scores_every_class_in_a_fully_annotated_validation_recording():
    stretches = [Series(simulate_motion([("walking", 60), ("running", 60)], seed=0), START_MS)]
    validation = Labelled(
        "bob", "bob", stretches, [build_record("walking", 0, 60, 1, START_MS)], is_fully_annotated=True
    )
    bundle, _ = adapt_bundle(load_bundle(), [build_waving_recording(0)], [validation], Plan(steps=1), Session())
    assert bundle.card.accuracy["micro_f1"] == 0.667  # The run is a false positive.


def test_adapt_bundle_raises_when_the_bundle_has_no_rehearsal_memory():
    shipped = load_bundle()
    weights = {key: value for key, value in shipped.weights.items() if not key.startswith("rehearsal.")}
    with pytest.raises(ModelError, match="has no rehearsal memory"):
        adapt_bundle(replace(shipped, weights=weights), [build_waving_recording(0)], [], Plan(), Session())


def test_rehearsal_memory_round_trips_within_the_quantization_error():
    memory = RehearsalMemory(
        torch.rand(5, 4, 20) * torch.tensor([0, 1, 10, 100])[:, None], torch.randint(-1, 3, (5, 20))
    )
    restored = RehearsalMemory.from_weights(memory.to_weights())
    assert torch.equal(restored.labels, memory.labels)
    assert ((restored.features - memory.features).abs() <= memory.features.amax(dim=(0, 2), keepdim=True) / 250).all()


def test_adapt_bundle_lowers_still_spread_below_a_gentle_class():
    gentle = Labelled("a", "a", [Series(simulate_workout(np.arange(3000) / 100, []), 0)], [build_record("yoga", 0, 30)])
    bundle, _ = adapt_bundle(load_bundle(), [gentle], [], Plan(steps=1), Session())
    assert bundle.policy.still_spread < 0.2 < load_bundle().policy.still_spread
