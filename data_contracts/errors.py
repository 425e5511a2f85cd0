"""The exception hierarchy. `hls_models.ModelError` has the same interface, but cannot import this package."""

from typing import TYPE_CHECKING, ClassVar, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


class HlsHarError(Exception):
    """An expected failure. The message gives the cause and the remedy, and `code` identifies the category."""

    code: ClassVar[str]


class RefusedError(HlsHarError, ValueError):
    """A recording that cannot be read, or that violates a contract."""

    code = "recording_rejected"


class TableFormatError(HlsHarError, ValueError):
    """An invalid corpus, annotations file or other small table. The message names the file or row."""

    code = "invalid_table"


class OptionError(HlsHarError, ValueError):
    """An invalid option, or file of options."""

    code = "invalid_option"

    @classmethod
    def from_validation_error(cls, subject: str, error: ValidationError) -> Self:
        """Build an error that lists each invalid field of `subject`."""
        details = (f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors())
        return cls(f"{subject} is not valid. {'; '.join(details)}.")
