"""Rebuild the step counter's weights: python -m benchmarks.train_step_network CORPORA

CORPORA is the directory of the corpora. Only the `train` split of openly licensed corpora is read.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from benchmarks.counting_data import NON_WALKING, STATIONARY_EXERCISE, Clip, read_clips
from benchmarks.step_augmentation import CropSampler, LabelledMotion, splice_sequence
from benchmarks.step_labels import label_cadence_hz
from benchmarks.step_simulation import simulate_clips
from hls_models import Series
from hls_models.core.series import SAMPLE_RATE_HZ
from hls_models.counting.spectra import FRAME_S, compute_features, extract_windows, flag_moving_frames
from hls_models.counting.step_network import CADENCES_HZ, CONTEXT_FRAMES, WEIGHTS_PATH, StepNetwork

_SAMPLING_WEIGHTS: dict[str, dict[str, float]] = {
    "pebble": {"walking": 16, "running": 0.3, NON_WALKING: 7},
    "wisdm": {"walking": 4, "running": 3, "stairs": 4, NON_WALKING: 20},
    "selfback": {"walking": 8, "running": 3, "stairs": 3, NON_WALKING: 4},
    "dsads": {"walking": 2, "running": 1, "stairs": 1, NON_WALKING: 1, STATIONARY_EXERCISE: 2},
    "umafall": {"walking": 1.5, "running": 1, NON_WALKING: 2},
    "ergometer": {NON_WALKING: 4, STATIONARY_EXERCISE: 6},
    "exams": {NON_WALKING: 4},
    "shoulder": {STATIONARY_EXERCISE: 4},
}
_SEQUENCE_FRAMES = 900
_BATCH_SHAPE = (32, 46)  # Crops, and frames in each.
_FALSE_STEP_WEIGHT = 2.0  # Most of a day has no gait.


@dataclass(frozen=True)
class TrainingStage:
    sequence_count: int
    update_count: int
    learning_rate: float
    simulated_weight: float  # On the scale of `_SAMPLING_WEIGHTS`.


# After the first stage alone, the network misses gait that is smoother than any in the corpora.
STAGES = (TrainingStage(400, 5000, 5e-3, simulated_weight=0), TrainingStage(120, 900, 1.5e-3, simulated_weight=7))


def load_groups(corpora: Path) -> dict[tuple[str, str], list[LabelledMotion]]:
    """Return the training clips by corpus and group."""
    groups = defaultdict(list)
    for corpus, weights in _SAMPLING_WEIGHTS.items():
        for clip in read_clips(corpora / corpus, ["train"]):
            if clip.group and clip.group in weights:
                groups[corpus, clip.group].append(label_motion(clip))
    return groups


def label_motion(clip: Clip) -> LabelledMotion:
    return LabelledMotion(clip.series.values[:, :3].T.copy(), label_cadence_hz(clip))


def build_dataset(groups: dict[tuple[str, str], list[LabelledMotion]], stage: TrainingStage) -> tuple[Tensor, Tensor]:
    """Return the features of each frame, and the cadence in each of its seconds."""
    rng = np.random.default_rng(STAGES.index(stage))
    weighted = [(_SAMPLING_WEIGHTS[corpus][group], motions) for (corpus, group), motions in groups.items()]
    if stage.simulated_weight:
        weighted.append((stage.simulated_weight, [label_motion(clip) for clip in simulate_clips(rng)]))
    samplers = CropSampler(weighted, rng), CropSampler([(1, groups["wisdm", NON_WALKING])], rng)
    features = []
    labels = []
    for _ in range(stage.sequence_count):
        sequence = splice_sequence(*samplers, _SEQUENCE_FRAMES * FRAME_S * SAMPLE_RATE_HZ, rng)
        windows = extract_windows(Series(sequence.acceleration.T, start_ms=0), 0, _SEQUENCE_FRAMES)
        features.append(compute_features(windows, flag_moving_frames(windows)).astype(np.float16))
        labels.append(sequence.cadence_hz[SAMPLE_RATE_HZ // 2 :: SAMPLE_RATE_HZ].astype(np.float32))
    return torch.from_numpy(np.concatenate(features)), torch.from_numpy(np.concatenate(labels)).view(-1, FRAME_S)


def compute_loss(gait_logits: Tensor, cadence_logits: Tensor, cadence_hz: Tensor) -> Tensor:
    """Return the cross-entropy of gait where it is known, plus that of the cadence during gait."""
    is_gait = cadence_hz > 0
    weights = torch.where(cadence_hz == 0, _FALSE_STEP_WEIGHT, is_gait.float())
    gait_loss = functional.binary_cross_entropy_with_logits(gait_logits, is_gait.float(), weights)
    is_gait_frame = is_gait.all(dim=-1)
    log_cadences = torch.from_numpy(CADENCES_HZ).log()
    distances = (cadence_hz[is_gait_frame].mean(dim=-1, keepdim=True).log() - log_cadences).abs()
    # Linear interpolation between two bins, so that the expectation is the label.
    targets = (1 - distances / log_cadences.diff()[0]).relu()
    return gait_loss + 0.2 * functional.cross_entropy(cadence_logits[is_gait_frame], targets)


def train_network(network: StepNetwork, features: Tensor, cadence_hz: Tensor, stage: TrainingStage) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, stage.learning_rate, stage.update_count, pct_start=0.1)
    crop_count, frame_count = _BATCH_SHAPE
    for _ in range(stage.update_count):
        indices = torch.randint(len(features) - frame_count, (crop_count, 1)) + torch.arange(frame_count)
        gait_logits, cadence_logits = network(features[indices].float())
        loss = compute_loss(gait_logits, cadence_logits, cadence_hz[indices[:, CONTEXT_FRAMES:-CONTEXT_FRAMES]])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    groups = load_groups(options.corpora)
    network = StepNetwork()
    for stage in STAGES:
        train_network(network, *build_dataset(groups, stage), stage)
    save_file(network.state_dict(), options.out)


if __name__ == "__main__":
    main()
