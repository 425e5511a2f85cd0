"""`demo`."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from data_contracts.errors import OptionError
from flows.cli.commands.query import show_table
from flows.cli.console import exit_with_status, print_to_stderr
from flows.cli.flow_launcher import launch_nightly
from flows.runner.prefect_server import prestart_embedded_server
from flows.runner.validator_process import start_validator_process
from tasks.config.options import Options

app = Typer()


@app.command("demo")
def run_demo(
    exports_directory: Annotated[
        Path | None, Option("--write-exports", metavar="DIRECTORY", help="Only write the exports, to a new directory.")
    ] = None,
) -> None:
    """Run the nightly flow with the shipped model on a few simulated watch exports, and print the records."""
    if exports_directory:
        _write_exports(exports_directory)
    else:
        prestart_embedded_server()
        start_validator_process()  # The files are too short to hide its start.
        _run_flow(Path(tempfile.mkdtemp(prefix="hls-har-demo-")))


def _write_exports(inbox: Path) -> None:
    from tasks.sources.demo_exports import format_scripts, write_exports

    if inbox.exists():
        raise OptionError(f"{inbox} exists. Simulated files must not mix with real ones, so name a new directory.")
    write_exports(inbox)
    print_to_stderr(f"These recordings are simulated; no person wore a watch. They are in {inbox}.")
    print_to_stderr("\n".join(format_scripts()))


def _run_flow(directory: Path) -> None:
    from data_contracts.schemas import RECORDINGS
    from tasks.lake.layout import Lake
    from tasks.lake.queries import select_rows
    from tasks.lake.snapshot import LakeSnapshot
    from tasks.reports.recording import render_recording_report

    options = Options(lake=str(directory / "lake"))
    inbox = directory / "inbox"
    _write_exports(inbox)
    # The user's settings must neither change the demo nor put simulated records into their mirror.
    for name in [name for name in os.environ if name.upper().startswith("HLS_HAR_")]:
        del os.environ[name]
    with contextlib.chdir(directory):
        summary = launch_nightly(options, str(inbox))
    show_table(options, "activity_records", {})
    snapshot = LakeSnapshot(Lake.from_location(options.lake))
    recording_id = select_rows(snapshot, RECORDINGS, {}).collect()["recording_id"][-1]
    (directory / "timeline.html").write_bytes(render_recording_report(snapshot, recording_id))
    print_to_stderr("For your own files: hls-har run DIRECTORY")
    print_to_stderr(f"One recording's timeline: {directory / 'timeline.html'}")
    print_to_stderr(f"The report: {snapshot.lake.report_path}")
    exit_with_status(has_failures=bool(summary.failed), has_rejections=bool(summary.quarantined))
