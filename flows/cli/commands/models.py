"""`models import`, `models list`, `models show` and `models use`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option, Typer

from flows.cli.console import print_to_stderr
from flows.cli.options import with_options
from tasks.config.options import Options

app = Typer(help="Import, inspect and choose models.", no_args_is_help=True)


@app.command("import")
def import_bundle(
    source: Annotated[str, Argument(metavar="SRC", help="A directory of checkpoints, or hf://OWNER/REPO.")],
    out: Annotated[str, Option(metavar="BUNDLE", help="The directory to create.")],
    classes: Annotated[
        str | None,
        Option(metavar="a,b,...", help="Names in order, without background.", show_default="the paper's sports"),
    ] = None,
    lowest_rate: Annotated[
        float | None,
        Option(
            min=1, max=100, metavar="HZ", help="Reject slower recordings. Default: 100 for the paper's sports, else 20."
        ),
    ] = None,
) -> None:
    """Convert checkpoints in the paper's published layout to a bundle."""
    from tasks.storage.filesystem import parse_path
    from tasks.training.bundle_output import write_bundle
    from tasks.training.checkpoint_import import import_model

    output_directory = parse_path(out)
    bundle = import_model(
        source, None if classes is None else [name.strip() for name in classes.split(",")], lowest_rate
    )
    write_bundle(bundle, output_directory)
    print_to_stderr(f"Wrote {out}: model {bundle.model_id}, with the classes {', '.join(bundle.classes)}.")


@app.command("list")
@with_options("lake")
def list_models(options: Options) -> None:
    """Print the lake's models, by the model_id that its tables show."""
    from tasks.lake.layout import Lake
    from tasks.lake.model_registry import list_stored_bundles, read_recent_models

    lake = Lake.from_location(options.lake)
    lake.check_created()
    bundle_ids = [reference.bundle_id for reference in read_recent_models(lake)]
    role_by_bundle = dict(zip(bundle_ids, ("current", "previous"), strict=False))
    for stored in list_stored_bundles(lake):
        role = role_by_bundle.get(stored.bundle_id, "")
        print(f"{stored.model_id}  {role:8}  {stored.architecture:10}  {', '.join(stored.classes)}")


@app.command("show")
@with_options("lake")
def show_model(
    options: Options,
    model: Annotated[str | None, Argument(metavar="BUNDLE", show_default="the lake's, else the shipped one")] = None,
) -> None:
    """Print a model's classes, policy, training data and accuracy."""
    from tasks.config.model_selection import resolve_bundle
    from tasks.lake.layout import Lake
    from tasks.training.model_card import format_model_card

    bundle, policy = resolve_bundle(replace(options, model=model or options.model), Lake.from_location(options.lake))
    print("\n".join(format_model_card(bundle, policy)))


@app.command("use")
@with_options("lake", "policy", "lock_timeout_s")
def select_model(options: Options, model: Annotated[str, Argument(metavar="BUNDLE|ID|previous")]) -> None:
    """Make a model and its policy the lake's current ones. Published records stay as they are."""
    from tasks.config.model_selection import use_model

    change = use_model(replace(options, model=model))
    print_to_stderr(f"From now on, runs on {options.lake} use {model} with the policy {change.reference.policy_id}.")
    if change.removed_classes:
        classes = ", ".join(f"{name} ({record_count})" for name, record_count in change.removed_classes.items())
        print_to_stderr(f"{model} lacks these classes, so a backfill would remove their records: {classes}.")
