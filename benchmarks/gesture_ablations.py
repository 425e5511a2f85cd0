"""Ablations of one member, one technique at a time: python -m benchmarks.gesture_ablations WISDM

Macro F1 over two folds of the subjects, with 400 steps on seglearn and 800 on WISDM.
"""

import argparse
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from benchmarks.gesture_data import Clips, load_seglearn_clips, load_wisdm_clips
from hls_models.evaluation.classification import compute_macro_f1
from hls_models.gestures import networks
from hls_models.gestures.presets import PRESETS, Member
from hls_models.gestures.training.recipe import GestureRecipe
from hls_models.gestures.training.train import fit_out_of_fold
from hls_models.training.job import Session

BASE_MEMBER = Member("se-transformer", "imu+")


@dataclass(frozen=True)
class Variant:
    member: Member = BASE_MEMBER
    recipe: GestureRecipe = field(default_factory=GestureRecipe)
    learning_rate: float = PRESETS["standard"].learning_rate
    forward: tuple[type, Any] | None = None  # A layer type and its replacement `forward`.
    mirror_left: bool = True


def _forward_without_gate(layer: Any, tokens: torch.Tensor, valid_mask: torch.Tensor) -> Any:
    return layer.attend(tokens, src_key_padding_mask=~valid_mask)


def _forward_unidirectional(layer: Any, tokens: torch.Tensor, valid_mask: torch.Tensor) -> Any:
    return tokens + layer.backwards(layer.norm(tokens).flip(1)).flip(1)


MAMBA_MEMBER = replace(BASE_MEMBER, network="mamba", width=48)
VARIANTS = {
    "SE-Transformer on all inertial features": Variant(),
    "The same, with another seed": Variant(replace(BASE_MEMBER, seed=1)),
    "Without the correction of left hands": Variant(mirror_left=False),
    "Without the differences and proxies": Variant(replace(BASE_MEMBER, features="imu")),
    "Without the rotation features": Variant(replace(BASE_MEMBER, features="acceleration")),
    "Without the SE gate": Variant(forward=(networks.SeTransformerLayer, _forward_without_gate)),
    "Without the whole SE-Transformer layer": Variant(replace(BASE_MEMBER, depth=0)),
    "Mamba in its place": Variant(MAMBA_MEMBER),
    "Mamba in one direction": Variant(MAMBA_MEMBER, forward=(networks.BidirectionalMamba, _forward_unidirectional)),
    "Without soft macro F1": Variant(recipe=GestureRecipe(f1_weight=0)),
    "Without the hinge": Variant(recipe=GestureRecipe(hinge_weight=0)),
    "With cross-entropy as well": Variant(replace(BASE_MEMBER, cross_entropy=1)),
    "With cross-entropy alone": Variant(
        replace(BASE_MEMBER, cross_entropy=1), GestureRecipe(f1_weight=0, hinge_weight=0)
    ),
    "Without EMA": Variant(recipe=GestureRecipe(ema_decay=0)),
    "Without the warm restart in the first stage": Variant(recipe=GestureRecipe(cycle_count=1)),
    "Without hard mining in the second stage": Variant(recipe=GestureRecipe(hard_example_weight=0)),
    "At the source's learning rate": Variant(learning_rate=PRESETS["full"].learning_rate),
    "Without augmentation": Variant(replace(BASE_MEMBER, augmentation_strength=0)),
    "Also shown any wrist": Variant(replace(BASE_MEMBER, any_wrist=True)),
}


def _score_variant(clips: Clips, step_count: int, variant: Variant) -> float:
    preset = replace(
        PRESETS["standard"], fewest_steps=step_count, max_steps=step_count, learning_rate=variant.learning_rate
    )
    with mock.patch.object(variant.forward[0], "forward", variant.forward[1]) if variant.forward else nullcontext():
        _, probabilities = fit_out_of_fold(
            clips.to_training_set(2), [variant.member], clips.class_count, preset, variant.recipe, Session(), 0
        )
    return compute_macro_f1(clips.labels, probabilities[0].argmax(axis=1))


_get_seglearn_clips = functools.cache(load_seglearn_clips)
_get_wisdm_clips = functools.cache(load_wisdm_clips)


def _compute_table_row(directory: Path, name: str) -> str:
    variant = VARIANTS[name]
    wisdm_cell = ""
    if variant.mirror_left:  # WISDM does not record handedness, so disabling the correction has no effect on it.
        wisdm_cell = f"{_score_variant(_get_wisdm_clips(directory, 'train', 'dev'), 800, variant):.3f}"
    seglearn_score = _score_variant(_get_seglearn_clips(mirror_left=variant.mirror_left), 400, variant)
    return f"| {name} | {seglearn_score:.3f} | {wisdm_cell} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wisdm", type=Path)
    compute_row = functools.partial(_compute_table_row, parser.parse_args().wisdm)
    spawn_context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), spawn_context, torch.set_num_threads, (1,)) as pool:
        for row in pool.map(compute_row, VARIANTS):
            print(row, flush=True)


if __name__ == "__main__":
    main()
