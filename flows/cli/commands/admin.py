"""`maintain` and `forget`."""

from typing import Annotated

from typer import Argument, Option, Typer

from data_contracts.errors import OptionError
from flows.cli.console import exit_with_status, print_to_stderr
from flows.cli.options import open_lake, with_options
from flows.runner.summary_text import format_maintenance_result
from tasks.config.options import Options
from tasks.storage.retries import call_with_retries

app = Typer()

_NOT_ERASED = """This cannot erase:
  - their source files, which later runs skip and only count
  - Prefect's history, whose logs and artifacts name users and files
  - earlier versions of objects, where an S3 bucket keeps them, and backups
  - reports, workbooks and tables that were exported
  - models that were trained on them"""


@app.command("maintain")
@with_options("lake", "lock_timeout_s")
def run_maintenance(
    options: Options,
    keep_samples_days: Annotated[
        int | None, Option(min=0, metavar="N", help="Delete older recordings' samples, which a new model would need.")
    ] = None,
) -> None:
    """Compact and vacuum the tables, and delete files that have been unreferenced for a week."""
    from tasks.admin.maintenance import maintain_lake

    lake = open_lake(options)
    result = call_with_retries(lambda: maintain_lake(lake, keep_samples_days), "Maintenance")
    print_to_stderr(format_maintenance_result(result))
    if result.mirror_error:
        print_to_stderr(f"Error: {result.mirror_error}")
        exit_with_status(has_failures=True)


@app.command("forget")
@with_options("lake", "lock_timeout_s")
def forget_user(
    options: Options,
    user: Annotated[str, Argument(metavar="USER")],
    yes: Annotated[bool, Option("--yes", help="Erase. It cannot be undone.")] = False,
) -> None:
    """Erase one person from the whole lake, and skip their files from now on."""
    from data_contracts.devices.user_ids import normalize_user_id
    from tasks.admin.erasure import erase_user
    from tasks.config.stored_users import find_similar_user_ids

    lake = open_lake(options)
    user_id = normalize_user_id(user)
    # Printed first, so that it also explains an unknown id, and precedes the confirmation.
    if similar_ids := find_similar_user_ids(lake, user_id):
        print_to_stderr(
            f"These ids differ from {user_id!r} only by case, a copy suffix or number formatting, and are not erased: "
            f"{', '.join(map(repr, similar_ids))}. If they are the same person, run `forget` for each."
        )
    if not yes:
        raise OptionError(
            f"This permanently erases {user_id!r} and every table's earlier versions. Confirm with --yes."
        )
    call_with_retries(lambda: erase_user(lake, user_id), "Erasure")
    print_to_stderr(f"Erased {user_id}. Time travel ends here: the tables have no earlier versions. {_NOT_ERASED}")
