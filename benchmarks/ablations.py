"""Decoder ablations, each a transform of a policy. The result is not recalibrated."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hls_models import PAPER_POLICY, Policy
from hls_models.decoding.trl import Step

PolicyTransform = Callable[[Policy, list[str]], Policy]  # The second argument is the model's scale names.

_EQUAL_WEIGHTS = {"scales": (), "stable_weights": (1, 1, 1), "boundary_weights": (1, 1, 1)}
_DISABLING_VALUES: dict[Step, dict[str, Any]] = {
    Step.SMOOTH: {"mean_steps": 1, "median_steps": 1},
    Step.VITERBI: {"stay_weight": 1, "enter_weight": 1, "leave_weight": 1, "switch_weight": 1},
    Step.FRAGMENTS: {"min_run_s": 0},
    Step.MERGE: {"merge_gap_s": 0},
    Step.SNAP: {"snap_radius_s": 0},
    Step.DURATION: {"min_duration_s": 0},
    Step.CONFIDENCE: {"min_confidence": 0},
}


def _override_fields(**values: Any) -> PolicyTransform:
    return lambda policy, _: policy.override(values)


def _get_paper_values(*names: str) -> dict[str, Any]:
    return {name: getattr(PAPER_POLICY, name) for name in names}


def _select_scale(index: int) -> PolicyTransform:
    return lambda policy, scales: replace(policy, scales=(scales[index],))


ABLATIONS: dict[str, PolicyTransform] = {
    "As shipped": _override_fields(),
    "Argmax of the scales' mean, with no TRL": _override_fields(
        **_EQUAL_WEIGHTS,
        **{key: value for step in _DISABLING_VALUES.values() for key, value in step.items()},
        refine_radius_s=0,
    ),
    **{f"The {name} scale alone": _select_scale(index) for index, name in enumerate(["short", "middle", "long"])},
    "Equal weights": _override_fields(**_EQUAL_WEIGHTS),
    "LBSA with the paper's weights": _override_fields(
        **_get_paper_values("scales", "stable_weights", "boundary_weights")
    ),
    **{f"Without {step}": _override_fields(**values) for step, values in _DISABLING_VALUES.items()},
    "With the paper's Refine": _override_fields(
        **_get_paper_values("refine_radius_s", "energy_mean_samples", "refine_min_samples")
    ),
    "With the paper's Top-K": _override_fields(**_get_paper_values("top_k")),
}
