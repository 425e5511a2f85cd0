"""Text decoding, TOML files and column name normalization."""

import functools
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import webencodings

from data_contracts.errors import OptionError

# A degree sign in a legacy encoding is decoded as U+FFFD.
_IGNORED_CHARACTERS = dict.fromkeys(map(ord, "\ufeff^°\ufffd"))


def decode_chunks(chunks: Iterable[bytes]) -> Iterator[str]:
    """Decode `chunks` according to their byte-order mark, or else as UTF-8. Invalid bytes become U+FFFD."""
    text: Iterator[str] = webencodings.iter_decode(chunks, webencodings.UTF8)[0]
    return text


def read_text_file(path: Path) -> str:
    """Read and decode a small file. Raise `OptionError` if `path` is not a file."""
    if not path.is_file():
        raise OptionError(f"{path} is not a file.")
    return "".join(decode_chunks([path.read_bytes()]))


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file. Raise `OptionError` if it is absent or invalid."""
    try:
        return tomllib.loads(read_text_file(path))
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}.") from error


@functools.lru_cache(1024)
def normalize_column_name(name: str) -> str:
    """Case-fold `name`, remove quotes, `#`, `^` and `°`, and replace whitespace with underscores."""
    normalized_name = unicodedata.normalize("NFKC", name).translate(_IGNORED_CHARACTERS)
    return "_".join(normalized_name.strip('#" ').casefold().split())
