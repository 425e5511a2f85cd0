"""Model cards: the recorded command, and the card as text."""

import json
import shlex
from collections.abc import Mapping, Sequence

from data_contracts.corpus.layout import Corpus
from hls_models import Bundle, Policy
from hls_models.core.bundle import GESTURE_ARCHITECTURE
from hls_models.gestures.ensemble import Ensemble
from tasks.lake.model_registry import build_reference


def format_command(words: Sequence[str], options: Mapping[str, object]) -> str:
    """Format a command for a model card, omitting the `options` that are None.

    Pass files by base name: a bundle is distributed, and a full path can identify its author.
    """
    flags = [(f"--{name.replace('_', '-')}", str(value)) for name, value in options.items() if value is not None]
    return shlex.join(["hls-har", *words, *(word for flag in flags for word in flag)])


def format_credits(corpora: Sequence[Corpus]) -> list[str]:
    """Return a model card's lines with the credit and licence in each `corpus.toml`."""
    lines = [
        f"  {corpus.directory.resolve().name}: {corpus.metadata.credit or 'no credit given'}. "
        f"Licence: {corpus.metadata.license or 'not stated'}."
        for corpus in corpora
        if corpus.metadata.credit or corpus.metadata.license
    ]
    return ["Credit:", *lines] if lines else []


def format_model_card(bundle: Bundle, policy: Policy) -> list[str]:
    """Return the lines that `models show` prints."""
    card = bundle.card
    is_gestures = bundle.architecture == GESTURE_ARCHITECTURE
    return [
        f"Model: {bundle.model_id} ({bundle.architecture})",
        f"Classes: {', '.join(bundle.classes)}",
        *(_format_ensemble(bundle) if is_gestures else _format_network(bundle)),
        f"Training data: {card.training_data}",
        *(f"Made by: {command}" for command in card.commands),
        f"Accuracy: {card.scored_on if card.accuracy else 'not measured'}".rstrip(),
        *(f"  {name}: {value:.3f}" for name, value in card.accuracy.items()),
        *card.notes.splitlines(),
        *([] if is_gestures else _format_policy(bundle, policy)),
    ]


def _format_network(bundle: Bundle) -> list[str]:
    return [
        f"Scales: {', '.join(bundle.scale_names)}",
        f"Lowest sampling rate: {bundle.lowest_rate_hz:g} Hz",
        f"Sensors: accelerometer{' and gyroscope' if bundle.requires_gyroscope else ', with or without a gyroscope'}",
        f"Axes: {'as in training' if bundle.config.get('reads_axes', True) else 'any'}",
    ]


def _format_ensemble(bundle: Bundle) -> list[str]:
    ensemble = Ensemble.from_bundle(bundle)
    return [
        f"Sampling rate: {ensemble.task.rate_hz:g} Hz",
        f"Members, with their weights for {', '.join(sensors.key for sensors in ensemble.weights)}:",
        *(
            f"  {member}: {', '.join(f'{weight:.2f}' for weight in weights)}"
            for member, *weights in zip(ensemble.members, *ensemble.weights.values(), strict=True)
        ),
    ]


def _format_policy(bundle: Bundle, policy: Policy) -> list[str]:
    values = (f"  {name} = {json.dumps(value)}" for name, value in policy.to_json().items())
    return [f"Policy: {build_reference(bundle, policy).policy_id}", *values]
