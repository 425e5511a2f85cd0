"""Run a flow from a command, and turn its summary into messages and an exit status."""

import importlib
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from flows.cli.console import exit_with_status, print_to_stderr, show_progress
from flows.environment import has_server_variable
from flows.runner import prefect_server
from flows.runner.summary_text import format_summary, list_run_errors
from tasks.config.options import Options
from tasks.execution.summary import RunSummary
from tasks.storage.retries import call_with_retries


def check_run(options: Options, source: str | None) -> None:
    """Raise what the flow would raise for invalid options, before Prefect starts and before anything is written."""
    from hls_models import Runtime
    from tasks.activity.discovery import discover_exports
    from tasks.config.run_config import resolve_run_config

    def check_locations() -> None:
        config = resolve_run_config(options, source)
        # A nightly source may take seconds to list, and the flow is about to.
        if source and (options.start or not config.lake.is_created()):
            discover_exports(source, config.lake, config.reader)

    call_with_retries(check_locations, "Checking the source and the lake")
    if not options.dask_scheduler:
        Runtime.choose(options.device, options.precision)


def launch_flow(
    call_flow: Callable[[], RunSummary], *, reads_files: bool = True, is_dry_run: bool = False
) -> RunSummary:
    """Connect to Prefect, run `call_flow`, which imports and calls a flow, and print its summary."""
    prefect_server.prestart_embedded_server()
    # Exit normally when terminated, so that the embedded server stores the end of the run.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    from flows.runner.validator_process import start_validator_process, validate_in_child_process

    # These take a second, in which the server starts.
    for module in ("flows.runner.batch_loop", "prefect.flow_engine", "scipy.ndimage"):
        importlib.import_module(module)
    from flows.runner.flow_runner import COMMAND_EXECUTION
    from flows.runner.monitoring import RunFailedError
    from tasks.execution.config import ExecutionConfig
    from tasks.execution.process_pool import count_worker_processes

    if reads_files:  # Not earlier, because the server is needed first.
        start_validator_process()
    execution = ExecutionConfig(validator=validate_in_child_process, max_process_count=count_worker_processes())
    try:
        with prefect_server.connect_to_prefect(), show_progress(), COMMAND_EXECUTION.set(execution):
            summary = call_flow()
    except RunFailedError as error:
        summary = error.summary
    print_to_stderr(format_summary(summary, is_dry_run=is_dry_run))
    return summary


def launch_nightly(options: Options, source: str) -> RunSummary:
    """Run the nightly flow. With no new file and no configured server, nobody would see it in Prefect."""
    from tasks.sources.source_changes import may_have_new_files

    def call_flow() -> RunSummary:
        from flows.nightly import nightly

        summary: RunSummary = nightly(source, **vars(options))
        return summary

    if has_server_variable() or options.dask_scheduler or may_have_new_files(options, source):
        prefect_server.prestart_embedded_server()
    elif not prefect_server.has_configured_server():
        return _run_without_server(options, source)
    check_run(options, source)
    return launch_flow(call_flow)


def _run_without_server(options: Options, source: str) -> RunSummary:
    from flows.nightly import run_nightly
    from flows.runner.unrecorded_run import build_unrecorded_runner
    from tasks.config.run_config import resolve_run_config

    with show_progress():
        summary = run_nightly(build_unrecorded_runner(), resolve_run_config(options, source))
    print_to_stderr(format_summary(summary))
    return summary


def exit_with_summary(summary: RunSummary, options: Options) -> NoReturn:
    errors = list_run_errors(summary, options)
    for error in errors:
        print_to_stderr(f"Error: {error}")
    exit_with_status(has_failures=bool(errors or summary.failed), has_rejections=bool(summary.quarantined))
