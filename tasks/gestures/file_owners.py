"""Attribute an unreadable file to the subject that its path names, so that `forget` erases its ledger row."""

import itertools
import re
from collections.abc import Container
from pathlib import Path

import polars as pl

from data_contracts.devices.user_ids import normalize_user_id
from data_contracts.schemas import FILES
from tasks.lake.erased_users import ErasureTombstones
from tasks.lake.reason_codes import ReasonCode
from tasks.lake.snapshot import LakeSnapshot


def find_named_subject(uri: str, source_root: Path, subjects: Container[str] | ErasureTombstones) -> str | None:
    """Return the longest of `subjects` that occurs, as whole words, in `uri` from the name of `source_root` on."""
    path = normalize_user_id(uri.removeprefix(str(source_root.parent)))
    words = re.finditer(r"[^\W_]+", path)
    candidates = (path[left.start() : right.end()] for left, right in itertools.combinations_with_replacement(words, 2))
    return max((candidate for candidate in candidates if candidate in subjects), key=len, default=None)


def attribute_unreadable_files(snapshot: LakeSnapshot, source_root: Path, subjects: Container[str]) -> pl.DataFrame:
    """Return the ledger rows without an owner whose paths name one of `subjects`, with that subject as `user_id`."""
    is_unreadable = pl.col("reason_code") != ReasonCode.INVALID_SEQUENCES
    rows = snapshot.scan_table(FILES).filter(is_unreadable, pl.col("user_id").is_null(), kind="gesture").collect()
    owners = [find_named_subject(uri, source_root, subjects) for uri in rows["source_uri"]]
    return rows.with_columns(user_id=pl.Series(owners, dtype=pl.String)).drop_nulls("user_id")
