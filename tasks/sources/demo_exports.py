"""Simulated watch exports, for a first run without a watch."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from data_contracts.devices.profiles import get_builtin_profile
from hls_models.core.series import SAMPLE_STEP_MS
from hls_models.simulation import simulate_motion

START = datetime(2026, 3, 2, 8, tzinfo=UTC)
SCRIPTS = {
    "simulated-1": [("rest", 60), ("walking", 240), ("rest", 90), ("running", 300), ("rest", 60)],
    "simulated-2": [("rest", 120), ("running", 180), ("rest", 20), ("running", 160), ("rest", 120)],
    "simulated-3": [("rest", 180), ("walking", 8), ("rest", 112), ("walking", 360), ("rest", 60)],
}


def write_exports(inbox: Path) -> None:
    """Create the directory `inbox`, with one Huawei export for each of `SCRIPTS`."""
    profile = get_builtin_profile("huawei")
    inbox.mkdir(parents=True)
    for seed, (user_id, script) in enumerate(SCRIPTS.items()):
        counts = np.rint(simulate_motion(script, seed) / profile.to_si)
        time_ms = round(START.timestamp() * 1000) + SAMPLE_STEP_MS * np.arange(len(counts))
        table = pl.DataFrame(np.c_[time_ms, counts].astype(np.int64), [*profile.clock, *profile.channels], orient="row")
        table.write_csv(inbox / f"{user_id}.txt", separator="\t")


def format_scripts() -> list[str]:
    """Return one line per user with the simulated activities."""
    return [
        f"  {user_id}: {', '.join(f'{activity} {duration_s} s' for activity, duration_s in script)}"
        for user_id, script in SCRIPTS.items()
    ]
