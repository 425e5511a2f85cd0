"""`forgotten.json`: salted hashes of erased users and of their files' contents, so that neither is ingested again."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from tasks.lake.file_versions import Accepted, Reason, Rejected
from tasks.lake.layout import Lake
from tasks.lake.reason_codes import ReasonCode
from tasks.lake.transaction import Transaction
from tasks.storage.filesystem import read_json

ERASED_CONTENT = Reason(ReasonCode.ERASED_CONTENT, "The same samples as a recording that was erased.")


@dataclass(frozen=True)
class ErasureTombstones:
    """Supports `user_id in tombstones`."""

    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    hashes: frozenset[str] = frozenset()

    def __contains__(self, value: str | None) -> bool:
        return bool(self.hashes and value and self.hash_value(value) in self.hashes)

    def has_content(self, result: Accepted | Rejected) -> bool:
        """Return whether `result` has the bytes of an erased recording, or its first samples at the same time."""
        is_same_recording = isinstance(result, Accepted) and f"{result.fingerprint}@{result.metrics.start_ms}" in self
        return is_same_recording or result.content_hash in self

    def hash_value(self, value: str) -> str:
        return hashlib.sha256(f"{self.salt}{value}".encode()).hexdigest()


def read_tombstones(lake: Lake) -> ErasureTombstones:
    if not lake.tombstones_path.is_file():
        return ErasureTombstones()
    return read_json(
        lake.tombstones_path, lambda stored: ErasureTombstones(stored["salt"], frozenset(stored["hashes"]))
    )


def add_tombstones(transaction: Transaction, values: Iterable[str]) -> None:
    tombstones = read_tombstones(transaction.lake)
    hashes = tombstones.hashes | set(map(tombstones.hash_value, values))
    transaction.write_json(transaction.lake.tombstones_path, {"salt": tombstones.salt, "hashes": sorted(hashes)})
