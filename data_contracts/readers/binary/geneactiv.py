"""GENEActiv BIN: a text header, and then text pages that each have a timestamp and 300 hexadecimal samples."""

import binascii
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from data_contracts.devices.export_grouping import Export
from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.readers.binary.byte_streams import (
    iter_content,
    iter_delimited_records,
    measure_content_bytes,
    read_head,
)
from data_contracts.readers.binary.conversion import MAX_DURATION_S, build_sample_stream, check_duration
from data_contracts.readers.binary.header_fields import parse_fields, parse_number, parse_utc_offset_ms
from data_contracts.readers.binary.sample_times import compute_sample_times_ms, estimate_periods_ms
from data_contracts.readers.format_reader import FormatReader, ReadOptions, SampleStream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorSamples

_PAGE_TITLE = b"Recorded Data"
_MAX_HEADER_BYTES = 1 << 16
_PAGE_ROWS = 300
_ROW_DIGITS = 12  # 12 bits each of x, y and z, then light and the button.
_PAGE_BYTES = 3800  # Approximate: the lengths of the text fields vary.
_PAGE_FIELDS = re.compile(
    rb"Page Time: *(\d{4})-(\d\d?)-(\d\d?) (\d\d?):(\d\d?):(\d\d?)[:.](\d{1,3})\s"
    rb"(?:.*\n){1,6}?Measurement Frequency: *([1-9]\d{0,3}(?:[.,]\d+)?)(?: *Hz)?\s+"
)


@dataclass(frozen=True, eq=False)
class _Calibration:
    """The factory calibration: g = (100 * count - offset) / gain. Each array has shape (3, 1)."""

    gains: NDArray[np.float32]
    offsets: NDArray[np.float32]


@dataclass(frozen=True)
class _Page:
    start_ms: float
    period_ms: float
    payload: bytes

    @property
    def row_count(self) -> int:
        return len(self.payload) * 2 // _ROW_DIGITS


def _detect_geneactiv(file: InputFile) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*Device Identity\s*\n", read_head(file, 64)) is not None


def _open_geneactiv_stream(export: Export[InputFile], options: ReadOptions) -> SampleStream:
    file = export.path
    header = read_head(file, _MAX_HEADER_BYTES).partition(_PAGE_TITLE)[0]
    fields = parse_fields(header)
    calibration = _parse_calibration(fields)
    page_count = round(parse_number(fields.get("Number of Pages", "")) or 0)
    rate_hz = parse_number(fields.get("Measurement Frequency", "").removesuffix("Hz")) or 0
    if rate_hz > 0 and (page_count or np.inf) * _PAGE_ROWS / rate_hz > MAX_DURATION_S:
        # The size must confirm the header, because a truncated file retains its page count.
        bytes_per_second = rate_hz / _PAGE_ROWS * _PAGE_BYTES
        check_duration(measure_content_bytes(file, MAX_DURATION_S * bytes_per_second) / bytes_per_second)
    chunks = iter_content(file, options.block_bytes, len(header) + len(_PAGE_TITLE))
    blocks = _iter_blocks(_iter_pages(chunks, page_count), calibration, options.block_bytes)
    return build_sample_stream(blocks, options, parse_utc_offset_ms(fields.get("Time Zone", "").removeprefix("GMT")))


def _parse_calibration(fields: dict[str, str]) -> _Calibration:
    numbers = []
    for key in (f"{axis} {kind}" for kind in ("gain", "offset") for axis in "xyz"):
        number = parse_number(fields.get(key, ""))
        if number is None or (key.endswith("gain") and abs(number) < 1):
            raise RefusedError(f"The GENEActiv header has no valid {key!r}. Extract the file from the device again.")
        numbers.append(number)
    return _Calibration(*np.array(numbers, np.float32).reshape(2, 3, 1))


def _iter_pages(chunks: Iterable[bytes], page_count: int) -> Iterator[_Page | RowCounts]:
    """Yield each readable page, and the counts of the rows that are lost."""
    remaining_rows = page_count * _PAGE_ROWS
    for text, is_last in iter_delimited_records(chunks, _PAGE_TITLE, 2 * _PAGE_BYTES):
        is_cut = is_last and len(text) < _PAGE_BYTES + 100 and not text.endswith(b"\n")
        if page := _parse_page(text, is_cut):
            yield page
        # Where a title is damaged, `text` spans two pages.
        expected_rows = max(round(len(text) / _PAGE_BYTES), 1) * _PAGE_ROWS
        remaining_rows -= expected_rows
        if not (lost_rows := expected_rows - (page.row_count if page else 0)):
            continue
        if is_last and len(text) < _PAGE_BYTES and (is_cut or len(text) < _PAGE_ROWS * _ROW_DIGITS):
            yield RowCounts(total=lost_rows, truncated=lost_rows)
        else:
            yield RowCounts(total=lost_rows, unreadable=lost_rows)
    if remaining_rows > 0:
        yield RowCounts(total=remaining_rows, truncated=remaining_rows)


def _parse_page(text: bytes, is_cut: bool) -> _Page | None:
    """Return None if the page is damaged. Of a page that `is_cut` by the end of the file, return the whole samples."""
    if not (match := _PAGE_FIELDS.search(text)):
        return None
    digits = text[match.end() :].partition(b"\n")[0].rstrip()
    if is_cut and _ROW_DIGITS <= len(digits) < _PAGE_ROWS * _ROW_DIGITS:
        digits = digits[: len(digits) - len(digits) % _ROW_DIGITS]
    elif len(digits) != _PAGE_ROWS * _ROW_DIGITS:
        return None
    year, month, day, hour, minute, second, millisecond = map(int, match.groups()[:7])
    try:
        start_ms = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() * 1000 + millisecond
        return _Page(start_ms, 1000 / float(match[8].replace(b",", b".")), binascii.unhexlify(digits))
    except ValueError:
        return None


def _iter_blocks(
    items: Iterable[_Page | RowCounts], calibration: _Calibration, block_bytes: int
) -> Iterator[SampleBlock]:
    pages: list[_Page] = []
    duration_s = 0.0
    for item in items:
        if isinstance(item, RowCounts):
            yield SampleBlock({}, item)
            continue
        check_duration(duration_s := duration_s + item.row_count * item.period_ms / 1000)
        pages.append(item)
        # A page's period depends on the start of the next one, so the last page is held back.
        if (len(pages) - 1) * _PAGE_BYTES >= block_bytes:
            yield _decode_pages(pages, len(pages) - 1, calibration)
            pages = [item]
    if pages:
        yield _decode_pages(pages, len(pages), calibration)


def _decode_pages(pages: Sequence[_Page], page_count: int, calibration: _Calibration) -> SampleBlock:
    """Decode the first `page_count` of `pages`. A further page only provides its start."""
    starts_ms = np.array([page.start_ms for page in pages])
    row_counts = np.array([page.row_count for page in pages])
    periods_ms = estimate_periods_ms(starts_ms, row_counts, np.array([page.period_ms for page in pages]))
    time_ms = compute_sample_times_ms(starts_ms[:page_count], row_counts[:page_count], periods_ms[:page_count])
    payload = b"".join(page.payload for page in pages[:page_count])
    first, second, third = np.frombuffer(payload, ">u2").reshape(-1, 3).T.astype(np.uint16, order="C")
    # Each count is aligned to the top of 16 bits, so that the right shift extends its sign.
    counts = np.stack([first, first << 12 | second >> 4, second << 8 | third >> 8]).view(np.int16) >> 4
    values = counts * (100 / calibration.gains)
    values -= calibration.offsets / calibration.gains
    return SampleBlock({"acc": SensorSamples(time_ms, values)}, RowCounts(total=len(time_ms)))


GENEACTIV_READER = FormatReader("geneactiv", "a GENEActiv BIN file", _detect_geneactiv, _open_geneactiv_stream)
