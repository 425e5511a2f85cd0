"""From an export to a parsed recording."""
