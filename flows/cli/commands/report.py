"""`report`."""

from typing import Annotated

from typer import Option, Typer

from data_contracts.errors import OptionError
from flows.cli.console import print_to_stderr
from flows.cli.options import FromLocalDate, ToLocalDate, with_options
from tasks.config.backfill_filter import BackfillFilter
from tasks.config.options import Options

app = Typer()


@app.command("report")
@with_options("lake")
def write_report(
    options: Options,
    user: Annotated[str | None, Option("--user", metavar="USER", help="This user's days and weeks.")] = None,
    recording: Annotated[str | None, Option(metavar="ID", help="This recording's timeline.")] = None,
    from_date: FromLocalDate = None,
    to_date: ToLocalDate = None,
    out: Annotated[str, Option(metavar="FILE", help="The page to write.")] = "report.html",
) -> None:
    """Write one HTML page, which works offline, on the study, one user or one recording."""
    from flows.cli.output_file import open_output_file
    from flows.cli.output_protection import check_output_path
    from tasks.lake.layout import Lake
    from tasks.lake.snapshot import LakeSnapshot
    from tasks.storage.filesystem import parse_path

    if recording is not None and (user is not None or from_date or to_date):
        raise OptionError("--recording cannot be combined with --user, --from or --to.")
    dates = BackfillFilter(from_date and from_date.date(), to_date and to_date.date())
    path = parse_path(out)
    snapshot = LakeSnapshot(Lake.from_location(options.lake))
    check_output_path(path, snapshot.lake)
    if recording is not None:
        from tasks.reports.recording import render_recording_report

        page = render_recording_report(snapshot, recording)
    elif user is not None:
        from tasks.reports.user import render_user_report

        page = render_user_report(snapshot, user, dates)
    else:
        from tasks.reports.overview import render_overview

        page = render_overview(snapshot, dates)
    with open_output_file(path) as file:
        file.write(page)
    print_to_stderr(f"Wrote {out}")
