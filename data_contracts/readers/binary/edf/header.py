"""The header of an EDF file."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.readers.binary.byte_streams import read_head
from data_contracts.readers.binary.header_fields import parse_number, parse_utc_offset_ms

_SECTION_BYTES = 256  # Of the fixed part, and of each signal.
_SIGNAL_FIELD_BYTES = {
    "label": 16, "transducer": 80, "dimension": 8, "physical minimum": 8, "physical maximum": 8,
    "digital minimum": 8, "digital maximum": 8, "prefiltering": 80, "samples per record": 8,
}  # fmt: skip
_START = re.compile(r"([ \d]\d)\D([ \d]\d)\D([ \d]\d)" * 2, re.ASCII)
_FIRST_YEAR = 1985  # Two-digit years run from here. Anonymised files start on its first day.
_MAX_RECORD_BYTES = 64 << 20


@dataclass(frozen=True)
class EdfSignal:
    """A signal's header fields, and its position in each data record."""

    fields: dict[str, str]
    columns: slice  # In 16-bit samples.

    @property
    def label(self) -> str:
        return self.fields["label"]

    @property
    def sample_count(self) -> int:
        return int(self.columns.stop - self.columns.start)

    def parse_scale(self) -> tuple[float, float]:
        """Return the gain and the offset that convert a digital value to a physical one."""
        physical_min, physical_max, digital_min, digital_max = (
            _parse_required_number(self.fields[key], f"{key} of {self.label}")
            for key in ("physical minimum", "physical maximum", "digital minimum", "digital maximum")
        )
        if physical_min == physical_max or digital_max - digital_min < 1:
            raise RefusedError(f"The EDF signal {self.label!r} has an empty range. Export the file again.")
        gain = (physical_max - physical_min) / (digital_max - digital_min)
        return gain, physical_min - gain * digital_min


@dataclass(frozen=True)
class EdfHeader:
    """The fields that the reader uses."""

    header_bytes: int
    start_ms: float  # Wall-clock time.
    is_anonymised: bool  # The date is a placeholder.
    utc_offset_ms: int | None
    is_discontinuous: bool
    record_count: int  # -1 if the recorder did not close the file.
    record_duration_s: float
    signals: list[EdfSignal]

    @property
    def record_bytes(self) -> int:
        return 2 * sum(signal.sample_count for signal in self.signals)


def detect_edf(file: InputFile) -> bool:
    """Return whether `file` has EDF's version field, and a start at its position in the header."""
    head = read_head(file, _SECTION_BYTES).decode("latin-1")
    return (
        head.startswith("0       ") and "\n" not in head and re.fullmatch(r"\d+[ \0]*", head[252:].lstrip()) is not None
    )


def read_header(file: InputFile) -> EdfHeader:
    """Parse the header of `file`, for which `detect_edf` is true."""
    signal_count = int(read_head(file, _SECTION_BYTES)[252:].decode("latin-1").strip().strip("\0 "))
    header_bytes = _SECTION_BYTES * (1 + signal_count)
    if len(content := read_head(file, header_bytes)) < header_bytes:
        raise RefusedError("The EDF header is truncated. Export or upload the file again.")
    text = content.decode("latin-1")
    recording = text[88:168]
    start = _parse_start(text[168:184])
    zone_match = re.search(r"TZ=([+-][\d:]+)", recording)  # Bittium's extension: EDF has no field for the zone.
    header = EdfHeader(
        header_bytes=header_bytes,
        start_ms=start.timestamp() * 1000,
        is_anonymised=(start.year, start.month, start.day) == (_FIRST_YEAR, 1, 1),
        utc_offset_ms=parse_utc_offset_ms(zone_match[1]) if zone_match else None,
        is_discontinuous=text[192:].startswith("EDF+D"),
        record_count=round(_parse_required_number(text[236:244], "number of data records")),
        record_duration_s=_parse_required_number(text[244:252], "duration of a data record"),
        signals=_parse_signals(content[_SECTION_BYTES:], signal_count),
    )
    if header.record_bytes > _MAX_RECORD_BYTES:
        raise RefusedError(
            f"The EDF data records exceed the limit of {_MAX_RECORD_BYTES >> 20} MiB (record_bytes="
            f"{header.record_bytes}). Export the file with a shorter record duration."
        )
    return header


def _parse_start(text: str) -> datetime:
    try:
        day, month, year, hour, minute, second = map(int, match.groups() if (match := _START.fullmatch(text)) else ())
        return datetime(_FIRST_YEAR + (year - _FIRST_YEAR) % 100, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError as error:
        raise RefusedError(f"The EDF header's start is {text!r}; expected dd.mm.yyhh.mm.ss.") from error


def _parse_signals(content: bytes, signal_count: int) -> list[EdfSignal]:
    """Parse the signals' part of the header, which lists one field of all signals after another."""
    fields_by_signal: list[dict[str, str]] = [{} for _ in range(signal_count)]
    offset = 0
    for key, width in _SIGNAL_FIELD_BYTES.items():
        for fields in fields_by_signal:
            fields[key] = content[offset : offset + width].decode("latin-1").strip(" \0")
            offset += width
    signals = []
    column = 0
    for fields in fields_by_signal:
        sample_count = round(_parse_required_number(fields["samples per record"], "number of samples per record"))
        if sample_count < 0:
            raise RefusedError(f"The EDF signal {fields['label']!r} has {sample_count} samples per record.")
        signals.append(EdfSignal(fields, slice(column, column + sample_count)))
        column += sample_count
    return signals


def _parse_required_number(text: str, field_name: str) -> float:
    if (number := parse_number(text.strip(" \0"))) is None:
        raise RefusedError(f"The EDF header's {field_name} is {text.strip()!r}; expected a number.")
    return number
