"""Frozen message text of lake format 1, which stored no reason codes."""

import polars as pl

from tasks.lake.reason_codes import ReasonCode

_REASON_PATTERNS = {
    ReasonCode.SUPERSEDED: r"^Replaced by a later version",
    ReasonCode.SAME_RECORDING: r"^The same recording as ",
    ReasonCode.TRUNCATED: r"^Only the start of its earlier version",
    ReasonCode.ERASED_CONTENT: r"^The same bytes as a recording that was erased\.$",
    ReasonCode.SAME_CONTENT: r"^The same bytes as ",
    ReasonCode.INVALID_PATH: r"^(The file's name is not valid UTF-8|This is not a file but)",
    ReasonCode.NO_USER: r"^The path names no user under ",
    ReasonCode.CRASH_LIMIT: r"^The process crashed \d+ times",
    ReasonCode.CRASHED: r"^The process died while",
    ReasonCode.LISTING_FAILED: r"^Cannot list the folder: ",
}


def derive_reason_code() -> pl.Expr:
    """Return the expression for `files.reason_code` in a format 1 row."""
    reason = pl.col("reason")
    return pl.coalesce(
        *(pl.when(reason.str.contains(pattern)).then(pl.lit(code.value)) for code, pattern in _REASON_PATTERNS.items()),
        pl.when(reason.is_null())
        .then(None)
        .when(pl.col("status") == "failed")
        .then(pl.lit(ReasonCode.STAGE_FAILED.value))
        .when(pl.col("measures").is_not_null())
        .then(pl.lit(ReasonCode.CONTRACT_VIOLATION.value))
        .otherwise(pl.lit(ReasonCode.UNREADABLE.value)),
    )
