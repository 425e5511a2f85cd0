"""Check that memory is bounded and time linear in a recording's length, and that oversized files are rejected quickly.

    python -m benchmarks.length [cwa] [text] [limits] [--cwa-files SHORT LONG] [--model BUNDLE]

`cwa` runs on 3 and on 30 days of 100 Hz CWA, and `text` on a week of six-channel text. The inputs are simulated,
unless `--cwa-files` names two files, of which LONG is ten times as long. It needs 15 GB of the temporary directory.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.commands import CommandCost, measure_command, read_first_recording, run_in_new_process
from flows.cli.console import EXIT_REJECTED_FILES

MAX_MEMORY_GB = 1.5
MAX_TIME_RATIO = 11
MAX_REJECTION_S = 30
DATA_CAP_BYTES = 3 << 30


def write_input(kind: str, path: Path, hours: int) -> None:
    """Write in another process, because each command would inherit this one's peak of memory."""
    subprocess.run([sys.executable, "-m", "benchmarks.length_inputs", kind, path, str(hours)], check=True)


def measure_recording(label: str, path: Path, model: str) -> dict[str, CommandCost]:
    """Measure each command that handles a whole recording, in a new lake."""
    options = ("--model", model, "--timezone", "UTC")
    with tempfile.TemporaryDirectory() as lake:
        costs = {"run": measure_command(f"run, {label}", "run", path, "--lake", lake, *options)}
        recording_id, _ = run_in_new_process(read_first_recording, lake)
        (policy := Path(lake, "policy.toml")).write_text("refine_radius_s = 5")
        commands: dict[str, tuple[str | Path, ...]] = {
            "report": ("--recording", recording_id, "--lake", lake, "--out", Path(lake, "recording.html")),
            "backfill": ("--lake", lake, "--policy", policy),
            "segment": (path, *options),
        }
        return costs | {name: measure_command(f"{name}, {label}", name, *rest) for name, rest in commands.items()}


def check_cwa(directory: Path, model: str, paths: list[Path] | None) -> list[str]:
    if not paths:
        paths = [directory / "ann.cwa", directory / "bob.cwa"]
        for path, days in zip(paths, (3, 30), strict=True):
            write_input("cwa", path, 24 * days)
    short = measure_recording("short CWA", paths[0], model)
    long = measure_recording("long CWA", paths[1], model)
    errors = [f"{name} took over {MAX_MEMORY_GB} GB." for name, cost in long.items() if cost.peak_gb > MAX_MEMORY_GB]
    for name, cost in long.items():
        if cost.cpu_seconds > MAX_TIME_RATIO * short[name].cpu_seconds:
            errors.append(f"{name} took over {MAX_TIME_RATIO} times the CPU time.")
    return errors


def check_text(directory: Path, model: str) -> list[str]:
    write_input("text", path := directory / "ann.csv", 24 * 7)
    cost = measure_command("run, a week of text", "run", path, "--lake", directory / "lake", "--model", model)
    return [f"run on text took over {MAX_MEMORY_GB} GB."] if cost.peak_gb > MAX_MEMORY_GB else []


def check_limits(directory: Path) -> list[str]:
    write_input("oversized", directory, 24 * 70)
    resource.setrlimit(resource.RLIMIT_DATA, (DATA_CAP_BYTES, DATA_CAP_BYTES))
    errors = []
    for path in sorted(directory.iterdir()):
        cost = measure_command(
            f"segment rejects {path.name}", "segment", path, "--timezone", "UTC", expected_status=EXIT_REJECTED_FILES
        )
        if cost.cpu_seconds > MAX_REJECTION_S:
            errors.append(f"Rejecting {path.name} took over {MAX_REJECTION_S} s of CPU time.")
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", choices=["cwa", "text", "limits"])
    parser.add_argument("--cwa-files", type=Path, nargs=2, metavar=("SHORT", "LONG"))
    parser.add_argument("--model", default="shipped")
    options = parser.parse_args()
    checks: dict[str, Callable[[Path], list[str]]] = {
        "cwa": lambda directory: check_cwa(directory, options.model, options.cwa_files),
        "text": lambda directory: check_text(directory, options.model),
        "limits": check_limits,  # Last, because its memory cap stays in effect.
    }
    errors = []
    for name, check in checks.items():
        if name in (options.checks or checks):
            with tempfile.TemporaryDirectory() as directory:
                errors += check(Path(directory))
    sys.exit("\n".join(errors) or 0)


if __name__ == "__main__":
    main()
