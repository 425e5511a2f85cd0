"""Corrupt exports at random, and check that each is parsed or rejected within a time and a memory limit.

    python -m benchmarks.fuzz EXPORT... [--seconds 60] [--seed 0]

The exports, text or binary, should be small. A failing case is kept, and its directory is printed.
"""

import argparse
import gzip
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.binary_corruption import corrupt_binary_export
from data_contracts.devices.profiles import get_builtin_profiles
from data_contracts.errors import RefusedError
from data_contracts.io.file_names import BINARY_SUFFIXES
from data_contracts.quality.recording_contracts import ModelRequirements
from data_contracts.readers.export_reader import find_single_export, read_export
from tasks.sources.stretches import build_validated_stretches

MAX_CASE_SECONDS = 5
MAX_RSS_GB = 1.0
MAX_ADDRESS_SPACE_GB = 6  # Libraries reserve much more than they use.
MAX_FILE_BYTES = 2_000_000
TOKENS = [
    b"",
    b"0",
    b"-",
    b"-1",
    b"nan",
    b"inf",
    b"1e308",
    b"1e-320",
    b"9" * 19,
    b'"',
    b"\n",
    b"\r",
    b",",
    b"\t",
    b"\0",
]


def corrupt_bytes(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 8])):
        size = len(content)
        offset = rng.choice([rng.randint(0, 200), rng.randint(0, size), max(size - rng.randint(0, 400), 0)])
        head = content[:offset]
        tail = content[offset:]
        token = rng.choice([*TOKENS, rng.randbytes(rng.randint(1, 4))])
        match rng.randrange(6):
            case 0:
                content = head + token + tail[len(token) :]
            case 1:
                content = head + tail[rng.randint(1, len(tail) + 1) :]
            case 2:
                content = head + tail[: rng.randint(0, len(tail))] * rng.randint(2, 3)
            case 3:  # Replace complete numbers, so that the rows still parse.
                content = head + re.sub(rb"[\d.]+", token.replace(b"\\", b""), tail, count=rng.choice([1, 9, 500]))
            case 4:
                content = head + tail.replace(bytes([rng.choice(b"0123456789.,\t\n")]), token)
            case 5:
                lines = tail.split(b"\n")
                content = head + b"\n".join(rng.sample(lines, rng.randint(0, len(lines))))
        content = content[:MAX_FILE_BYTES]
    return content


def run_reader(path: Path) -> str:
    try:
        parsed = read_export(
            find_single_export(path, get_builtin_profiles()), get_builtin_profiles(), lambda _: "Europe/Berlin"
        )
        stretches = build_validated_stretches(parsed, ModelRequirements(20, 1), allow_relative_time=True)
    except RefusedError:
        return "rejected"
    assert all(np.isfinite(stretch.values).all() for stretch in stretches)
    return "parsed"


def raise_timeout(*_: object) -> None:
    raise TimeoutError(f"The case exceeds {MAX_CASE_SECONDS} s of CPU time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("exports", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("error")
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE_GB << 30,) * 2)
    signal.signal(signal.SIGPROF, raise_timeout)
    exports = [find_single_export(path, get_builtin_profiles()) for path in options.exports]
    rng = random.Random(options.seed)
    outcomes = Counter[str]()
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline and outcomes["failed"] < 20:
        export = rng.choice(exports)
        directory = Path(tempfile.mkdtemp(prefix="fuzz-"))
        target_path = rng.choice(export.files)
        copy_paths = []
        for path in export.files:
            content = path.read_bytes()
            copy_path = directory / path.relative_to(export.path.parent)
            is_binary = path.suffix.lower() in BINARY_SUFFIXES
            if is_binary:
                content = corrupt_binary_export(content, path.suffix.lower(), rng, corrupt_bytes)
            if path.suffix in (".csv", *BINARY_SUFFIXES) and rng.random() < 0.1:
                content = gzip.compress(content, 1)
                copy_path = copy_path.with_suffix(f"{path.suffix}.gz")
            copy_path.parent.mkdir(exist_ok=True)
            copy_path.write_bytes(corrupt_bytes(content, rng) if path == target_path and not is_binary else content)
            copy_paths.append(copy_path)
        try:
            signal.setitimer(signal.ITIMER_PROF, MAX_CASE_SECONDS)
            outcome = run_reader(copy_paths[0])
        except BaseException as error:  # A panic in a library's native code does not derive from Exception.
            if isinstance(error, KeyboardInterrupt):
                raise
            print(directory, *traceback.format_exception(error)[-2:], file=sys.stderr)
            outcomes["failed"] += 1
        else:
            outcomes[outcome] += 1
            shutil.rmtree(directory)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{dict(outcomes)}; peak {peak_gb:.2f} GB")
    sys.exit(1 if outcomes["failed"] or peak_gb > MAX_RSS_GB else 0)


if __name__ == "__main__":
    main()
