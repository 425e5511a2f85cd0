"""Writers of the binary device formats. Values are counts of shape (rows, axes), and times are wall-clock seconds."""

from datetime import UTC, datetime

import numpy as np

START_S = round(datetime(2026, 3, 1, 8, tzinfo=UTC).timestamp())


def generate_counts(row_count, axis_count=3, seed=0):
    """Return random counts that fit the 10 bits of the narrowest format."""
    return np.random.default_rng(seed).integers(-512, 512, (row_count, axis_count))


def replace_bytes(content, offset, replacement):
    return content[:offset] + replacement + content[offset + len(replacement) :]


def invert_byte(content, offset):
    return replace_bytes(content, offset, bytes([content[offset] ^ 0xFF]))
