"""`run`'s cost per added hour, beside the baseline's: python -m benchmarks.throughput INBOX --paper-model BUNDLE

INBOX holds one-hour Huawei exports. The added hours are those beyond its first file.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.baseline import segment_baseline
from benchmarks.commands import measure_command, run_in_new_process
from benchmarks.speed import run_trial
from hls_models import Runtime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("inbox", type=Path)
    parser.add_argument("--paper-model", type=Path, required=True)
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    first, *added = sorted(options.inbox.iterdir())

    def time_run(source: Path) -> float:
        with tempfile.TemporaryDirectory() as lake:
            return measure_command(
                f"run {source.name}", "run", source, "--lake", lake, "--model", options.model
            ).seconds

    costs = sorted((time_run(options.inbox) - time_run(first)) / len(added) for _ in range(options.rounds))
    baseline = run_in_new_process(
        run_trial, segment_baseline, first, options.paper_model, Runtime.choose("auto", "float32")
    ).seconds
    print(f"{statistics.median(costs):.3f} s per added hour ({costs[0]:.3f} to {costs[-1]:.3f})")
    print(f"baseline {baseline:.1f} s: {baseline / statistics.median(costs):.0f} times")


if __name__ == "__main__":
    main()
