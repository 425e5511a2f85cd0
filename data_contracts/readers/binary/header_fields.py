"""Parsing of the text fields in the header of a binary file."""

import re

_MAX_UTC_OFFSET_MINUTES = 14 * 60
_UTC_OFFSET = re.compile(r"([+-]?)\s*(\d\d?)(?::?([0-5]\d)(?::00)?)?", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d{1,20}([.,]\d*)?|[.,]\d+)([eE][+-]?0?\d)?", re.ASCII)


def parse_fields(content: bytes) -> dict[str, str]:
    """Parse lines of the form `key: value`. Personal fields may have any encoding, and are not used."""
    lines = (line.partition(":") for line in content.decode("utf-8-sig", "replace").splitlines())
    return {key.strip(): value.strip(" \t\0") for key, _, value in lines}


def parse_number(text: str) -> float | None:
    """Parse a number with a decimal point or, as some locales write it, a comma. Return None if `text` is not one."""
    match = _NUMBER.fullmatch(text.strip())
    return float(match[0].replace(",", ".")) if match else None


def parse_utc_offset_ms(text: str) -> int | None:
    """Parse an offset such as `-05:00:00`, `+0200` or `+1`. Return None if `text` is not one."""
    if not (match := _UTC_OFFSET.fullmatch(text.strip())):
        return None
    minutes = int(match[2]) * 60 + int(match[3] or 0)
    return (-minutes if match[1] == "-" else minutes) * 60_000 if minutes <= _MAX_UTC_OFFSET_MINUTES else None
