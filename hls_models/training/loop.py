"""The training loop of every network. It is seeded, and resumes from its last checkpoint."""

import copy
import hashlib
import math
import os
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from hls_models.core.errors import ModelError
from hls_models.training.job import Session


@dataclass(frozen=True)
class Schedule:
    """AdamW, with a linear warm-up and then a cosine decay to zero."""

    step_count: int
    learning_rate: float
    weight_decay: float
    warmup_fraction: float = 0.0
    max_gradient_norm: float = 1.0
    cycle_count: int = 1  # The decay restarts in each cycle.
    ema_decay: float = 0.0  # If not 0, the result is an exponential moving average of the weights.

    def compute_learning_rate(self, step: int) -> float:
        """Return the learning rate at the zero-based `step`."""
        warmup_steps = self.warmup_fraction * self.step_count
        if step < warmup_steps:
            return self.learning_rate * min((step + 1) / warmup_steps, 1)
        phase = (step - warmup_steps) * self.cycle_count / (self.step_count - warmup_steps) % 1
        return self.learning_rate * (1 + math.cos(math.pi * phase)) / 2

    def compute_ema_decay(self, step: int) -> float:
        """Return the decay at `step`. It warms up, so that the initial weights do not dominate a short run."""
        return min(self.ema_decay, step / (step + 9))


def optimize_network[Network: nn.Module](
    build_network: Callable[[], Network],
    compute_batch_loss: Callable[[Network, np.random.Generator], Tensor],
    schedule: Schedule,
    session: Session,
    *,
    seed: int,
    checkpoint_key: object,
    label: str,
) -> Network:
    """Train a network, and return it frozen in evaluation mode.

    Each step's random state depends only on `seed` and the step index, so a resumed run produces the same weights.
    `repr(checkpoint_key)` must uniquely identify the data and the network.
    """
    digest = hashlib.sha256(repr((checkpoint_key, schedule, seed)).encode()).hexdigest()[:16]
    checkpoint = session.checkpoints / f"{digest}.pt" if session.checkpoints else None
    with torch.random.fork_rng(devices=[] if session.device == "cpu" else [0]), torch.enable_grad():
        torch.manual_seed(seed)
        network = build_network().to(session.device).train()
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=schedule.weight_decay, fused=True)
        result = copy.deepcopy(network).requires_grad_(False) if schedule.ema_decay else network
        components: dict[str, Any] = {"network": network, "result": result, "optimizer": optimizer}
        ema_tensors = [tensor for tensor in result.state_dict().values() if tensor.is_floating_point()]
        network_tensors = [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
        start_step = _load_checkpoint(checkpoint, components) if checkpoint and checkpoint.exists() else 0
        saved_at = time.monotonic()
        for step in session.track(range(start_step, schedule.step_count), label):
            rng = np.random.default_rng([seed, step])
            torch.manual_seed(rng.integers(2**62))
            optimizer.param_groups[0]["lr"] = schedule.compute_learning_rate(step)
            optimizer.zero_grad()
            torch.autograd.backward(compute_batch_loss(network, rng))
            if not nn.utils.clip_grad_norm_(network.parameters(), schedule.max_gradient_norm).isfinite():
                raise ModelError(f"Training diverged at step={step}. Check the sample units, or use another seed.")
            optimizer.step()
            if result is not network:
                update_ema = get_ema_multi_avg_fn(schedule.compute_ema_decay(step))  # type: ignore[no-untyped-call]
                update_ema(ema_tensors, network_tensors, None)
            is_last_step = step + 1 == schedule.step_count
            if checkpoint and (is_last_step or time.monotonic() - saved_at >= session.checkpoint_interval_s):
                _save_checkpoint(checkpoint, components, step + 1)
                saved_at = time.monotonic()
    return result.eval().requires_grad_(False)


def _save_checkpoint(path: Path, components: Mapping[str, Any], next_step: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{os.getpid()}.tmp")
    with temporary_path.open("wb") as file:
        torch.save({name: component.state_dict() for name, component in components.items()} | {"step": next_step}, file)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def _load_checkpoint(path: Path, components: Mapping[str, Any]) -> int:
    """Restore `components`, and return the index of the next step."""
    try:
        states = torch.load(path, map_location="cpu", weights_only=True)
    except (EOFError, OSError, RuntimeError, pickle.UnpicklingError) as error:
        raise ModelError(f"Cannot read the checkpoint {path}. Delete it and restart training.") from error
    for name, component in components.items():
        component.load_state_dict(states[name])
    return int(states["step"])
