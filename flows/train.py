"""The train flow: from corpora to a calibrated bundle."""

from typing import Literal

from prefect import flow, get_run_logger

from flows.runner.deployment_paths import check_absolute_path
from flows.runner.flow_runner import format_run_name
from flows.runner.summary_text import format_training_result
from flows.settings import document_options, load_options
from tasks.prefect_tasks.training import TRAIN
from tasks.training.bundle_output import TrainingResult
from tasks.training.training import parse_training_options


@flow(name="hls-har-train", flow_run_name=format_run_name, persist_result=False)
@document_options
def train(
    corpora: list[str],
    out: str,
    arch: Literal["stream", "cnn-bilstm"] = "stream",
    classes: list[str] | None = None,
    axes: Literal["auto", "any", "fixed"] = "auto",
    folds: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    max_merge_gap: float = 60.0,
    notes: str | None = None,
    profile: str | None = None,
    timezone: str | None = None,
    device: Literal["auto", "cpu", "cuda"] | None = None,
    from_model: str | None = None,
) -> TrainingResult:
    """Fit a model on the corpora's train splits, calibrate its policy on their dev splits, and write a bundle.

    A run that was interrupted resumes from its last checkpoint when it is started again.

    Args:
        corpora: Directories of recordings and annotations.
        out: The bundle's directory, which must not exist yet.
        arch: The network.
        classes: Learn only these, and treat the rest as background. Default: all that are annotated.
        axes: "any" works however the watch is worn; "fixed" may use its axes; "auto" does so only for postures.
        folds: Fit on train and dev together, and calibrate by this many folds of cross-validation.
        steps: Optimizer steps per network. Default: in proportion to the recorded hours.
        seed: The seed of all random choices.
        max_merge_gap: The longest rest, in seconds, that the policy may count as part of a workout.
        notes: A text file of credit and limits for the model card.
        from_model: A bundle's directory, or "shipped", to which the corpora's classes are added.
    """
    training_options = parse_training_options(
        arch=arch,
        classes=classes,
        axes=axes,
        folds=folds,
        steps=steps,
        seed=seed,
        max_merge_gap=max_merge_gap,
        notes=notes,
        from_model=from_model,
    )
    check_absolute_path("out", out)
    result = TRAIN(corpora, out, training_options, load_options(profile=profile, timezone=timezone, device=device))
    get_run_logger().info("%s", format_training_result(result))
    return result
