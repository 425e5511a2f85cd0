"""Many files, as whole commands: python -m benchmarks.scale {small,known,policy} EXPORT

EXPORT is an hour from a Huawei watch. Each file is a part of it, under its own user.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import polars as pl
from deltalake import write_deltalake

from benchmarks.commands import measure_command, run_in_new_process
from data_contracts.devices.export_grouping import Export
from data_contracts.devices.profiles import get_builtin_profiles
from data_contracts.readers.export_reader import read_export
from data_contracts.schemas import FILES, RECORDINGS
from data_contracts.signals.recording import CHANNELS
from tasks.activity.discovery import discover_exports
from tasks.config.options import Options
from tasks.config.reader_config import resolve_reader_config
from tasks.lake.layout import Lake
from tasks.lake.snapshot import LakeSnapshot

_TWO_MINUTES = 12_000
_KNOWN_FILES = 100_000
_POLICY_HOURS = 300


def _write_excerpts(export: Path, inbox: Path, count: int) -> None:
    header, *rows = export.read_bytes().splitlines(keepends=True)
    inbox.mkdir()
    for index in range(count):
        start_index = index * (len(rows) - _TWO_MINUTES) // count
        (inbox / f"user{index}.txt").write_bytes(b"".join([header, *rows[start_index : start_index + _TWO_MINUTES]]))


def measure_small_files(export: Path, directory: Path) -> None:
    """Two-minute files. Memory must not grow with their number."""
    peaks_gb = []
    for count in (500, 5000):
        run_in_new_process(_write_excerpts, export, inbox := directory / f"inbox{count}", count)
        peaks_gb.append(
            measure_command(f"run, {count} files", "run", inbox, "--lake", directory / f"lake{count}").peak_gb
        )
    if peaks_gb[1] > 1.15 * peaks_gb[0]:
        sys.exit("Memory grew by over 15%.")


def _simulate_known_files(inbox: Path, lake: Lake) -> None:
    """Empty files, with copies of one real file's rows, in as many commits as a first run would make."""
    for index in range(1, _KNOWN_FILES):
        (inbox / f"user{index}.txt").touch()
    listing = discover_exports(str(inbox), lake, resolve_reader_config(Options()))
    listed = [(file.source_uri, file.user_id, file.etag) for file in listing.files if not file.size_bytes]
    files = pl.DataFrame(listed, ["source_uri", "user_id", "etag"], orient="row").with_row_index("sequence", 2)
    for table in (FILES, RECORDINGS):
        rows = files.with_columns(recording_id="user_id").join(
            LakeSnapshot(lake).scan_table(table).collect(), how="cross"
        )
        for part in rows.select(*table.schema).cast(table.schema).iter_slices(256):
            write_deltalake(lake.get_table_path(table), part.to_arrow(), mode="append")


def measure_known_files(export: Path, directory: Path) -> None:
    """A night with nothing new."""
    run_in_new_process(_write_excerpts, export, inbox := directory / "inbox", 1)
    command: list[str | Path] = ["run", inbox, "--lake", directory / "lake"]
    measure_command("first run", *command)
    start = measure_command("nothing new, 1 file", *command)
    run_in_new_process(_simulate_known_files, inbox, Lake.from_location(directory / "lake"))
    measure_command("the run that writes bi/", *command)
    print(f"{measure_command(f'nothing new, {_KNOWN_FILES} files', *command).seconds - start.seconds:.1f} s more")


def _write_hours(export: Path, inbox: Path) -> None:
    recording = read_export(Export(export), get_builtin_profiles()).resample()
    table = pl.from_numpy(recording.samples, CHANNELS).with_columns(time_ms=recording.time_ms)
    inbox.mkdir()
    for index in range(_POLICY_HOURS):
        table.with_columns(pl.col("time_ms") + index * 3_600_000).write_parquet(inbox / f"user{index}.parquet")


def measure_policy_backfill(export: Path, directory: Path) -> None:
    run_in_new_process(_write_hours, export, directory / "inbox")
    lake: list[str | Path] = ["--lake", directory / "lake"]
    measure_command(f"run, {_POLICY_HOURS} hours of Parquet", "run", directory / "inbox", *lake)
    no_op = measure_command("backfill, nothing to do", "backfill", *lake)
    (directory / "policy.toml").write_text("merge_gap_s = 31")
    full = measure_command("backfill, another policy", "backfill", *lake, "--policy", directory / "policy.toml")
    print(f"{_POLICY_HOURS / (full.seconds - no_op.seconds):.0f} recorded hours a second, beyond the start")


def main() -> None:
    cases = {"small": measure_small_files, "known": measure_known_files, "policy": measure_policy_backfill}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=cases)
    parser.add_argument("export", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        cases[options.case](options.export, Path(directory))


if __name__ == "__main__":
    main()
