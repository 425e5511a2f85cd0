"""`segment` and `inspect`, which need no lake and no Prefect."""

from typing import Annotated

from typer import Argument, Option, Typer

from flows.cli.console import exit_with_status, print_to_stderr, show_progress
from flows.cli.csv_output import print_csv_rows
from flows.cli.options import READER_OPTIONS, with_options
from tasks.config.options import Options
from tasks.execution.progress import track_progress

app = Typer()


@app.command("segment")
@with_options("model", "policy", *READER_OPTIONS, "device", "precision")
def segment_files(
    options: Options,
    files: Annotated[list[str], Argument(metavar="FILE", help="Device exports: files, directories or zips.")],
    metrics: Annotated[bool, Option("--metrics", help="Add ENMO, steps, cadence and repetitions.")] = False,
) -> None:
    """Print each file's records as CSV, with no lake and no Prefect. Times are Unix milliseconds."""
    from botocore.exceptions import BotoCoreError

    from data_contracts.errors import RefusedError
    from data_contracts.schemas import RECORD_METRIC_COLUMNS
    from hls_models import ModelError, Runtime
    from tasks.config.model_selection import resolve_model
    from tasks.config.reader_config import resolve_reader_config
    from tasks.sources.standalone_exports import find_standalone_exports, segment_export

    reader = resolve_reader_config(options)
    bundle, policy = resolve_model(options)
    runtime = Runtime.choose(options.device, options.precision)
    exports = find_standalone_exports(files, reader)
    print_csv_rows([["user_id", "category", "start", "end", "confidence", *(RECORD_METRIC_COLUMNS if metrics else ())]])
    has_failures = False
    has_rejections = False
    with show_progress():
        for export in track_progress(exports, "Files"):
            try:
                rows = segment_export(export, reader, bundle, policy, runtime, print_to_stderr, with_metrics=metrics)
            except RefusedError as error:
                print_to_stderr(f"Rejected {export.export.path}: {error}")
                has_rejections = True
            except (OSError, BotoCoreError, ModelError) as error:
                print_to_stderr(f"Failed {export.export.path}: {error}")
                has_failures = True
            else:
                print_csv_rows(rows)
    exit_with_status(has_failures=has_failures, has_rejections=has_rejections)


@app.command("inspect")
@with_options("model", *READER_OPTIONS)
def inspect_export(
    options: Options,
    file: Annotated[str, Argument(metavar="FILE", help="A device export: one of its files, its directory or its zip.")],
    write_profile: Annotated[
        str | None, Option(metavar="OUT.toml", help="Instead, propose a profile for an unknown table.")
    ] = None,
) -> None:
    """Show how a file is read: its profile, metrics and repairs, and each contract's result."""
    if write_profile:
        from tasks.sources.profile_proposal import write_proposed_profile

        report = write_proposed_profile(file, write_profile)
        print("\n".join(report.lines))
        exit_with_status(has_rejections=not report.is_usable)

    from tasks.sources.inspection import inspect_file

    inspection = inspect_file(file, options)
    print("\n".join(inspection.lines))
    exit_with_status(has_rejections=inspection.is_rejected)
