"""`train`, `calibrate` and `evaluate`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

from typer import Argument, Context, Option, Typer

from flows.cli.console import exit_with_status, print_to_stderr, show_progress
from flows.cli.options import with_options
from flows.runner.summary_text import format_training_result
from tasks.config.options import Options

if TYPE_CHECKING:
    from hls_models.evaluation.metrics import Scores
    from tasks.training.bundle_output import TrainingResult

app = Typer()

Corpora = Annotated[list[str], Argument(metavar="CORPUS", help="Directories of recordings and annotations.")]
Out = Annotated[str, Option(metavar="BUNDLE", help="The directory to create.")]
Classes = Annotated[str | None, Option(metavar="a,b,...", help="Only these; other annotations are background.")]
MaxMergeGap = Annotated[
    float | None, Option(metavar="SECONDS", help="The longest rest within one record.", show_default="60")
]


@app.command("train")
@with_options("profile", "timezone", "device")
def train_model(
    options: Options,
    corpora: Corpora,
    out: Out,
    arch: Annotated[Literal["stream", "cnn-bilstm"], Option(help="The network.")] = "stream",
    classes: Classes = None,
    axes: Annotated[
        Literal["auto", "any", "fixed"],
        Option(help="any: however the watch is worn. fixed: may use its axes. auto: fixed only for postures."),
    ] = "auto",
    folds: Annotated[
        int | None, Option(metavar="K", help="Fit on train and dev together, and calibrate by cross-validation.")
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Steps per network.", show_default="by the hours")] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of all random choices.")] = 0,
    max_merge_gap: MaxMergeGap = None,
    notes: Annotated[str | None, Option(metavar="FILE", help="Credit and limits, for the model card.")] = None,
    from_model: Annotated[
        str | None, Option("--from", metavar="BUNDLE|shipped", help="Add the corpus's classes to this model.")
    ] = None,
) -> None:
    """Fit a model on train, calibrate its policy on dev, and write a bundle. Repeat it to resume."""
    from tasks.training.training import parse_training_options, train_bundle

    training_options = parse_training_options(
        arch=arch,
        classes=_split_names(classes),
        axes=axes,
        folds=folds,
        steps=steps,
        seed=seed,
        max_merge_gap=max_merge_gap,
        notes=notes,
        from_model=from_model,
    )
    with show_progress():
        result = train_bundle(corpora, out, training_options, options)
    _exit_with_result(result)


@app.command("calibrate")
@with_options("model", "lake", "profile", "timezone", "device")
def calibrate_model(
    options: Options, corpora: Corpora, out: Out, classes: Classes = None, max_merge_gap: MaxMergeGap = None
) -> None:
    """Tune a model's policy on dev, and write a bundle with the same weights."""
    from tasks.lake.layout import Lake
    from tasks.training.training import calibrate_bundle, parse_training_options

    training_options = parse_training_options(classes=_split_names(classes), max_merge_gap=max_merge_gap)
    with show_progress():
        result = calibrate_bundle(corpora, out, training_options, options, Lake.from_location(options.lake))
    _exit_with_result(result)


@app.command("evaluate")
@with_options("model", "lake", "policy", "profile", "timezone", "device", "precision")
def evaluate_corpus(
    options: Options,
    context: Context,
    corpus: Annotated[str, Argument(metavar="CORPUS", help="A directory of recordings and annotations.")],
    split: Annotated[str, Option(metavar="train|dev|test|all", help="The recordings to score.")],
    predictions: Annotated[str | None, Option(metavar="FILE", help="Score these records, CSV or xlsx.")] = None,
    classes: Classes = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    report: Annotated[str | None, Option(metavar="FILE", help="Also write a page of truth against prediction.")] = None,
) -> None:
    """Score a model's records, or those in a file, against the annotations."""
    from data_contracts.errors import OptionError
    from flows.cli.output_file import open_output_file
    from flows.cli.output_protection import check_output_path
    from tasks.lake.layout import Lake
    from tasks.storage.filesystem import parse_path
    from tasks.training.evaluation import evaluate_model, evaluate_predictions

    # A model or policy in the settings is no conflict, since it is there for other commands.
    if predictions and any(context.params[name] for name in ("model", "policy")):
        raise OptionError("--predictions scores a file as it is, so --model and --policy cannot go with it.")
    report_path = parse_path(report) if report else None
    if report_path:
        inputs = (corpus, predictions, options.model, options.policy, options.profile)
        check_output_path(
            report_path, Lake.from_location(options.lake), input_paths=[parse_path(path) for path in inputs if path]
        )
    with show_progress():
        if predictions:
            result = evaluate_predictions(corpus, split, _split_names(classes), predictions, options)
        else:
            result = evaluate_model(corpus, split, _split_names(classes), options, Lake.from_location(options.lake))
    if result.model_id:
        print_to_stderr(f"Scored the model {result.model_id}.")
    for rejection in result.rejections:
        print_to_stderr(f"Rejected, and not scored: {rejection}")
    for stage, subjects in (("fitted", result.fitted_subjects), ("calibrated", result.calibrated_subjects)):
        if subjects:
            print_to_stderr(
                f"The model was {stage} on {len(subjects)} of these subjects, so the scores are optimistic."
            )
    if result.other_exercise_count:
        print_to_stderr(
            f"Records of other_exercise, which the corpus does not annotate: {result.other_exercise_count}."
        )
    extras = {
        "refused_recordings": len(result.rejections),
        "fitted_subjects": len(result.fitted_subjects),
        "other_exercise_records": result.other_exercise_count,
        **result.counts.to_json(),
    }
    text = "\n".join([_format_scores(result.scores), *result.counts.format_lines()])
    print(json.dumps(asdict(result.scores) | extras, ensure_ascii=False) if as_json else text)
    if report_path:
        from tasks.reports.evaluation import render_evaluation_report

        content = render_evaluation_report(result, f"{parse_path(corpus).resolve().name}, split {split}")
        with open_output_file(report_path) as file:
            file.write(content)
        print_to_stderr(f"Wrote {report_path}")
    exit_with_status(has_rejections=bool(result.rejections))


def _split_names(option: str | None) -> list[str] | None:
    return [name.strip() for name in option.split(",") if name.strip()] if option else None


def _exit_with_result(result: TrainingResult) -> NoReturn:
    print_to_stderr(format_training_result(result))
    exit_with_status(has_rejections=bool(result.rejections))


def _format_scores(scores: Scores) -> str:
    def format_metric(value: float | None, unit: str = "", interval: tuple[float, float] | None = None) -> str:
        interval_text = f" (95%: {interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
        return "undefined" if value is None else f"{value:.3f}{unit}{interval_text}"

    return "\n".join(
        [
            f"Scored          {scores.recordings} recordings, {scores.hours:.1f} h, {scores.subjects} subjects",
            f"Micro-F1        {format_metric(scores.micro_f1, '', scores.micro_f1_ci)}",
            f"Mean user F1    {format_metric(scores.mean_user_f1)}",
            f"TP, FP, FN      {scores.tp}, {scores.fp}, {scores.fn}",
            f"FP per hour     {format_metric(scores.fp_per_hour)}",
            f"Matched IoU     {format_metric(scores.matched_iou)}",
            f"Boundary error  {format_metric(scores.boundary_mae_s, ' s', scores.boundary_mae_s_ci)}",
            f"Duration error  {format_metric(scores.duration_mae_s, ' s')}",
            *(f"  {name:13} F1 {row.f1:.3f}; {row.tp}, {row.fp}, {row.fn}" for name, row in scores.per_class.items()),
        ]
    )
