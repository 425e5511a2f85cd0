"""Ids that derive from content. They are stored, so the serialization never changes."""

import hashlib
import json

from pydantic_core import to_jsonable_python


def compute_content_id(*inputs: object) -> str:
    """Hash JSON values to 24 hexadecimal digits. Pass `to_json()` output, never a dataclass: its fields would count."""
    text = json.dumps(to_jsonable_python(inputs), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def compute_record_id(user_id: str, activity: str, start_ms: int, end_ms: int) -> str:
    """Compute `activity_records.record_id`."""
    return compute_content_id(user_id, activity, start_ms, end_ms)
