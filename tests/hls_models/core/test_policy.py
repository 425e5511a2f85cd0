import pytest

from hls_models import ModelError, Policy


@pytest.mark.parametrize(
    "values",
    [
        {"merge_gap": 1}, {"top_k": -1}, {"top_k": 1.5}, {"top_k": True}, {"min_duration_s": "60"},
        {"min_confidence": 45}, {"median_steps": 4}, {"merge_gap_s": float("nan")}, {"scales": "3s"},
        {"stay_weight": 0}, {"stable_weights": [0, 1, 1]}, {"min_duration_s": {"run": -1}},
        {"merge_gap_s_by_class": 3},
    ],
)  # fmt: skip
def test_override_names_the_key_when_value_is_invalid(values):
    with pytest.raises(ModelError, match=next(iter(values))):
        Policy().override(values)


def test_influence_radius_sums_the_filter_widths_and_boundary_radii():
    policy = Policy(refine_radius_s=15, snap_radius_s=3, run_margin_s=0.25, mean_steps=7, median_steps=5)
    assert policy.influence_radius_ms == 30_250


def test_override_with_a_table_changes_only_the_named_classes():
    policy = Policy(min_duration_s=60, min_duration_s_by_class={"curl": 10}).override({"min_duration_s": {"row": 30}})
    assert [policy.get_min_duration_s(name) for name in ("curl", "row", "run")] == [10, 30, 60]


def test_override_with_a_number_applies_to_all_classes():
    policy = Policy(merge_gap_s=20, merge_gap_s_by_class={"curl": 90})
    assert policy.max_merge_gap_s == 90
    assert policy.override({"merge_gap_s": 5}) == Policy(merge_gap_s=5)


def test_to_json_round_trips_class_durations_and_omits_empty_ones():
    policy = Policy(merge_gap_s_by_class={"row": 3, "curl": 5})
    assert Policy().override(policy.to_json()) == policy
    assert "min_duration_s_by_class" not in policy.to_json()


def test_check_classes_names_a_class_that_the_model_lacks():
    with pytest.raises(ModelError, match="class runing"):
        Policy(min_duration_s_by_class={"runing": 5}).check_classes(["running"])
