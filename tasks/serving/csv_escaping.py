"""Reversible escaping of CSV text that a spreadsheet would evaluate as a formula."""

import re

# Both patterns are valid in polars too. Leading apostrophes are matched, which makes the escaping reversible.
FORMULA_PATTERN = r"^'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
NUMBER_PATTERN = r"^[+\-][0-9]+(?:\.[0-9]+)?(?:[eE][+\-]?[0-9]+)?$"


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if it starts like a formula and is not a plain number."""
    return f"'{text}" if re.match(FORMULA_PATTERN, text) and not re.fullmatch(NUMBER_PATTERN, text) else text


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`."""
    return text[1:] if text and escape_formula(text[1:]) == text else text
